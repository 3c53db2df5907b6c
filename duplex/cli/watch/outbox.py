"""Sends in order and in the background, so that a slow receiver does not hold up the watching."""

import asyncio
import contextlib
import logging
from abc import ABC, abstractmethod
from typing import Generic, TypeVar

from duplex.errors import DuplexError
from duplex.logs import log_failure

logger = logging.getLogger(__name__)

T = TypeVar("T")
Json = dict[str, object]

_MOST_UNSENT = 256
_LAST_SENDS_S = 2.0


class Outbox(ABC, Generic[T]):
    def __init__(self, receiver: str) -> None:
        self._receiver = receiver
        self._unsent: asyncio.Queue[T] = asyncio.Queue(_MOST_UNSENT)
        self._sender = asyncio.create_task(self._send_all())
        self._waiting = self.lost = 0

    def post(self, message: T) -> None:
        if self._unsent.full():
            self._lose(DuplexError(f"{_MOST_UNSENT} are waiting"))
        else:
            self._waiting += 1
            self._unsent.put_nowait(message)

    async def drain(self) -> None:
        await self._unsent.join()

    async def aclose(self) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self.drain(), _LAST_SENDS_S)
        if self._waiting:
            logger.warning("Stopped with events not yet posted to %s: %d", self._receiver, self._waiting)
        self._sender.cancel()
        await asyncio.wait([self._sender])

    @abstractmethod
    async def _send(self, message: T) -> None:
        """Raises DuplexError once it has given up."""

    async def _send_all(self) -> None:
        while True:
            try:
                await self._send(await self._unsent.get())
            except DuplexError as error:
                self._lose(error)
            self._waiting -= 1
            self._unsent.task_done()

    def _lose(self, error: DuplexError) -> None:
        self.lost += 1
        log_failure(
            logger, f"An event did not reach {self._receiver}", error
        )  # its answer may quote the alert
