"""What a microphone picks up besides its user: noise, and the loudspeaker's echo. All of it is generated."""

import functools
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from benchmarks.clips import Clip, loudness
from duplex.client import RATE
from duplex.media.audio import Samples

RT60_S = 0.3

_LOOP = 10 * RATE
_REFLECTIONS = {0.0: 1.0, 0.0071: -0.45, 0.0193: 0.3, 0.0417: -0.18, 0.0833: 0.08}  # seconds: gain
_SINC_TAPS = np.arange(-7, 9)

QUIET: Samples = np.random.default_rng(1).normal(0, 10 ** (-65 / 20), _LOOP).astype(np.float32)


def fan_noise(clip: Clip, under_db: float) -> Samples:
    """A loop that lies `under_db` below the voice in `clip`, its pauses left out."""
    power = np.square(loudness(clip.audio))
    level = np.sqrt(power[power > power.max() / 1000].mean()) * 10 ** (-under_db / 20)
    return np.asarray(_fan() * level, np.float32)


@functools.cache
def _fan() -> NDArray[np.float64]:
    """Pink noise with a motor's hum. It starts at 100 Hz, since rumble would count and mask nothing."""
    hertz = np.fft.rfftfreq(_LOOP, 1 / RATE)
    shape = ((hertz >= 100) & (hertz <= 8_000)) / np.sqrt(hertz.clip(100))
    shape[np.isin(hertz.round(1), (120, 240, 360))] *= 15
    noise = np.fft.irfft(shape * np.exp(2j * np.pi * np.random.default_rng(2).random(len(hertz))))
    return np.asarray(noise / noise.std())


@dataclass(frozen=True, eq=False)
class EchoPath:
    response: Samples
    delay: float
    drift: float = 0.0  # seconds of delay gained each second


def reflections(delay: float, level_db: float) -> EchoPath:
    """Five of them. `level_db` is the first one's."""
    response = np.zeros(round(max(_REFLECTIONS) * RATE) + 1, np.float32)
    for later, gain in _REFLECTIONS.items():
        response[round(later * RATE)] = gain * 10 ** (level_db / 20)
    return EchoPath(response, delay)


def reverberant(delay: float, level_db: float, drift: float, seed: int) -> EchoPath:
    """The direct sound, and a diffuse tail with as much energy. `level_db` is that of both together."""
    times = np.arange(round(RT60_S * RATE)) / RATE
    response = np.random.default_rng(seed).normal(size=len(times)) * 10 ** (-3 * times / RT60_S)
    response[times < 0.003] = 0
    response[0] = np.linalg.norm(response)
    response *= 10 ** (level_db / 20) / np.linalg.norm(response)
    return EchoPath(response.astype(np.float32), delay, drift)


class Echo:
    def __init__(self, path: EchoPath) -> None:
        self._path = path
        self._earlier = np.zeros(len(path.response) - 1, np.float32)

    def of(self, played: Samples, start: int, length: int) -> Samples:
        """The microphone's samples from `start` on. Each call must go on where the last one ended."""
        places = np.arange(start, start + length) * (1 - self._path.drift) - self._path.delay * RATE
        taps = np.floor(places).astype(int)[:, None] + _SINC_TAPS
        distances = taps - places[:, None]
        weights = np.sinc(distances) * np.cos(np.pi * distances / len(_SINC_TAPS)) ** 2
        delayed = (played[taps.clip(0)] * weights * (taps >= 0)).sum(axis=1)
        sound = np.concatenate([self._earlier, delayed], dtype=np.float32)
        self._earlier = sound[length:]
        return np.asarray(np.convolve(sound, self._path.response, "valid"), np.float32)
