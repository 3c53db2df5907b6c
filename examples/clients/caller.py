"""Stands in for a person with a microphone and a speaker, so that the examples need neither."""

import argparse
import asyncio
import os
import time
from collections.abc import AsyncIterator
from pathlib import Path

from duplex import Audio

RATE = 24_000
SPEECH = Path(__file__).parents[2] / "benchmarks" / "speech"
STORY_REQUEST, WEATHER_QUESTION = SPEECH / "opener_00.flac", SPEECH / "turn_00.flac"

_STEP_S = 0.02
_STEP_BYTES = round(_STEP_S * RATE) * 2
_BUFFER_S = 0.06
_PATIENCE_S = 3.0  # LiveKit mutes the microphone for this long once the agent first speaks


def arguments() -> tuple[str, str]:
    """The server's address and key."""
    parser = argparse.ArgumentParser()
    parser.add_argument("url", nargs="?", default="http://127.0.0.1:8000/v1")
    return parser.parse_args().url, os.environ.get("DUPLEX_API_KEY", "unused")


class Caller:
    """Its sound is 16-bit mono PCM at RATE, in real time."""

    def __init__(self) -> None:
        self.heard = 0.0  # seconds, in all
        self._unsaid = b""
        self._plays_until = 0.0

    async def converse(self) -> None:
        """Hears the greeting, asks for a story, and cuts in to ask about the weather."""
        await self.hear_out()
        before = self.heard
        await self.say(STORY_REQUEST)
        await self.listen(2.0)
        await self.say(WEATHER_QUESTION)
        print(f"caller: heard {self.heard - before:.1f} s of the story")
        await self.hear_out()

    async def say(self, file: Path) -> None:
        self._unsaid = Audio.read(file).resampled(RATE).pcm16()
        while self._unsaid:  # noqa: ASYNC110
            await asyncio.sleep(_STEP_S)

    async def listen(self, seconds: float) -> None:
        enough = self.heard + seconds
        while self.heard < enough:  # noqa: ASYNC110
            await asyncio.sleep(_STEP_S)

    async def hear_out(self) -> None:
        await self.listen(_STEP_S)
        while (left := self._plays_until + _PATIENCE_S - time.monotonic()) > 0:  # noqa: ASYNC110
            await asyncio.sleep(left)

    async def microphone(self) -> AsyncIterator[bytes]:
        due = time.monotonic()
        while True:
            pcm, self._unsaid = self._unsaid[:_STEP_BYTES], self._unsaid[_STEP_BYTES:]
            yield pcm.ljust(_STEP_BYTES, b"\0")
            due += _STEP_S
            await asyncio.sleep(due - time.monotonic())

    async def play(self, pcm: bytes) -> None:
        """Returns when there is room for more, as a sound card does."""
        seconds, now = len(pcm) / 2 / RATE, time.monotonic()
        self._plays_until = max(self._plays_until, now) + seconds
        self.heard += seconds * any(pcm)
        await asyncio.sleep(self._plays_until - _BUFFER_S - now)
