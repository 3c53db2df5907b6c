"""A typed conversation between standard input and a Realtime server."""

import asyncio
import contextlib
import logging
import sys
import threading
from typing import Any

from duplex.cli.captions import Captions
from duplex.cli.process import printable
from duplex.client import RealtimeClient

logger = logging.getLogger(__name__)

_QUIET_S = 0.8  # in which the agent may begin to speak unasked, as for a greeting


class TypedCall:
    """Each line is a turn. One waits for the reply to the last, so a piped file is a whole conversation."""

    def __init__(self, client: RealtimeClient) -> None:
        self._client, self._captions = client, Captions()
        self._is_free = asyncio.Event()
        self._is_free.set()

    async def hold(self) -> None:
        """Returns at the end of the input, or when the agent hangs up. Raises DuplexError for a lost call."""
        jobs = [asyncio.create_task(self._send()), asyncio.create_task(self._receive())]
        try:
            await next(asyncio.as_completed(jobs))
        finally:
            for job in jobs:
                job.cancel()
            await asyncio.gather(*jobs, return_exceptions=True)
            self._captions.make_way()

    async def _send(self) -> None:
        lines = _lines_of_input()
        while True:
            await self._is_free.wait()
            await asyncio.sleep(_QUIET_S)
            line = await lines.get()
            await self._is_free.wait()
            if line is None:
                return
            self._is_free.clear()
            await self._client.send_text(line)
            await self._client.send("response.create")

    async def _receive(self) -> None:
        async for event in self._client:
            self._handle(event)
        self._client.check_goodbye()

    def _handle(self, event: dict[str, Any]) -> None:
        match event.get("type"):
            case "response.created":
                self._is_free.clear()
            case "response.output_text.delta":
                self._captions.add_to_reply(event["delta"])
            case "response.done":
                self._captions.end_reply("")
                self._is_free.set()
            case "error":
                self._captions.make_way()
                logger.warning("Error: %s", printable(event["error"]["message"]))
                self._is_free.set()


def _lines_of_input() -> asyncio.Queue[str | None]:
    """On a daemon thread, since a read cannot be cancelled. None is the end."""
    loop, lines = asyncio.get_running_loop(), asyncio.Queue[str | None]()

    def read() -> None:
        with contextlib.suppress(RuntimeError):  # the call is over
            with open(sys.stdin.fileno(), encoding="utf-8-sig", errors="replace", closefd=False) as typed:
                for line in filter(None, map(str.strip, typed)):
                    loop.call_soon_threadsafe(lines.put_nowait, line)
            loop.call_soon_threadsafe(lines.put_nowait, None)

    threading.Thread(target=read, daemon=True).start()
    return lines
