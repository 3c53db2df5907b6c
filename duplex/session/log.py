"""A call's one log: every event, numbered in order, and the reader's place among them."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from duplex import events
from duplex.conversation import Content, UserSpeech
from duplex.errors import DuplexError, describe
from duplex.events import Failure, PartlyTranscribed, ReplyAudio, SessionEvent
from duplex.logs import log_failure
from duplex.media import Audio, Frame

logger = logging.getLogger(__name__)

_BACKLOG = 256  # from here, replies wait for the reader
_MOST_UNREAD = 8192  # from here, the reader is given up on
_MOST_KEPT_CHARACTERS = 4_000_000
_CHARACTERS_AN_EVENT, _CHARACTERS_A_THUMBNAIL = 500, 30_000
_BLANK = Frame(np.zeros((1, 1, 3), np.uint8))

Entry = tuple[int, SessionEvent]


class EventLog:
    """With `keeps_read` set, the newest read events stay, less their media, for a reader who goes back."""

    def __init__(self) -> None:
        self.last_number = 0
        self.keeps_read = False
        self._unread: deque[Entry] = deque()
        self._kept: deque[tuple[Entry, int]] = deque()
        self._kept_size = 0
        self._opening: list[Entry] = []  # of a reply that is only partly in `_kept`
        self._listeners: list[Callable[[SessionEvent], None]] = []
        self._changed = asyncio.Event()
        self._closed = self._overflowed = False

    @property
    def backlogged(self) -> bool:
        return len(self._unread) >= _BACKLOG

    @property
    def entries(self) -> list[Entry]:
        """All that it still holds, read or not."""
        return [*self._opening, *(entry for entry, _ in self._kept), *self._unread]

    def listen(self, listener: Callable[[SessionEvent], None]) -> None:
        """`listener` gets each event as it happens. It must not call the session."""
        self._listeners.append(listener)

    def append(self, event: SessionEvent) -> None:
        self.last_number += 1
        if isinstance(event, PartlyTranscribed) and self._unread and _is_caption(self._unread[-1][1]):
            self._unread.pop()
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
        number, event = entry = self._unread.popleft()
        if self.keeps_read and not (isinstance(event, ReplyAudio) or _is_caption(event)):
            self._keep(number, *_without_media(event))
        return entry

    def rewind(self, number: int) -> None:
        """The kept events from `number` on are unread again."""
        while self._kept and self._kept[-1][0][0] >= number:
            entry, size = self._kept.pop()
            self._kept_size -= size
            self._unread.appendleft(entry)
        while self._opening and self._opening[-1][0] >= number:
            self._unread.appendleft(self._opening.pop())

    def drop_sound(self) -> None:
        self._unread = deque(entry for entry in self._unread if not isinstance(entry[1], ReplyAudio))

    def close(self) -> None:
        self._closed = True
        self._changed.set()

    def _keep(self, number: int, event: SessionEvent, characters: int) -> None:
        if (size := characters + _CHARACTERS_AN_EVENT) < _MOST_KEPT_CHARACTERS // 2:
            self._kept.append(((number, event), size))
            self._kept_size += size
        while self._kept_size > _MOST_KEPT_CHARACTERS:
            oldest, size = self._kept.popleft()
            self._kept_size -= size
            match oldest[1]:
                case events.ReplyStarted() | events.ItemAdded(from_reply=True):
                    self._opening.append(oldest)
                case events.ReplyEnded():
                    self._opening.clear()


def _is_caption(event: SessionEvent) -> bool:
    """Words that a later event replaces."""
    return isinstance(event, PartlyTranscribed) and bool(event.text)


def _without_media(event: SessionEvent) -> tuple[SessionEvent, int]:
    """Also returns about how many characters it holds."""

    def light(part: Content) -> Content:
        return (
            _BLANK
            if isinstance(part, Frame)
            else replace(part, audio=None)
            if type(part) is UserSpeech
            else part
        )

    match event:
        case events.ItemAdded(item) | events.ItemChanged(item):
            item = replace(item, content=tuple(map(light, item.content)), sounds=None)
            return replace(event, item=item), item.characters
        case events.Alert():
            return replace(event, frame=_BLANK), _CHARACTERS_A_THUMBNAIL
        case events.AlertClip():
            return replace(event, frames=()), len(event.preview)
        case events.Recalled():
            return event, _CHARACTERS_A_THUMBNAIL
        case events.SoundAlert():
            event = replace(event, sound=Audio(np.zeros(0, np.float32), event.sound.rate))
    return event, len(str(event))
