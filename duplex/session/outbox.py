"""The events that wait for the session's reader."""

import asyncio
import logging
from collections import deque

from duplex.errors import DuplexError, describe
from duplex.events import Failure, ReplyAudio, SessionEvent
from duplex.logs import log_failure

logger = logging.getLogger(__name__)

_BACKLOG = 256  # from here, replies wait for the reader
_MOST_EVENTS = 8192  # from here, the reader is given up on


class Outbox:
    def __init__(self) -> None:
        self._events: deque[SessionEvent] = deque()
        self._changed = asyncio.Event()
        self._closed = False
        self._overflowed = False

    @property
    def backlogged(self) -> bool:
        return len(self._events) >= _BACKLOG

    def put(self, event: SessionEvent) -> None:
        self._overflowed |= len(self._events) >= _MOST_EVENTS
        if not self._overflowed:
            self._events.append(event)
        self._changed.set()

    def fail(self, culprit: str, error: Exception) -> DuplexError:
        """Logs and reports `error`, and returns it as one of ours."""
        log_failure(logger, f"{culprit} failed", error)
        if not isinstance(error, DuplexError):
            error = DuplexError(f"{culprit} failed: {describe(error)}")
        self.put(Failure(error))
        return error

    def drop_sound(self) -> None:
        self._events = deque(event for event in self._events if not isinstance(event, ReplyAudio))

    def close(self) -> None:
        self._closed = True
        self._changed.set()

    def drain(self) -> list[SessionEvent]:
        events = list(self._events)
        self._events.clear()
        return events

    async def get(self) -> SessionEvent | None:
        """None once it is closed and empty."""
        while not self._events:
            if self._overflowed:
                raise DuplexError(f"over {_MOST_EVENTS} events were left unread", code="slow_reader")
            if self._closed:
                return None
            self._changed.clear()
            await self._changed.wait()
        return self._events.popleft()
