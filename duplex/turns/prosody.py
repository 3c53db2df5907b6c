"""What the voice says apart from its words."""

import functools
import math
from typing import SupportsFloat

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from duplex.media import SPEECH_RATE, Audio
from duplex.media.audio import Floats

_LAST_S = 3.0
_FRAME, _HOP = 640, 160  # 40 ms, every 10 ms
_WINDOW = np.hanning(_FRAME).astype(np.float32)
_FFT = 1024
_PERIODS = np.arange(SPEECH_RATE // 450, SPEECH_RATE // 60)
_PERIODIC = 0.6
_AUDIBLE_POWER = 10**-1.5  # of a typical loud frame
_PITCH_HZ, _VOWEL_HZ, _NOSE_HZ, _MOUTH_HZ = (70, 1500), (200, 3400), (100, 560), (560, 3400)

_NOISE_FRAMES = 8  # a clip has some quiet at its ends
_OVER_NOISE = 4.0
_FEWEST_PITCHED_FRAMES = 5
_FEWEST_MELODY_FRAMES = 30
_ENDING_FRAMES = 10
_TRAILING_DB = -3.0
_FALLEN_SEMITONES = 1.5
_PLUNGE_SEMITONES = -3.0
_HUM_DB = -12.0


class Prosody:
    """Of the last few seconds of a clip."""

    def __init__(self, audio: Audio) -> None:
        samples = audio.resampled(SPEECH_RATE).samples[-round(_LAST_S * SPEECH_RATE) :]
        frames = sliding_window_view(np.pad(samples, (max(0, _FRAME - len(samples)), 0)), _FRAME)[::_HOP]
        power = frames.var(axis=1)
        loud = np.percentile(power[power >= power.max() / 300], 75)
        quiet = np.argsort(power)[:_NOISE_FRAMES]
        audible = max(loud * _AUDIBLE_POWER, min(_OVER_NOISE * power[quiet].mean(), loud / _OVER_NOISE))
        self._noise, self._spectra = _spectra(frames[quiet]).mean(axis=0), _spectra(frames[power > audible])

    @property
    def has_pitch(self) -> bool:
        """A cough, a door and a keyboard have none."""
        return len(self._pitched[0]) >= _FEWEST_PITCHED_FRAMES

    @property
    def is_hum(self) -> bool:
        """The lips never opened, so next to nothing is above the nose's resonance."""
        if not self.has_pitch:
            return False
        return _decibels(np.percentile(self._power(_MOUTH_HZ) / self._power(_NOSE_HZ), 90)) < _HUM_DB

    @property
    def is_held(self) -> bool:
        """It stopped at full strength, where a voice that has finished trails off or plunges."""
        semitones, power = self._pitched
        if len(power) < _FEWEST_MELODY_FRAMES:
            return False
        plunges = _ending(semitones) - np.median(semitones) < _PLUNGE_SEMITONES
        return not plunges and _decibels(power[-_ENDING_FRAMES:].mean() / power.mean()) > _TRAILING_DB

    @property
    def has_fallen(self) -> bool:
        """Its pitch ended at the bottom of its range."""
        semitones, _ = self._pitched
        if len(semitones) < _FEWEST_MELODY_FRAMES:
            return True
        return bool(_ending(semitones) - np.percentile(semitones, 10) < _FALLEN_SEMITONES)

    @functools.cached_property
    def _pitched(self) -> tuple[Floats, Floats]:
        """The pitch in semitones, and the power, of each frame that has a pitch. By autocorrelation."""
        low = np.zeros_like(self._spectra)
        low[:, _bins(_PITCH_HZ)] = self._spectra[:, _bins(_PITCH_HZ)]
        likeness = _autocorrelation(low) / _autocorrelation(_spectra(np.ones_like(_WINDOW)))
        # A period's multiples fit as well as it does, so longer ones are held back a little.
        scores = likeness - 0.05 * np.log2(_PERIODS / _PERIODS[0])
        is_pitched = scores.max(axis=1, initial=0) > _PERIODIC
        periods = _PERIODS[scores[is_pitched].argmax(axis=1)]
        return -12 * np.log2(periods), self._power(_VOWEL_HZ)[is_pitched]

    def _power(self, band: tuple[int, int]) -> Floats:
        """Of each frame, less the noise's."""
        power = self._spectra[:, _bins(band)].sum(axis=1)
        over_noise: Floats = np.maximum(power - 1.3 * self._noise[_bins(band)].sum(), power / 10) + 1e-12
        return over_noise


def _ending(semitones: Floats) -> float:
    return float(np.median(semitones[-_ENDING_FRAMES // 2 :]))


def _decibels(ratio: SupportsFloat) -> float:
    return 10 * math.log10(ratio)


def _spectra(frames: Floats) -> Floats:
    spectra: Floats = np.abs(np.fft.rfft(frames * _WINDOW, _FFT)) ** 2
    return spectra


def _bins(band: tuple[int, int]) -> slice:
    return slice(*(hertz * _FFT // SPEECH_RATE for hertz in band))


def _autocorrelation(spectra: Floats) -> Floats:
    values = np.fft.irfft(spectra)
    normalized: Floats = values[..., _PERIODS] / (values[..., :1] + 1e-12)
    return normalized
