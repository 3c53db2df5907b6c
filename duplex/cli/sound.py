"""This machine's microphone and speaker, through PortAudio. It calls back on threads of its own."""

import asyncio
import atexit
import contextlib
import logging
import os
import sys
import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import numpy as np

from duplex.client import RATE
from duplex.errors import DuplexError, SetupError
from duplex.media import Audio
from duplex.media.audio import Resampler, Samples, join
from duplex.runtime.extras import require

logger = logging.getLogger(__name__)

_BLOCK_S = 0.02
_LATENCY_S = 0.06  # under the server's lead, or the speaker would run dry
_MOST_UNSENT_S = 10
_MOST_UNPLAYED_S = 120
_CLOSE_PATIENCE_S = 2
_CHECK_S = 0.25
_MOST_IDLE_CHECKS = 20


class _Device(ABC):
    """Runs at its own rate, inside `with`. `name` is a number, a part of a name, or None for the default."""

    _kind: Literal["input", "output"]
    _role: str

    def __init__(self, name: str | None) -> None:
        self._portaudio = _load_portaudio()
        device = self._find(name)
        self.name: str = device["name"]
        self._index, self._rate = device["index"], round(device["default_samplerate"])
        self._idle_checks = 0

    def __enter__(self) -> Self:
        sd = self._portaudio
        with contextlib.ExitStack() as stack:
            try:
                self._stream = (sd.InputStream if self._kind == "input" else sd.OutputStream)(
                    device=self._index,
                    samplerate=self._rate,
                    channels=1,
                    dtype="float32",
                    blocksize=round(self._rate * _BLOCK_S),
                    latency=_LATENCY_S,
                    callback=self._call_back,
                )
                stack.callback(self._stream.close)
                self._stream.start()
            except sd.PortAudioError as error:
                raise SetupError(
                    f"cannot use the {self._role} '{self.name}' at {self._rate} Hz ({error.args[0]}): "
                    f"choose another with --{self._kind}-device"
                ) from error
            stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        closing = threading.Thread(target=self._stream.close, daemon=True)
        closing.start()
        closing.join(_CLOSE_PATIENCE_S)
        if closing.is_alive():  # a frozen device would also hang PortAudio's own exit handler
            atexit.register(os._exit, 1)

    async def guard(self) -> None:
        """Raises DuplexError once the device has stopped, which some do without a word."""
        while self._stream.active and self._idle_checks < _MOST_IDLE_CHECKS:
            self._idle_checks += 1
            await asyncio.sleep(_CHECK_S)
        raise DuplexError(f"the {self._role} '{self.name}' stopped working: was it unplugged?")

    def _call_back(self, block: Any, *_: object) -> None:
        self._idle_checks = 0
        self._exchange(block[:, 0])

    @abstractmethod
    def _exchange(self, block: Samples) -> None:
        """Reads or fills one block, on PortAudio's thread."""

    def _find(self, name: str | None) -> dict[str, Any]:
        sd = self._portaudio
        devices = [device for device in sd.query_devices() if device[f"max_{self._kind}_channels"]]
        if not devices:
            raise SetupError(f"this machine has no {self._role}: give an audio FILE or --text")
        try:
            device: dict[str, Any] = sd.query_devices(
                int(name) if name and name.isdecimal() else name, self._kind
            )
        except (ValueError, OverflowError, sd.PortAudioError) as error:
            problem = (
                f"'{name}' does not name one {self._role}" if name else f"no {self._role} is the default"
            )
            choices = ", ".join(f"{device['index']} '{device['name']}'" for device in devices)
            raise SetupError(f"{problem}: give --{self._kind}-device one of {choices}") from error
        return device


class Microphone(_Device):
    _kind, _role = "input", "microphone"

    def __init__(self, name: str | None) -> None:
        super().__init__(name)
        self._loop = asyncio.get_running_loop()
        self._unsent: deque[Samples] = deque(maxlen=round(_MOST_UNSENT_S / _BLOCK_S))
        self._arrived = asyncio.Event()

    async def sound(self) -> AsyncIterator[Audio]:
        """At the client's rate. A reader that falls far behind loses the oldest."""
        resampler = Resampler(RATE)
        while await self._arrived.wait():
            self._arrived.clear()
            if len(self._unsent) == self._unsent.maxlen:
                logger.warning("The call fell %d s behind the microphone, so sound was lost", _MOST_UNSENT_S)
            samples = join(self._unsent.popleft() for _ in range(len(self._unsent)))
            yield Audio(resampler.push(Audio(samples, self._rate)), RATE)

    def _exchange(self, block: Samples) -> None:
        self._unsent.append(block.copy())
        if not self._arrived.is_set():
            self._loop.call_soon_threadsafe(self._arrived.set)


@dataclass
class _Speech:
    item_id: str
    unplayed: bytearray = field(default_factory=bytearray)
    played_samples: int = 0


class Speaker(_Device):
    _kind, _role = "output", "speaker"

    def __init__(self, name: str | None) -> None:
        super().__init__(name)
        self._resampler = Resampler(self._rate)
        self._queue: deque[_Speech] = deque()
        self._lock = threading.Lock()  # held only to copy a block

    def play(self, item_id: str, audio: Audio) -> None:
        """Raises DuplexError if too much is waiting."""
        data = self._resampler.push(audio).tobytes()
        with self._lock:
            if sum(len(speech.unplayed) for speech in self._queue) > _MOST_UNPLAYED_S * self._rate * 4:
                raise DuplexError(f"the server is over {_MOST_UNPLAYED_S} s ahead of the speaker")
            if not (self._queue and self._queue[-1].item_id == item_id):
                self._queue.append(_Speech(item_id))
            self._queue[-1].unplayed += data

    def clear(self) -> dict[str, float]:
        """Drops what is unplayed. Returns the seconds that were played of each item that this cut."""
        self._resampler.flush()
        with self._lock:
            cut, self._queue = self._queue, deque()
        return {speech.item_id: speech.played_samples / self._rate for speech in cut if speech.unplayed}

    def _exchange(self, block: Samples) -> None:
        block[:] = 0
        with self._lock:
            while len(self._queue) > 1 and not self._queue[0].unplayed:
                self._queue.popleft()
            if self._queue:
                speech = self._queue[0]
                samples = np.frombuffer(speech.unplayed[: block.nbytes], np.float32)
                del speech.unplayed[: block.nbytes]
                speech.played_samples += len(samples)
                block[: len(samples)] = samples


@contextlib.contextmanager
def quiet_portaudio() -> Iterator[None]:
    """It prints traces to the standard error's descriptor. The log moves to a copy of that meanwhile."""
    handlers = [each for each in logging.root.handlers if isinstance(each, logging.StreamHandler)]
    with open(os.dup(2), "w", errors="backslashreplace") as copy, open(os.devnull, "w") as nowhere:  # noqa: PTH123
        try:
            if not logger.isEnabledFor(logging.DEBUG):
                os.dup2(nowhere.fileno(), 2)
            for handler in handlers:
                handler.setStream(copy)
            yield
        finally:
            os.dup2(copy.fileno(), 2)
            for handler in handlers:
                handler.setStream(sys.stderr)


def _load_portaudio() -> Any:
    require("microphone", "a live call", "sounddevice")
    try:
        import sounddevice
    except OSError as error:
        raise SetupError(
            "a live call needs the PortAudio library: on Debian or Ubuntu, run apt install libportaudio2"
        ) from error
    return sounddevice
