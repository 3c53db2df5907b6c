"""What a listener hears. Times are seconds into the call, and what never happens is at infinity."""

import math

import numpy as np
from numpy.typing import NDArray

from benchmarks.calls import tones
from benchmarks.clips import loudness
from duplex import Audio
from duplex.client import RATE
from duplex.media.audio import Samples

LONGEST_CALL_S = 150
AUDIBLE = 0.009
SILENCE_S = 0.2

_WINDOW = RATE // 100


class Loudspeaker:
    """Plays sound as it arrives, or after what is still queued."""

    def __init__(self) -> None:
        self.samples: Samples = np.zeros(LONGEST_CALL_S * RATE, np.float32)
        self._end = 0

    def play(self, sound: Samples, now: float) -> None:
        start = max(self._end, round(now * RATE))
        self._end = start + len(sound)
        self.samples[start : self._end] = sound

    def drop(self, now: float) -> int:
        """Empties the queue, and returns how many samples it held."""
        start, end = round(now * RATE), self._end
        self.samples[start:end] = 0
        self._end = min(start, end)
        return end - self._end

    def audible(self, start: float, end: float) -> NDArray[np.bool_]:
        """For each 10 ms, whether it made a sound."""
        return loudness(Audio(self.samples[round(start * RATE) : round(end * RATE)], RATE)) > AUDIBLE

    def first_sound(self, start: float, end: float) -> float:
        heard = self.audible(start, end)
        return start + int(heard.argmax()) / 100 if heard.any() else math.inf

    def first_silence(self, start: float, end: float) -> float:
        found = self.audible(start, end).tobytes().find(bytes(round(SILENCE_S * 100)))
        return start + found / 100 if found >= 0 else math.inf

    def words(self, start: float, end: float) -> list[str]:
        heard = self.audible(start, end)
        windows = self.samples[round(start * RATE) :][: len(heard) * _WINDOW].reshape(-1, _WINDOW)
        return tones.read(windows[heard].ravel())
