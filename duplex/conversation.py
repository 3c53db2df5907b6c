"""The record of what was seen, said and heard."""

import functools
import secrets
from dataclasses import dataclass, field, replace
from typing import Literal

from duplex.chat import Role, ToolCall
from duplex.errors import InputError
from duplex.media import Audio, Frame

# Past a limit, the oldest items go, or give up their media and keep their words.
MOST_ITEMS = 4096
MOST_CHARACTERS = 4_000_000
MOST_IMAGES = 32
MOST_AUDIO_SECONDS = 360.0
_FORGOTTEN_IMAGE = "[an earlier image]"


def new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(10)}"


@dataclass(frozen=True)
class UserSpeech:
    """`transcript` is None until the words are known; `audio` is None once it is old."""

    audio: Audio | None
    transcript: str | None = None


@dataclass(frozen=True)
class AgentSpeech:
    """The words of a reply that were heard.

    Each of `marks` is a moment in the sound, and how much of the transcript had been heard by then.
    """

    transcript: str
    seconds: float
    marks: tuple[tuple[float, int], ...]

    def until(self, seconds: float) -> "AgentSpeech":
        marks = tuple(mark for mark in self.marks if mark[0] <= seconds)
        return AgentSpeech(self.transcript[: marks[-1][1] if marks else 0], min(seconds, self.seconds), marks)


@dataclass(frozen=True)
class ToolResult:
    call_id: str
    text: str


Content = str | Frame | UserSpeech | AgentSpeech | ToolCall | ToolResult


@dataclass(frozen=True)
class Item:
    """A ToolCall is the whole of an assistant's item, and a ToolResult of a tool's."""

    role: Role
    content: tuple[Content, ...]
    id: str = field(default_factory=lambda: new_id("item"), kw_only=True)
    status: Literal["in_progress", "completed", "incomplete"] = field(default="completed", kw_only=True)
    bridged: bool = field(default=False, kw_only=True)  # a call or result of the bridge's, not the client's
    sounds: Audio | None = field(default=None, kw_only=True)  # what stood out since the user's last turn

    @property
    def text(self) -> str:
        """What was typed or said, as far as it is known."""
        words = (part for part in self.content if isinstance(part, str | UserSpeech | AgentSpeech))
        return "\n".join(filter(None, (part if isinstance(part, str) else part.transcript for part in words)))

    @property
    def frames(self) -> tuple[Frame, ...]:
        return tuple(part for part in self.content if isinstance(part, Frame))

    @property
    def call(self) -> ToolCall | None:
        return next((part for part in self.content if isinstance(part, ToolCall)), None)

    @property
    def result(self) -> ToolResult | None:
        return next((part for part in self.content if isinstance(part, ToolResult)), None)

    @functools.cached_property
    def characters(self) -> int:
        call, result = self.call, self.result
        return len(self.text) + len(call.arguments if call else "") + len(result.text if result else "")


class Conversation:
    """Items in order. They are immutable, so `items` is a snapshot."""

    def __init__(self) -> None:
        self._items: list[Item] = []

    @property
    def items(self) -> tuple[Item, ...]:
        return tuple(self._items)

    def __contains__(self, item_id: str) -> bool:
        return any(item.id == item_id for item in reversed(self._items))

    def get(self, item_id: str) -> Item:
        return self._items[self._index(item_id)]

    def previous_id(self, item_id: str) -> str | None:
        index = self._index(item_id)
        return self._items[index - 1].id if index else None

    def place_for(self, item: Item, after: str | None) -> int:
        """The end, the place after another item, or the start if `after` is "root". Raises InputError."""
        if item.id in self:
            raise InputError(f"there is already an item with the id {item.id!r}", code="duplicate_item_id")
        if item.characters > MOST_CHARACTERS // 4:
            raise InputError(f"an item holds at most {MOST_CHARACTERS // 4:,} characters")
        return len(self._items) if after is None else 0 if after == "root" else self._index(after) + 1

    def add(self, item: Item, after: str | None = None) -> None:
        self._items.insert(self.place_for(item, after), item)
        self._forget_old_media()
        self._forget_old_items(keep=item)

    def replace(self, item: Item) -> None:
        self._items[self._index(item.id)] = item

    def delete(self, item_id: str) -> None:
        del self._items[self._index(item_id)]

    def _index(self, item_id: str) -> int:
        for index in reversed(range(len(self._items))):
            if self._items[index].id == item_id:
                return index
        raise InputError(f"there is no item with the id {item_id!r}", code="item_not_found")

    def _forget_old_media(self) -> None:
        images, seconds = 0, 0.0
        for index, item in reversed(list(enumerate(self._items))):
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
                self._items[index] = replace(item, content=tuple(content), sounds=sounds)

    def _forget_old_items(self, keep: Item) -> None:
        count, characters = len(self._items), sum(item.characters for item in self._items)
        if count <= MOST_ITEMS and characters <= MOST_CHARACTERS:
            return
        # Half at once, because each cut costs the model its cached prefix. Instructions go last.
        gone = set()
        for item in sorted(self._items, key=lambda item: item.role == "system"):
            if item.id != keep.id and (count > MOST_ITEMS // 2 or characters > MOST_CHARACTERS // 2):
                gone.add(item.id)
                count, characters = count - 1, characters - item.characters
        self._items = [item for item in self._items if item.id not in gone]
