"""Sound as a value, and conversion between sample rates."""

import io
import wave
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, cast

import av
import numpy as np
from numpy.typing import NDArray

from duplex.errors import InputError
from duplex.runtime.failures import file_errors_as

Samples = NDArray[np.float32]
Floats = NDArray[np.floating[Any]]

SPEECH_RATE = 16_000  # what voice detectors, recognizers and audio models take
NO_SAMPLES: Samples = np.zeros(0, np.float32)
_FULL_SCALE = np.float32(32768)
_RATES = range(4_000, 384_001)


@dataclass(frozen=True, eq=False)
class Audio:
    """Mono sound: float32 `samples` from -1 to 1, at `rate` a second.

    A float32 array is kept and not copied, so do not change it afterwards. Raises InputError unless
    `samples` is a one-dimensional array of floats and `rate` is from 4,000 to 384,000.
    """

    samples: Samples
    rate: int

    def __post_init__(self) -> None:
        check_rate(self.rate)
        if (
            not isinstance(self.samples, np.ndarray)
            or self.samples.ndim != 1
            or self.samples.dtype.kind != "f"
        ):
            raise InputError("Audio takes a one-dimensional array of floats from -1 to 1")
        if self.samples.dtype != np.float32:
            object.__setattr__(self, "samples", self.samples.astype(np.float32))

    @classmethod
    def read(cls, file: str | Path | bytes) -> Self:
        """The first audio track of a file, or of a file's bytes, in any format that FFmpeg reads.

        It is mixed down to mono at its own rate, and this blocks meanwhile.
        Raises InputError if the file cannot be read, or holds no sound.
        """
        name = "the audio" if isinstance(file, bytes) else f"'{file}'"
        with (
            file_errors_as(InputError, f"cannot read {name} as audio", av.FFmpegError, ValueError),
            # Opened here, so that FFmpeg never takes a file's name for a URL.
            io.BytesIO(file) if isinstance(file, bytes) else Path(file).open("rb") as source,
            av.open(source, "r", metadata_errors="ignore") as container,
        ):
            as_floats = av.AudioResampler("flt", threads=1)
            decoded = container.decode(audio=0) if container.streams.audio else ()
            chunks = [(_mono(frame), frame.rate) for each in decoded for frame in as_floats.resample(each)]
        if not chunks:
            raise InputError(f"{name} holds no sound")
        return cls(join(samples for samples, _ in chunks), chunks[0][1])

    @property
    def seconds(self) -> float:
        return len(self.samples) / self.rate

    @property
    def level(self) -> float:
        """Its root mean square, from 0 to 1."""
        return float(np.sqrt(np.mean(self.samples**2))) if len(self.samples) else 0.0

    def resampled(self, rate: int) -> "Audio":
        """The same sound at `rate`. The ends of separately converted chunks may click when joined."""
        if rate == self.rate:
            return self
        resampler = Resampler(rate)
        return Audio(join([resampler.push(self), resampler.flush()]), rate)

    def pcm16(self) -> bytes:
        """Raw 16-bit little-endian samples. Those past -1 or 1 are clipped."""
        levels = np.rint(self.samples * _FULL_SCALE)
        return bytes(np.minimum(np.maximum(levels, -_FULL_SCALE), _FULL_SCALE - 1).astype("<i2").data)

    def wav(self) -> bytes:
        """The bytes of a 16-bit WAV file."""
        with wave.open(buffer := io.BytesIO(), "wb") as file:
            file.setparams((1, 2, self.rate, 0, "NONE", ""))
            file.writeframes(self.pcm16())
        return buffer.getvalue()


class Resampler:
    """Converts a stream to one rate, whatever the rates of its chunks.

    FFmpeg's resampler lags 1 ms, where soxr's lags 20 ms, and the lag adds to every reply.
    """

    def __init__(self, rate: int) -> None:
        self._rate = self._source_rate = rate
        self._filter: av.AudioResampler | None = None

    def push(self, audio: Audio) -> Samples:
        if not len(audio.samples):
            return NO_SAMPLES
        held = self.flush() if audio.rate != self._source_rate else NO_SAMPLES
        self._source_rate = audio.rate
        if audio.rate == self._rate:
            return join([held, audio.samples]) if len(held) else audio.samples
        # Left to itself, each would start an idle thread for every core, and keep them until it is collected.
        self._filter = self._filter or av.AudioResampler("flt", "mono", self._rate, threads=1)
        frame = as_frame(audio.samples.tobytes(), "flt", len(audio.samples), audio.rate)
        return join([held, *(samples_in(each, np.float32) for each in self._filter.resample(frame))])

    def flush(self) -> Samples:
        """The samples that the filter still holds."""
        ended, self._filter = self._filter, None
        return join(map(_mono, ended.resample(None))) if ended else NO_SAMPLES


def as_frame(data: bytes, sample_format: str, count: int, rate: int) -> av.AudioFrame:
    """Of mono sound. This and `samples_in` take a third of the time of PyAV's own, for every packet."""
    frame = av.AudioFrame(sample_format, "mono", count)
    frame.planes[0].update(data)
    frame.sample_rate = rate
    return frame


def samples_in(frame: av.AudioFrame, kind: type[np.generic]) -> NDArray[Any]:
    return np.frombuffer(cast(bytes, frame.planes[0]), kind, frame.samples)


def join(chunks: Iterable[Samples]) -> Samples:
    return np.concatenate([NO_SAMPLES, *chunks])


def check_rate(rate: int) -> None:
    if rate not in _RATES:
        raise InputError(f"a sample rate must be from {_RATES[0]} to {_RATES[-1]} Hz, not {rate!r}")


def _mono(frame: av.AudioFrame) -> Samples:
    samples = np.asarray(frame.to_ndarray(), np.float32).reshape(frame.samples, -1)
    return samples[:, 0] if samples.shape[1] == 1 else samples.mean(axis=1, dtype=np.float32)
