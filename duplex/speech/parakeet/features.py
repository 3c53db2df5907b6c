"""The log-mel spectrogram that Parakeet was trained on."""

import functools

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from duplex.media import SPEECH_RATE
from duplex.media.audio import Floats, Samples

HOP = 160
_FFT = 512
_WINDOW = np.pad(np.hanning(400), 56).astype(np.float32)
_PREEMPHASIS = 0.97


def log_mel(samples: Samples, bands: int) -> Floats:
    """A row for each 10 ms."""
    emphasized = np.append(samples[:1], samples[1:] - _PREEMPHASIS * samples[:-1])
    frames = sliding_window_view(np.pad(emphasized, _FFT // 2), _FFT)[::HOP][: len(samples) // HOP]
    power = np.abs(np.fft.rfft(frames * _WINDOW)) ** 2
    # Not `@`, which wakes BLAS threads that then spin on the encoder's cores.
    spectrogram: Floats = np.log(np.einsum("tf,bf->tb", power, _filters(bands)) + 2**-24)
    return spectrogram


@functools.cache
def _filters(bands: int) -> Floats:
    from faster_whisper.feature_extractor import FeatureExtractor

    filters: Floats = FeatureExtractor.get_mel_filters(SPEECH_RATE, _FFT, bands).astype(np.float32)
    return filters
