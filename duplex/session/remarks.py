"""What the agent has to say unasked: alerts, tasks' results and its own lines. Each waits for a gap."""

import asyncio
from collections.abc import AsyncIterator, Collection

from duplex.adapter import OutputChunk, Watch
from duplex.conversation import Item
from duplex.errors import InputError

_GAP_S = 0.3  # also lets a client's request for a reply follow its item
_MOST_ALERTS = 3
_MOST_RESULTS = 16
_MOST_WAITING = 128


class Remark:
    """Its words may still be coming, and can be read again from the start if a reply of them was dropped.

    `result` joins the history as they are spoken. With no words, it is the adapter's to put into some.
    """

    def __init__(self, text: str = "", result: Item | None = None, *, is_alert: bool = False) -> None:
        self.text = text
        self.result = result
        self.is_said = False
        self.is_alert = is_alert
        self.watch: Watch | None = None  # that an alert is for, if that is known
        self._finished = not is_alert
        self._changed = asyncio.Event()

    def add(self, text: str) -> None:
        self.text += text
        self._changed.set()

    def finish(self) -> None:
        self._finished = True
        self._changed.set()

    async def chunks(self) -> AsyncIterator[OutputChunk]:
        read = 0
        while read < len(self.text) or not self._finished:
            if read < len(self.text):
                new, read = self.text[read:], len(self.text)
                yield OutputChunk(new)
            else:
                self._changed.clear()
                await self._changed.wait()


class Remarks:
    def __init__(self) -> None:
        self._waiting: list[Remark] = []
        self._clock = asyncio.get_running_loop().time
        self._gap_begins = 0.0

    @property
    def full_of_results(self) -> bool:
        return sum(remark.result is not None for remark in self._waiting) >= _MOST_RESULTS

    @property
    def has_lines(self) -> bool:
        """Whether anything but alerts is still to be said."""
        return any(not (remark.is_said or remark.is_alert) for remark in self._waiting)

    @property
    def is_in_gap(self) -> bool:
        return self._clock() >= self._gap_begins

    def say(self, text: str) -> Remark:
        """Raises InputError if too many are waiting."""
        self._check_room()
        remark = Remark(text.encode(errors="replace").decode())
        if text.strip():
            self.add(remark)
        return remark

    def tell(self, result: Item) -> None:
        """Has the adapter put `result` into words. Raises InputError if too many are waiting."""
        self._check_room()
        self.add(Remark("", result))

    def _check_room(self) -> None:
        if len(self._waiting) >= _MOST_WAITING:
            raise InputError(f"{_MOST_WAITING} things are waiting to be said, which is the most")

    def add(self, remark: Remark) -> None:
        """Of alerts, only the newest few are still worth saying."""
        self._waiting = [
            *(other for other in self._waiting if not (other.is_said or other is remark)),
            remark,
        ]
        remark.is_said = False
        for alert in [each for each in self._waiting if each.is_alert][:-_MOST_ALERTS]:
            self._waiting.remove(alert)

    def drop_alerts(self, but_for: Collection[Watch]) -> None:
        self._waiting = [each for each in self._waiting if not each.is_alert or each.watch in but_for]

    def note_talk(self, pause: float = _GAP_S) -> None:
        self._gap_begins = max(self._gap_begins, self._clock() + pause)

    def due(self) -> Remark | None:
        while self._waiting and self._waiting[0].is_said:
            del self._waiting[0]
        return self._waiting[0] if self._waiting and self.is_in_gap else None
