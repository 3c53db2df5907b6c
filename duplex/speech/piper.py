"""Piper's voices in this process."""

import functools
import json
import re
from collections.abc import AsyncGenerator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from duplex.errors import ModelError, SetupError
from duplex.media import Audio
from duplex.media.audio import join
from duplex.runtime.extras import require
from duplex.runtime.failures import failing_as
from duplex.runtime.hub import fetch
from duplex.runtime.lanes import CPU_LANE, SPEECH_PRIORITY
from duplex.runtime.onnx_session import open_session
from duplex.speech.base import Synthesizer, Voice, primary_language
from duplex.speech.espeak import espeak_voice
from duplex.speech.installed import choose_voice, names_in, only_language
from duplex.speech.language import rules_for

if TYPE_CHECKING:
    from piper import PiperVoice

DEFAULT_VOICE = "en_US-ljspeech-medium"
SENTENCE_GAP_S = 0.15
_VOLUME = 0.8  # Piper fills the whole range, which would clip when resampled


class PiperSynthesizer(Synthesizer):
    """`model` is a hub id or a folder that holds `voice`, or an .onnx file.

    `voice` is a name, or several with commas. A call gets the first, unless it asks for another of them.
    """

    def __init__(self, model: str, *, voice: str | None = None) -> None:
        require("local", "running a Piper voice in this process", "piper")
        self._model = model
        names = [] if model.endswith(".onnx") else names_in(voice)
        self._wanted: Sequence[str | None] = [*names] or [None]
        self._pipers: dict[str, PiperVoice] = {}

    @property
    def uses_cpu(self) -> bool:
        return True

    async def start(self) -> None:
        self._pipers = await CPU_LANE.run(lambda: dict(_load(self._model, name) for name in self._wanted))
        self.voices = {name: _language_of(piper) for name, piper in self._pipers.items()}
        self.language = only_language(self.voices)

    async def synthesize(self, text: str, voice: Voice) -> AsyncGenerator[Audio, None]:
        with failing_as(ModelError, f"'{self._model}' failed"):
            if not self._pipers:
                await self.start()
            piper = _reading(self._pipers[choose_voice(self.voices, voice)], text, voice.language)
            audio = await CPU_LANE.run(lambda: _speak(piper, text, voice.speed), SPEECH_PRIORITY)
        yield audio


def _language_of(piper: "PiperVoice") -> str:
    code = primary_language(piper.config.espeak_voice)
    return {"cmn": "zh", "nb": "no"}.get(code, code)


def _reading(piper: "PiperVoice", text: str, language: str | None) -> "PiperVoice":
    """A language with no voice of its own is read by its own rules, though with this voice's accent."""
    own = _language_of(piper)
    if (rules := rules_for(text, language, own)) == own:
        return piper
    return replace(piper, config=replace(piper.config, espeak_voice=espeak_voice(rules)))


def _speak(piper: "PiperVoice", text: str, speed: float) -> Audio:
    from piper import SynthesisConfig

    config = SynthesisConfig(length_scale=piper.config.length_scale / speed, volume=_VOLUME)
    plain = text.replace("[[", "[ [")  # Piper reads [[...]] as phonemes
    chunks = [chunk.audio_float_array for chunk in piper.synthesize(plain, config)]
    if text.endswith((".", "?", "!")):
        chunks.append(np.zeros(int(SENTENCE_GAP_S * piper.config.sample_rate), np.float32))
    return Audio(join(chunks), piper.config.sample_rate)


@functools.cache
def _load(model: str, voice: str | None) -> tuple[str, "PiperVoice"]:
    from piper import PiperConfig, PiperVoice

    file = _find(model, voice)
    with failing_as(SetupError, f"cannot load '{file.name}' as a Piper voice"):
        config = PiperConfig.from_dict(json.loads(Path(f"{file}.json").read_text(encoding="utf-8")))
        piper = PiperVoice(config=config, session=open_session(file))
        _speak(piper, "Ready.", 1.0)
    return file.stem, piper


def _find(model: str, voice: str | None) -> Path:
    if model.endswith(".onnx"):
        return Path(model).expanduser()
    name = voice or DEFAULT_VOICE
    if not re.fullmatch(r"[\w.-]+", name):
        raise SetupError(f"'{name}' is not the name of a Piper voice, such as {DEFAULT_VOICE}")
    folder = fetch(model, (f"*{name}.onnx", f"*{name}.onnx.json"))
    files = sorted(folder.rglob(f"{name}.onnx"))
    if not files and voice is None and Path(model).expanduser().is_dir():
        files = sorted(folder.glob("*.onnx"))
    if not files:
        raise SetupError(
            f"'{model}' has no Piper voice named '{name}': a name is that of an .onnx file in it"
        )
    return files[0]
