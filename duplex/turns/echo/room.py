"""How a room turns what was played into echo: a delay, and a gain for each band.

It predicts the echo's loudness and not its waveform. So it needs no time to converge, and it bears a
drifting clock, a jitter buffer that restarts, and a loudspeaker that distorts.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from duplex.media import SPEECH_RATE
from duplex.media.audio import Floats
from duplex.turns.echo.played import Played

FRAME, HOP = 512, 256
WINDOW = np.sqrt(np.hanning(FRAME + 1)[:-1]).astype(np.float32)
_LONGEST_DELAY = round(0.8 * SPEECH_RATE)
REACH = _LONGEST_DELAY + SPEECH_RATE // 2  # how long after a sound its echo can last

_EARLIEST = SPEECH_RATE // 20  # the timeline is an estimate, so an echo may seem to come before its sound
_SHARP_PEAK = 12.0  # times the correlation around it
_AROUND_PEAK = SPEECH_RATE // 50
_MATCHED_HZ = (200, 3400)
_SLACK_FRAMES = 2  # by which the delay may be off
_AGES = np.arange(22, -_SLACK_FRAMES - 1, -1)  # of the played frames that can sound in a heard one
_USUAL_DECAY, _SLOW_DECAY = 10**-0.4, 10**-0.2  # for each frame: 60 dB in a quarter, and half, of a second
_LINGERING = (_SLOW_DECAY ** np.maximum(_AGES - _SLACK_FRAMES, 0)).astype(np.float32)
_SPEECH_BINS = slice(4, 112)
_BAND_BINS = 12
_FEWEST_FRAMES = 6
_ABSENT, _MOST_ABSENT = 0.03, 0.15
_MARGIN = 3.0


@dataclass(frozen=True, eq=False)
class Room:
    delay: int
    gains: Floats  # for each bin

    def ceiling(self, played: Played, first: int, frames: int) -> Floats:
        """The power that the echo stays under, in each bin of the frames that begin at `first`."""
        power = (_around(played, first - self.delay, frames) * _LINGERING).max(axis=2)
        power[:, 1:-1] = np.maximum(power[:, 1:-1], np.maximum(power[:, :-2], power[:, 2:]) / 2)
        ceiling: Floats = _MARGIN * self.gains * power
        return ceiling


def spectra(samples: Floats) -> NDArray[np.complexfloating[Any, Any]]:
    return np.fft.rfft(sliding_window_view(samples, FRAME)[::HOP] * WINDOW)


def find_delay(played: Played, heard: Floats, first: int) -> int | None:
    """By cross-correlation with all frequencies made equal, which leaves the direct sound a sharp peak."""
    source = played.between(first - _LONGEST_DELAY, first + len(heard) + _EARLIEST)
    size = 1 << len(source).bit_length()
    cross = np.fft.rfft(source, size) * np.fft.rfft(heard * np.hanning(len(heard)), size).conj()
    low, high = (hertz * size // SPEECH_RATE for hertz in _MATCHED_HZ)
    cross[:low] = cross[high:] = 0
    likeness = np.abs(np.fft.irfft(cross / (np.abs(cross) + 1e-9)))
    peak = int(likeness[: _LONGEST_DELAY + _EARLIEST].argmax())
    around = likeness.take(range(peak - _AROUND_PEAK, peak + _AROUND_PEAK), mode="wrap")
    return _LONGEST_DELAY - peak if likeness[peak] > _SHARP_PEAK * np.median(around) else None


def fit_room(played: Played, delay: int, heard: Floats, first: int) -> Room | None:
    """`heard` is the power of frames. None unless what was played is plainly in it."""
    reverberation = np.where(_AGES >= 0, _USUAL_DECAY ** np.abs(_AGES), 0)
    source = _around(played, first - delay, len(heard)) @ (reverberation / reverberation.sum())
    edges = np.arange(0, heard.shape[1], _BAND_BINS)
    got, sent = (np.add.reduceat(power.sum(axis=0), edges) for power in (heard, source))
    overall = speech_power(heard).sum() / (speech_power(source).sum() + 1e-12)
    expected = overall * speech_power(source)
    if np.count_nonzero(expected > expected.max() / 20) < _FEWEST_FRAMES:  # any onset matches a click
        return None
    if expected[speech_power(heard) < expected * _ABSENT].sum() >= _MOST_ABSENT * expected.sum():
        return None
    doubt = sent.max() / 100 + 1e-12  # a band in which little was played takes after the others
    gains = np.clip((got + overall * doubt) / (sent + doubt), overall / 4, overall * 4)
    return Room(delay, np.repeat(gains, _BAND_BINS)[: heard.shape[1]])


def speech_power(power: Floats) -> Floats:
    """Of each frame."""
    total: Floats = power[:, _SPEECH_BINS].sum(axis=1)
    return total


def excess(heard: Floats, ceiling: Floats) -> Floats:
    """The power that is too much to be echo."""
    return np.maximum(heard - ceiling, 0)


def _around(played: Played, first: int, frames: int) -> Floats:
    """For each frame and bin, the played power at each of `_AGES`."""
    samples = played.between(first - int(_AGES[0]) * HOP, first + (frames + _SLACK_FRAMES + 1) * HOP)
    return sliding_window_view(np.abs(spectra(samples)) ** 2, len(_AGES), axis=0)
