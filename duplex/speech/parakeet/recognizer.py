"""Decides when each call's turn is read, and reads those that wait together."""

import asyncio
import contextlib
import functools
import json
from collections.abc import Callable
from pathlib import Path

import numpy as np

from duplex.errors import ModelError, SetupError
from duplex.media import SPEECH_RATE, Audio
from duplex.runtime.extras import require
from duplex.runtime.failures import failing_as
from duplex.runtime.hub import converted, fetch
from duplex.runtime.lanes import CPU_LANE, LOADING_LANE, SPEECH_PRIORITY
from duplex.speech.base import Recognition, Recognizer, Transcript, primary_language
from duplex.speech.parakeet.decoding import LANGUAGES, Decoder
from duplex.speech.parakeet.network import Network
from duplex.speech.parakeet.reading import Reading
from duplex.speech.whisper import WHISPER_BASE, WhisperRecognizer

_FORMAT = 1  # of the export. Raise it with any change there
_PARTIAL_EVERY = SPEECH_RATE  # samples
_UNHURRIED_PRIORITY = 1  # after a reply's tokens
_LONG_RECORDING_S = 15.0
_LARGEST_BATCH = 6
_LEAST_CONFIDENCE = 0.4  # it writes a doubtful "Yeah." for some silences


class ParakeetRecognizer(Recognizer):
    """`model` is a Parakeet TDT checkpoint for transformers, converted on first use and cached.

    It finds which of its 25 European languages is spoken. A call that names any other goes to Whisper base.
    """

    def __init__(self, model: str) -> None:
        require("local", "running Parakeet in this process", "onnx", "safetensors")
        self._name, self._whisper = model, WhisperRecognizer(WHISPER_BASE)
        self._reader: _Reader | None = None

    @staticmethod
    def knows(language: str | None) -> bool:
        return not language or primary_language(language) in LANGUAGES

    @property
    def uses_cpu(self) -> bool:
        return True

    async def start(self) -> None:
        await self._loaded()

    async def transcribe(self, audio: Audio, language: str | None) -> str:
        if not self.knows(language):
            return await self._whisper.transcribe(audio, language)
        reader = await self._loaded()
        reading = reader.begin(language)
        reading.push(audio.resampled(SPEECH_RATE).samples)
        priority = SPEECH_PRIORITY if audio.seconds < _LONG_RECORDING_S else _UNHURRIED_PRIORITY
        heard = await reader.catch_up(reading, priority)
        return heard.text if (heard.confidence or 0.0) >= _LEAST_CONFIDENCE else ""

    def stream(self, language: str | None, on_partial: Callable[[str], None]) -> Recognition:
        if self._reader is None or not self.knows(language):
            return super().stream(language, on_partial)
        return _Turn(self._reader, language, on_partial)

    async def _loaded(self) -> "_Reader":
        self._reader = self._reader or await LOADING_LANE.run(lambda: _load(self._name))
        return self._reader


class _Turn(Recognition):
    is_cheap = True

    def __init__(self, reader: "_Reader", language: str | None, on_partial: Callable[[str], None]) -> None:
        self._reader, self._reading, self._on_partial = reader, reader.begin(language), on_partial
        self._following: asyncio.Task[None] | None = None

    def push(self, audio: Audio) -> None:
        self._reading.push(audio.samples)
        is_idle = self._following is None or self._following.done()
        if is_idle and self._reading.pushed - self._reading.read >= _PARTIAL_EVERY:
            self._following = asyncio.create_task(self._follow())

    async def flush(self) -> Transcript:
        self.close()
        return await self._reader.catch_up(self._reading, SPEECH_PRIORITY)

    def close(self) -> None:
        if self._following:
            self._following.cancel()

    async def _follow(self) -> None:
        with contextlib.suppress(ModelError):  # the flush meets it again, and reports it
            self._on_partial((await self._reader.catch_up(self._reading, _UNHURRIED_PRIORITY)).text)


class _Reader:
    """The model, shared by every call."""

    def __init__(self, name: str, folder: Path) -> None:
        self._name, self._network = name, Network(folder)
        self._decoder = Decoder(self._network, folder)
        self._waiting: dict[object, tuple[Reading, int, int]] = {}

    def begin(self, language: str | None) -> Reading:
        """With no language, Latin letters: else it often writes a "stop" or a spelled name in Cyrillic."""
        return Reading(self._network, self._decoder, primary_language(language or "en"))

    async def catch_up(self, reading: Reading, priority: int) -> Transcript:
        """Reads all that has been pushed by now."""
        request, wanted = object(), reading.pushed
        self._waiting[request] = (reading, wanted, priority)
        try:
            with failing_as(ModelError, f"'{self._name}' failed"):
                while reading.read < wanted:
                    await CPU_LANE.run(lambda: self._serve(reading, wanted, priority), priority)
        finally:
            del self._waiting[request]
        return reading.transcript

    def read(self, batch: list[Reading]) -> None:
        results = self._network.encode([reading.begin_pass() for reading in batch])
        for reading, result in zip(batch, results, strict=True):
            reading.end_pass(*result)

    def _serve(self, reading: Reading, wanted: int, priority: int) -> None:
        if reading.read >= wanted:
            return  # it went with another's
        # Each is padded to the longest, so only those of a like length gain by it.
        others = (
            other
            for other, its_wanted, its_priority in list(self._waiting.values())
            if other.read < its_wanted
            and its_priority <= priority
            and 0.5 < other.unsettled / reading.unsettled < 2
        )
        self.read(list(dict.fromkeys([reading, *others]))[:_LARGEST_BATCH])


@functools.cache
def _load(name: str) -> _Reader:
    from duplex.speech.parakeet.export import export

    source = fetch(name, ("*.json", "model.safetensors"))
    with failing_as(SetupError, f"cannot load '{name}' as a Parakeet model"):
        if (kind := json.loads((source / "config.json").read_text()).get("model_type")) != "parakeet_tdt":
            raise ValueError(f"it is a '{kind}' model")
        reader = _Reader(name, converted(source, f"parakeet-int8-{_FORMAT}", export))
        (warm_up := reader.begin(None)).push(np.zeros(4 * SPEECH_RATE, np.float32))
        reader.read([warm_up])
    return reader
