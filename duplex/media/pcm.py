"""Raw sample formats: 16-bit and float PCM, and G.711's two laws."""

import functools
from typing import Any, Literal

import av
import numpy as np
from numpy.typing import NDArray

from duplex.errors import InputError
from duplex.media.audio import Audio, Samples

Encoding = Literal["pcm16", "float32", "pcmu", "pcma"]
_DTYPES: dict[Encoding, np.dtype[Any]] = {
    "pcm16": np.dtype("<i2"),
    "float32": np.dtype("<f4"),
    "pcmu": np.dtype("u1"),
    "pcma": np.dtype("u1"),
}
_MOST_CHANNELS = 32
_STEP = np.float32(1 / 32768)


class PcmDecoder:
    """Decodes a byte stream to mono, carrying over a sample that is split between two chunks."""

    def __init__(self) -> None:
        self._format: tuple[Encoding, int] | None = None
        self._partial = b""

    def decode(self, data: bytes, encoding: Encoding = "pcm16", channels: int = 1) -> Samples:
        if self._format != (encoding, channels):
            if encoding not in _DTYPES:
                raise InputError(f"the encoding must be one of {', '.join(_DTYPES)}, not {encoding!r}")
            _check_channels(channels)
        elif self._partial:
            data = self._partial + data
        kind = _DTYPES[encoding]
        count = len(data) // (kind.itemsize * channels) * channels
        values = np.frombuffer(data, kind, count)
        samples = to_mono(_g711_levels(encoding).take(values) if kind.kind == "u" else values, channels)
        self._format, self._partial = (encoding, channels), data[count * kind.itemsize :]
        return samples


def to_mono(values: NDArray[Any], channels: int = 1) -> Samples:
    """Int16 or float samples, interleaved or with an axis for the channels, as mono floats."""
    if values.dtype.kind == "f":
        if not np.isfinite(values).all():
            raise InputError("the audio holds NaN or infinite samples")
        samples: Samples = np.clip(values, -1, 1).astype(np.float32)
    elif values.dtype.kind == "i" and values.dtype.itemsize == 2:
        samples = values.astype(np.float32)
        samples *= _STEP
    else:
        raise InputError(f"audio samples must be int16 or float, not {values.dtype}")
    if samples.ndim == channels == 1:
        return samples
    if samples.ndim == 2 and samples.size:
        samples = samples if samples.shape[1] <= samples.shape[0] else samples.T
        channels = samples.shape[1]
    _check_channels(channels)
    if samples.ndim > 2 or samples.size % channels:
        raise InputError(f"an array of shape {values.shape} is not audio with {channels} channels")
    mono: Samples = samples.ravel() if channels == 1 else samples.reshape(-1, channels).mean(axis=1)
    return mono


def encode(audio: Audio, encoding: Literal["pcm16", "pcmu", "pcma"]) -> bytes:
    if encoding == "pcm16":
        return audio.pcm16()
    return bytes(_g711_codes(encoding).take(np.frombuffer(audio.pcm16(), "<u2")).data)


def _check_channels(channels: int) -> None:
    if channels not in range(1, _MOST_CHANNELS + 1):
        raise InputError(f"audio must have from 1 to {_MOST_CHANNELS} channels, not {channels!r}")


@functools.cache
def _g711_levels(law: Encoding) -> NDArray[np.int16]:
    """The 16-bit level of each of the 256 codes."""
    decoder = av.CodecContext.create("pcm_mulaw" if law == "pcmu" else "pcm_alaw", "r")
    decoder.sample_rate, decoder.layout = 8000, "mono"
    (frame,) = decoder.decode(av.Packet(bytes(range(256))))
    return np.array(frame.to_ndarray()[0], np.int16)


@functools.cache
def _g711_codes(law: Encoding) -> NDArray[np.uint8]:
    """The nearest code for each 16-bit sample, indexed by its unsigned value."""
    levels = _g711_levels(law).astype(np.int32)
    ranked = np.argsort(levels, kind="stable")
    borders = (levels[ranked][:-1] + levels[ranked][1:]) / 2
    samples = np.arange(1 << 16, dtype=np.uint16).view(np.int16)
    return ranked[np.searchsorted(borders, samples, side="right")].astype(np.uint8)
