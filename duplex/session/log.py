"""A call's one log: every event, numbered in order, and the reader's place among them."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable

from duplex import events
from duplex.conversation import MOST_AUDIO_SECONDS, MOST_CHARACTERS, MOST_IMAGES, MOST_ITEMS
from duplex.errors import DuplexError, describe
from duplex.events import Failure, ReplyAudio, SessionEvent
from duplex.logs import log_failure

logger = logging.getLogger(__name__)

_BACKLOG = 256  # from here, replies wait for the reader
_MOST_UNREAD = 8192  # from here, the reader is given up on

Entry = tuple[int, SessionEvent]


class EventLog:
    """With `keeps_read` set, the newest events stay after they are read, so that the reader can go back."""

    def __init__(self) -> None:
        self.last_number = 0
        self.keeps_read = False
        self._unread: deque[Entry] = deque()
        self._kept: deque[tuple[Entry, float]] = deque()
        self._kept_share = 0.0
        self._listeners: list[Callable[[SessionEvent], None]] = []
        self._changed = asyncio.Event()
        self._closed = self._overflowed = False

    @property
    def backlogged(self) -> bool:
        return len(self._unread) >= _BACKLOG

    @property
    def entries(self) -> list[Entry]:
        """All that it still holds, read or not."""
        return [*(entry for entry, _ in self._kept), *self._unread]

    def listen(self, listener: Callable[[SessionEvent], None]) -> None:
        """`listener` gets each event as it happens. It must not call the session."""
        self._listeners.append(listener)

    def append(self, event: SessionEvent) -> None:
        self.last_number += 1
        self._overflowed |= len(self._unread) >= _MOST_UNREAD
        if not self._overflowed:
            self._unread.append((self.last_number, event))
        self._changed.set()
        for listener in self._listeners:
            listener(event)

    def fail(self, culprit: str, error: Exception) -> DuplexError:
        """Logs and reports `error`, and returns it as one of ours."""
        log_failure(logger, f"{culprit} failed", error)
        if not isinstance(error, DuplexError):
            error = DuplexError(f"{culprit} failed: {describe(error)}")
        self.append(Failure(error))
        return error

    async def wait(self) -> bool:
        """Waits for an unread event. False once the log is closed and read; DuplexError if it overflowed."""
        while not self._unread:
            if self._overflowed:
                raise DuplexError(f"over {_MOST_UNREAD} events were left unread", code="slow_reader")
            if self._closed:
                return False
            self._changed.clear()
            await self._changed.wait()
        return True

    def read(self) -> Entry | None:
        if not self._unread:
            return None
        _, event = entry = self._unread.popleft()
        if self.keeps_read and not isinstance(event, ReplyAudio) and (share := _share(event)) < 0.5:
            self._kept.append((entry, share))
            self._kept_share += share
            while self._kept_share > 1:
                self._kept_share -= self._kept.popleft()[1]
        return entry

    def rewind(self, number: int) -> None:
        """The kept events from `number` on are unread again."""
        while self._kept and self._kept[-1][0][0] >= number:
            entry, share = self._kept.pop()
            self._kept_share -= share
            self._unread.appendleft(entry)

    def drop_sound(self) -> None:
        self._unread = deque(entry for entry in self._unread if not isinstance(entry[1], ReplyAudio))

    def close(self) -> None:
        self._closed = True
        self._changed.set()


def _share(event: SessionEvent) -> float:
    """Of the room for kept events, which together may hold as much as the conversation itself."""
    characters, images, seconds = 0, 0, 0.0
    match event:
        case events.ItemAdded(item) | events.ItemChanged(item):
            characters, images, seconds = item.characters, len(item.frames), item.audio_seconds
        case events.Alert():
            images = 1
        case events.SoundAlert(sound=sound):
            seconds = sound.seconds
        case _:
            characters = len(str(event))
    return 1 / MOST_ITEMS + characters / MOST_CHARACTERS + images / MOST_IMAGES + seconds / MOST_AUDIO_SECONDS
