"""One place on the server, filled by call after call. Each turn is judged by the events that come back."""

import asyncio
import contextlib
import random
import sys
import time
from collections import Counter
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlencode

import aiohttp

from benchmarks.callers import Caller, RtcCaller, SocketCaller
from benchmarks.clips import Clip
from benchmarks.soak.models import ModelProcess, interruption, requests
from duplex.client import RealtimeClient

PATIENCE_S = 20
_DROPS, INTERRUPTIONS, HANG_UPS = 0.15, 0.4, 0.08  # the chance of each, in a turn


def outcome(events: Sequence[dict[str, Any]]) -> str | None:
    """What came of a turn, from the events since it began. Those before its commit belong to the last."""
    kinds = [event["type"] for event in events]
    if "input_audio_buffer.committed" in kinds:
        for kind in kinds[kinds.index("input_audio_buffer.committed") :]:
            if kind in ("response.output_audio_transcript.delta", "error"):
                return "turns with an error event" if kind == "error" else "turns answered"
    return None


class Visitor:
    def __init__(
        self, address: str, models: ModelProcess, by_webrtc: bool, chance: random.Random, tally: Counter[str]
    ) -> None:
        self._address = address
        self._models = models
        self._by_webrtc = by_webrtc
        self._chance = chance
        self._tally = tally
        self._events: list[dict[str, Any]] = []  # of the present call, over all its connections
        self._connection = contextlib.AsyncExitStack()
        self._caller: Caller

    async def keep_calling(self, until: float) -> None:
        await asyncio.sleep(self._chance.uniform(0, 5))
        while time.monotonic() < until:
            self._events = []
            try:
                await self._connect()
                self._tally["calls"] += 1
                await self._talk(until)
            finally:
                await self._connection.aclose()

    async def _talk(self, until: float) -> None:
        chance = self._chance
        while time.monotonic() < until and chance.random() > HANG_UPS:
            was_answered = await self._take_turn(chance.choice(requests()))
            await asyncio.sleep(chance.uniform(0.3, 1.5))
            if was_answered and self._is_replying and chance.random() < INTERRUPTIONS:
                self._tally["interruptions"] += 1
                await self._take_turn(interruption())
            async with asyncio.timeout(PATIENCE_S):
                while self._is_replying:  # noqa: ASYNC110
                    await asyncio.sleep(0.2)
            await asyncio.sleep(chance.uniform(0.5, 2))

    async def _take_turn(self, clip: Clip) -> bool:
        began, began_at = len(self._events), time.monotonic()
        await self._caller.say(clip)
        if self._chance.random() < _DROPS:
            await asyncio.sleep(self._chance.uniform(0, 1.5))
            await self._drop()
        deadline = time.monotonic() + PATIENCE_S
        while not (result := outcome(self._events[began:])) and time.monotonic() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(0.1)
        if result == "turns with an error event" and self._models.up_since < began_at:
            result = "turns failed for no cause"
        if result is None:
            print(f"A turn was lost ({clip.text}):", self._events[began:], file=sys.stderr)
        self._tally[result or "turns lost"] += 1
        return result == "turns answered"

    @property
    def _is_replying(self) -> bool:
        marks = (
            e["type"] for e in reversed(self._events) if e["type"] in ("response.created", "response.done")
        )
        return next(marks, None) == "response.created"

    async def _drop(self) -> None:
        """A socket is reset. A peer is left as it is, as when a phone moves to another network."""
        self._tally["drops"] += 1
        old, self._connection = self._connection, contextlib.AsyncExitStack()
        async with old:
            self._caller.events = []
            token = next(event for event in reversed(self._events) if "resume" in event)["resume"]["token"]
            if isinstance(self._caller, SocketCaller):
                self._caller.client._socket.transport.abort()
            await asyncio.sleep(self._chance.uniform(0, 5))
            await self._connect(token, last_event_id=self._events[-1]["event_id"])

    async def _connect(self, token: str | None = None, **way_back: str) -> None:
        query, greetings = urlencode({"duplex": 1} | way_back), self._count_greetings()
        if self._by_webrtc:
            self._caller = peer = RtcCaller()
            peer.events = self._events
            self._connection.push_async_callback(peer.peer.close)
            url = f"{self._address}/v1/realtime/calls?{query}"
            offer, headers = await peer.offer(), {"Authorization": f"Bearer {token}"} if token else {}
            async with aiohttp.request(
                "POST", url, data=offer, headers=headers, raise_for_status=True
            ) as answer:
                await peer.accept(await answer.text())
        else:
            client = RealtimeClient(f"{self._address}?{query}", api_key=token)
            await self._connection.enter_async_context(client)
            self._caller = caller = SocketCaller(client)
            caller.events = self._events
            self._connection.push_async_callback(_stop, asyncio.create_task(caller.converse()))
        await self._caller.until("session.created", greetings + 1)

    def _count_greetings(self) -> int:
        return sum(event["type"] == "session.created" for event in self._events)


async def _stop(task: asyncio.Task[None]) -> None:
    task.cancel()
    await asyncio.gather(task, return_exceptions=True)
