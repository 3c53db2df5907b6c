"""A 16-bit stereo WAV file that is whole after every write, and whose channels are written apart."""

import os
import struct
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from duplex.errors import DuplexError, InputError
from duplex.media.audio import Audio, Samples

RATE = 24_000
CALLER, AGENT = 0, 1

_HEADER = struct.Struct("<4sI4s4sIHHIIHH4sI")
_FRAME_BYTES = 4
_MOST_FRAMES = ((1 << 32) - _HEADER.size) // _FRAME_BYTES


def write(file: BinaryIO, channel: int, position: int, samples: Samples) -> None:
    """Leaves the other channel as it is. The standard library's writer can only append."""
    frames = np.zeros((len(samples), 2), "<i2")
    file.seek(offset := _HEADER.size + position * _FRAME_BYTES)
    held = file.read(frames.nbytes)
    frames.reshape(-1)[: len(held) // 2] = np.frombuffer(held, "<i2", len(held) // 2)
    frames[:, channel] = np.frombuffer(Audio(samples, RATE).pcm16(), "<i2")
    file.seek(offset)
    file.write(frames.tobytes())


def resize(file: BinaryIO, frames: int) -> None:
    """What was never written is silence. Raises DuplexError past the format's 4 GiB."""
    if frames > _MOST_FRAMES:
        raise DuplexError(f"a WAV file holds only {_MOST_FRAMES / RATE / 3600:.0f} hours")
    file.truncate(_HEADER.size + frames * _FRAME_BYTES)
    file.seek(0)
    file.write(_header(frames))


def seconds_in(path: Path) -> float:
    return _frames_in(path.stat().st_size) / RATE


def read(path: Path) -> NDArray[np.int16]:
    """Frames by channels, mapped and not loaded. Raises InputError for a file of another layout."""
    with path.open("rb") as file:
        if not (frames := _frames_in(os.fstat(file.fileno()).st_size)):
            return np.zeros((0, 2), np.int16)
        if file.read(_HEADER.size)[8:-4] != _header(0)[8:-4]:  # a kill may leave the sizes behind
            raise InputError(f"'{path}' is not the 16-bit stereo WAV file at {RATE} Hz that was recorded")
        return np.memmap(file, "<i2", "r", _HEADER.size, (frames, 2))


def _frames_in(size: int) -> int:
    return max(0, size - _HEADER.size) // _FRAME_BYTES


def _header(frames: int) -> bytes:
    size = frames * _FRAME_BYTES
    layout = (b"fmt ", 16, 1, 2, RATE, RATE * _FRAME_BYTES, _FRAME_BYTES, 16)
    return _HEADER.pack(b"RIFF", _HEADER.size - 8 + size, b"WAVE", *layout, b"data", size)
