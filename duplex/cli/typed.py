"""A typed conversation between standard input and a Realtime server."""

import asyncio
import contextlib
import logging
import sys
import threading
import time
from typing import Any

from duplex.cli.captions import Captions
from duplex.cli.process import printable
from duplex.client import RealtimeClient

logger = logging.getLogger(__name__)

_QUIET_S = 0.8  # in which the agent may begin to speak unasked, as for a greeting
_RESULT_S = 10.0  # in which it may begin to tell a task's result
_CHECK_S = 0.1


class TypedCall:
    """Each line is a turn. One waits for the last one's reply and tools, so a piped file is a whole call."""

    def __init__(self, client: RealtimeClient) -> None:
        self._client, self._captions = client, Captions()
        self._is_free = asyncio.Event()
        self._is_free.set()
        self._tasks: set[str] = set()
        self._result_due = 0.0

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
            await self._settle()
            await asyncio.sleep(_QUIET_S)
            line = await lines.get()
            await self._settle()
            if line is None:
                return
            self._is_free.clear()
            await self._client.send_text(line)
            await self._client.send("response.create")

    async def _settle(self) -> None:
        await self._is_free.wait()
        while self._tasks or time.monotonic() < self._result_due:
            await asyncio.sleep(_CHECK_S)
            await self._is_free.wait()

    async def _receive(self) -> None:
        async for event in self._client:
            self._handle(event)
        self._client.check_goodbye()

    def _handle(self, event: dict[str, Any]) -> None:
        match event.get("type"):
            case "duplex.task.updated" if event["state"] == "running":
                self._tasks.add(event["task_id"])
            case "duplex.task.updated":
                self._tasks.discard(event["task_id"])
                self._result_due = time.monotonic() + _RESULT_S
            case "response.created":
                self._result_due = 0.0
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
