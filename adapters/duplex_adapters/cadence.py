"""Samples a video by its time, whatever its frame rate."""

import math

from duplex import InputError

_ROUNDING_S = 1e-6


class Cadence:
    def __init__(self, frame_seconds: float) -> None:
        if not (isinstance(frame_seconds, int | float) and 0 < frame_seconds < math.inf):
            raise InputError(f"frame_seconds must be a number over 0, not {frame_seconds!r}")
        self._period = frame_seconds
        self._next: float | None = None

    def is_due(self, time: float) -> bool:
        return self._next is None or time >= self._next - _ROUNDING_S

    def take(self, time: float) -> None:
        """Keeps to the beat, and after a delay does not rush to make it up."""
        self._next = max((time if self._next is None else self._next) + self._period, time + self._period / 2)
