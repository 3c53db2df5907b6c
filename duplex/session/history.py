"""The conversation's owner. Every change to it is also an event in the log."""

from dataclasses import replace

from duplex.conversation import Item, UserSpeech
from duplex.errors import InputError
from duplex.events import ItemAdded, ItemChanged, ItemDeleted
from duplex.media import Frame
from duplex.session.log import EventLog

# Past a limit, the oldest items go, or give up their media and keep their words.
MOST_ITEMS = 4096
MOST_CHARACTERS = 4_000_000
MOST_IMAGES = 32
MOST_AUDIO_SECONDS = 360.0
_FORGOTTEN_IMAGE = "[an earlier image]"


class History:
    """Items are immutable, so `items` is a snapshot. A change near the end costs the same at any length."""

    def __init__(self, log: EventLog) -> None:
        self._log = log
        self._items: list[Item] = []
        self._by_id: dict[str, Item] = {}
        self._with_media: dict[str, Item] = {}  # in the order in which they came
        self._characters = 0

    @property
    def items(self) -> tuple[Item, ...]:
        return tuple(self._items)

    def __contains__(self, item_id: str) -> bool:
        return item_id in self._by_id

    def get(self, item_id: str) -> Item:
        if item_id not in self._by_id:
            raise InputError(f"there is no item with the id {item_id!r}", code="item_not_found")
        return self._by_id[item_id]

    def place_for(self, item: Item, after: str | None) -> int:
        """The end, the place after another item, or the start if `after` is "root". Raises InputError."""
        if item.id in self:
            raise InputError(f"there is already an item with the id {item.id!r}", code="duplicate_item_id")
        if item.characters > MOST_CHARACTERS // 4:
            raise InputError(f"an item holds at most {MOST_CHARACTERS // 4:,} characters")
        return len(self._items) if after is None else 0 if after == "root" else self._index(after) + 1

    def add(
        self, item: Item, after: str | None = None, *, from_microphone: bool = False, from_reply: bool = False
    ) -> None:
        self._items.insert(place := self.place_for(item, after), item)
        self._note(item)
        previous_id = self._items[place - 1].id if place else None
        self._log.append(ItemAdded(item, previous_id, from_microphone, from_reply))
        if item.id in self._with_media:
            self._forget_old_media()
        if len(self._items) > MOST_ITEMS or self._characters > MOST_CHARACTERS:
            self._forget_old_items(keep=item)

    def replace(self, item: Item) -> None:
        self._items[self._index(item.id)] = item
        self._characters -= self._by_id[item.id].characters
        self._note(item)
        self._log.append(ItemChanged(item))

    def delete(self, item_id: str) -> None:
        del self._items[self._index(item_id)]
        self._forget(item_id)

    def _index(self, item_id: str) -> int:
        item = self.get(item_id)
        return next(index for index in reversed(range(len(self._items))) if self._items[index] is item)

    def _note(self, item: Item) -> None:
        self._by_id[item.id] = item
        self._characters += item.characters
        if item.frames or item.sounds or any(isinstance(p, UserSpeech) and p.audio for p in item.content):
            self._with_media[item.id] = item
        else:
            self._with_media.pop(item.id, None)

    def _forget(self, item_id: str) -> None:
        self._characters -= self._by_id.pop(item_id).characters
        self._with_media.pop(item_id, None)
        self._log.append(ItemDeleted(item_id))

    def _forget_old_media(self) -> None:
        images, seconds = 0, 0.0
        for item in reversed(list(self._with_media.values())):
            content = list(item.content)
            for place, part in enumerate(content):
                if isinstance(part, Frame) and (images := images + 1) > MOST_IMAGES:
                    content[place] = _FORGOTTEN_IMAGE
                elif isinstance(part, UserSpeech) and part.audio:
                    seconds += part.audio.seconds
                    if seconds > MOST_AUDIO_SECONDS:
                        content[place] = replace(part, audio=None)
            seconds += item.sounds.seconds if item.sounds else 0.0
            sounds = item.sounds if seconds <= MOST_AUDIO_SECONDS else None
            if (tuple(content), sounds) != (item.content, item.sounds):
                self.replace(replace(item, content=tuple(content), sounds=sounds))

    def _forget_old_items(self, keep: Item) -> None:
        """Half at once, because each cut costs the model its cached prefix. Instructions go last."""
        for item in sorted(self._items, key=lambda item: item.role == "system"):
            is_over = len(self._by_id) > MOST_ITEMS // 2 or self._characters > MOST_CHARACTERS // 2
            if is_over and item.id != keep.id:
                self._forget(item.id)
        self._items = [item for item in self._items if item.id in self._by_id]
