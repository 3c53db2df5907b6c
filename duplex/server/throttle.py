"""Keeps one client to its share of the loop and the media thread, so that a flood slows only its own call."""

import asyncio
import time
from collections.abc import Callable
from typing import TypeVar

from duplex.errors import InputError
from duplex.runtime.lanes import MEDIA_LANE

T = TypeVar("T")

_EVENTS_AT_ONCE, _EVENTS_A_SECOND = 4000, 1000
_EVENTS_BETWEEN_PAUSES = 32
_BYTES_AN_EVENT = 1 << 15  # a long message counts as several
_ANSWER_BYTES_AN_EVENT, _COSTLIEST_ANSWER = 1 << 10, 200  # a short message can ask for a long answer
_RETURNS_AT_ONCE, _RETURNS_A_SECOND = 5, 0.5
_AUDIO_AT_ONCE_S, _AUDIO_SPEED = 3600, 20
_AUDIO_TOO_FAST = f"audio is coming over {_AUDIO_SPEED} times faster than real time"
_WORK_AT_ONCE_S, _WORK_SHARE = 5, 0.1
_FREE_WORK_S = 0.04  # of each job, which covers a camera's frame


class _Allowance:
    """A burst at once, and then a steady rate."""

    def __init__(self, burst: float, per_second: float) -> None:
        self._burst = self._left = burst
        self._per_second = per_second
        self._clock = asyncio.get_running_loop().time
        self._counted = self._clock()

    def spend(self, amount: float) -> float:
        """Returns how many seconds too early that was."""
        now = self._clock()
        self._left = min(self._burst, self._left + (now - self._counted) * self._per_second) - amount
        self._counted = now
        return max(0.0, -self._left / self._per_second)

    def take(self, amount: float, complaint: str) -> None:
        """Raises InputError, and spends nothing, if it is too early."""
        if self.spend(amount):
            self._left += amount
            raise InputError(complaint, code="rate_limit_exceeded")


class Throttle:
    def __init__(self) -> None:
        self._events = _Allowance(_EVENTS_AT_ONCE, _EVENTS_A_SECOND)
        self._audio = _Allowance(_AUDIO_AT_ONCE_S, _AUDIO_SPEED)
        self._work = _Allowance(_WORK_AT_ONCE_S, _WORK_SHARE)
        self._returns = _Allowance(_RETURNS_AT_ONCE, _RETURNS_A_SECOND)
        self.frames_dropped = 0
        self._count = 0

    async def admit_message(self, size: int) -> None:
        self._count += 1
        delay = self._events.spend(1 + size // _BYTES_AN_EVENT)
        if delay or self._count % _EVENTS_BETWEEN_PAUSES == 0:
            await asyncio.sleep(delay)

    async def charge_answer(self, size: int) -> None:
        if cost := min(size // _ANSWER_BYTES_AN_EVENT, _COSTLIEST_ANSWER):
            await asyncio.sleep(self._events.spend(cost))

    def admit_audio(self, seconds: float) -> None:
        self._audio.take(seconds, _AUDIO_TOO_FAST)

    def admit_return(self) -> None:
        self._returns.take(1, "the call is being resumed too often: wait a moment")

    def admit_frame(self) -> bool:
        """One that comes too early is dropped, as waiting would hold up the sound behind it."""
        is_early = self._work.spend(0) > 0
        self.frames_dropped += is_early
        return not is_early

    async def run_in_turn(self, work: Callable[[], T]) -> T:
        if delay := self._work.spend(0):
            await asyncio.sleep(delay)
        return await self.run(work)

    async def run(self, work: Callable[[], T]) -> T:
        """On the media thread. A small file can hold a huge picture, so it is charged by its time."""
        seconds = 0.0

        def timed() -> T:
            nonlocal seconds
            began = time.thread_time()
            try:
                return work()
            finally:
                seconds = time.thread_time() - began

        try:
            return await MEDIA_LANE.run(timed)
        finally:
            self._work.spend(max(0.0, seconds - _FREE_WORK_S))
