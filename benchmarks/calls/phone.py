"""A Realtime client with a simulated room. Times are seconds into the call.

As stock clients do, it plays audio as it arrives, and on `speech_started` drops the rest and reports the cut.
"""

import asyncio
import contextlib
import math
import time
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from benchmarks.callers import SocketCaller, WireEncoding
from benchmarks.calls.loudspeaker import Loudspeaker
from benchmarks.calls.matching import samples_at
from benchmarks.calls.rooms import QUIET, Echo, EchoPath
from benchmarks.clips import Clip
from duplex import Audio
from duplex.client import RATE, RealtimeClient
from duplex.media.audio import Resampler, Samples

_SETTLE_S = 0.5
_GREETING_S = 60


@dataclass(frozen=True, eq=False)
class Line:
    encoding: WireEncoding = "pcm16"
    noise: Samples = field(default_factory=lambda: QUIET)
    echo: EchoPath | None = None


class Phone(SocketCaller):
    def __init__(self, client: RealtimeClient, line: Line) -> None:
        super().__init__(client, line.encoding)
        self.speaker = Loudspeaker()
        self._voice = np.zeros(len(self.speaker.samples), np.float32)
        self._noise = line.noise
        self._echo = Echo(line.echo) if line.echo else None
        self._began = self._next_chunk = time.monotonic()
        self._captured = 0
        self._resampler = Resampler(RATE)
        self._item: str | None = None
        self._item_samples = 0
        self._speech_starts: list[float] = []

    @property
    def now(self) -> float:
        return time.monotonic() - self._began

    def speak(self, clip: Clip, at: float | None = None) -> tuple[float, float]:
        """Queues `clip` so that its voice starts `at`, or very soon. Returns when it starts and ends."""
        onset, samples = self.now + 0.1 if at is None else at, samples_at(clip, RATE)
        start = round((onset - clip.voiced[0]) * RATE)
        self._voice[start : start + len(samples)] += samples
        return onset, onset + clip.voiced[1] - clip.voiced[0]

    def speech_started(self, since: float) -> float:
        """When the server first said so."""
        return next((moment for moment in self._speech_starts if moment >= since), math.inf)

    async def wait(self, until: float, unless: Callable[[], bool] | None = None) -> None:
        while self.now < until and not (unless and unless()):  # noqa: ASYNC110
            await asyncio.sleep(min(0.1, until - self.now) if unless else until - self.now)

    async def first_sound(self, since: float, until: float) -> float:
        await self.wait(until, unless=lambda: bool(self.speaker.audible(since, self.now).any()))
        return self.speaker.first_sound(since, min(self.now, until))

    async def capture(self) -> Samples:
        start, length = self._captured, len(await super().capture())
        self._captured += length
        noise = self._noise[start % len(self._noise) :][:length]
        echo = self._echo.of(self.speaker.samples, start, length) if self._echo else 0
        return self._voice[start : self._captured] + noise + echo

    def hear(self, audio: Audio) -> None:
        self.speaker.play(sound := self._resampler.push(audio), self.now)
        self._item_samples += len(sound)

    async def receive(self, event: dict[str, Any]) -> None:
        if event["type"] == "response.output_audio.delta" and event.get("item_id") != self._item:
            self._item, self._item_samples = event["item_id"], 0
        await super().receive(event)
        if event["type"] == "input_audio_buffer.speech_started":
            self._speech_starts.append(self.now)
            if (unplayed := self.speaker.drop(self.now)) and self._item:
                played_ms = max(0, self._item_samples - unplayed) * 1000 // RATE
                await self.client.send(
                    "conversation.item.truncate", item_id=self._item, content_index=0, audio_end_ms=played_ms
                )


@contextlib.asynccontextmanager
async def dial(address: str, line: Line, *, may_drop: bool = False) -> AsyncIterator[Phone]:
    """A dropped call is silent, which some verdicts would take for good manners, so it raises at the end."""
    async with RealtimeClient(address) as client:
        await asyncio.wait_for(anext(client), _GREETING_S)
        if line.encoding == "pcmu":
            side = {"format": {"type": "audio/pcmu"}}
            await client.update_session(audio={"input": side, "output": side})
        phone = Phone(client, line)
        call = asyncio.create_task(phone.converse())
        try:
            if line.encoding == "pcmu":
                await phone.until("session.updated")
            await phone.wait(_SETTLE_S)
            yield phone
            if call.done() and (error := call.exception()) and not may_drop:
                raise error
        finally:
            call.cancel()
            await asyncio.gather(call, return_exceptions=True)
