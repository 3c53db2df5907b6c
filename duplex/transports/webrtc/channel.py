"""The data channel that carries a call's events."""

import asyncio
from collections import deque
from collections.abc import Callable

from aiortc import RTCDataChannel

from duplex.endings import Ending
from duplex.errors import DuplexError, InputError

_MOST_WAITING = 256  # messages, either way
_MOST_UNSENT_BYTES = 8 << 20


class EventChannel:
    """Usable before the caller opens it, and if it never does: a call can be voice alone."""

    def __init__(self, label: str, end: Callable[[Ending], None]) -> None:
        self.opened: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._label, self._end = label, end
        self._channel: RTCDataChannel | None = None
        self._early: deque[str | bytes] = deque(maxlen=_MOST_WAITING)
        self._received: asyncio.Queue[str | bytes | DuplexError] = asyncio.Queue()

    def adopt(self, channel: RTCDataChannel) -> None:
        """Some clients give it another name, so the first channel serves until one has the right one."""
        if self._channel is None or (channel.label == self._label and self._channel.label != self._label):
            if self._channel:
                self._channel.remove_all_listeners()
            self._channel = channel
            channel.on("message", self.put)
            channel.on("close", lambda: self._end(Ending.HUNG_UP))
            while self._early:
                self._write(self._early.popleft())
            if not self.opened.done():
                self.opened.set_result(None)

    def put(self, received: str | bytes) -> None:
        """A data channel cannot be told to wait, so past the limit messages are refused."""
        if (waiting := self._received.qsize()) < _MOST_WAITING:
            self._received.put_nowait(received)
        elif waiting == _MOST_WAITING:
            self._received.put_nowait(
                InputError("events came too fast, and some were dropped", code="rate_limit_exceeded")
            )

    async def receive(self) -> str | bytes | DuplexError:
        return await self._received.get()

    def send(self, message: str | bytes) -> None:
        """Raises InputError if it is more than the caller takes."""
        if self._channel is None:
            self._early.append(message)
        elif not self._write(message):
            raise InputError(
                f"an event of {len(message):,} bytes is too large for the data channel",
                code="event_too_large",
            )

    def _write(self, message: str | bytes) -> bool:
        assert self._channel
        if self._channel.bufferedAmount > _MOST_UNSENT_BYTES:
            self._end(Ending.SLOW_READER)
        elif self._channel.readyState == "open":
            try:
                self._channel.send(message)
            except ValueError:
                return False
        return True
