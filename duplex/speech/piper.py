"""A Piper voice in this process."""

import functools
import json
import re
from collections.abc import AsyncGenerator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from duplex.errors import ModelError, SetupError
from duplex.media import Audio
from duplex.media.audio import join
from duplex.runtime.extras import require
from duplex.runtime.failures import failing_as
from duplex.runtime.hub import fetch
from duplex.runtime.lanes import CPU_LANE, SPEECH_PRIORITY, model_threads
from duplex.speech.base import Synthesizer, Voice

if TYPE_CHECKING:
    from piper import PiperVoice

DEFAULT_VOICE = "en_US-ljspeech-medium"
SENTENCE_GAP_S = 0.15
_VOLUME = 0.8  # Piper fills the whole range, which would clip when resampled


class PiperSynthesizer(Synthesizer):
    """`model` is a hub id or a folder that holds `voice`, or an .onnx file. Every call gets that voice."""

    def __init__(self, model: str, *, voice: str | None = None) -> None:
        require("local", "running a Piper voice in this process", "piper")
        self._source = (model, voice)

    async def start(self) -> None:
        piper = await CPU_LANE.run(lambda: _load(*self._source))
        self.language = piper.config.espeak_voice.split("-")[0]

    async def synthesize(self, text: str, voice: Voice) -> AsyncGenerator[Audio, None]:
        model, name = self._source
        with failing_as(ModelError, f"'{model}' failed"):
            audio = await CPU_LANE.run(lambda: _speak(_load(model, name), text, voice.speed), SPEECH_PRIORITY)
        yield audio


def _speak(piper: "PiperVoice", text: str, speed: float) -> Audio:
    from piper import SynthesisConfig

    config = SynthesisConfig(length_scale=piper.config.length_scale / speed, volume=_VOLUME)
    plain = text.replace("[[", "[ [")  # Piper reads [[...]] as phonemes
    chunks = [chunk.audio_float_array for chunk in piper.synthesize(plain, config)]
    if text.endswith((".", "?", "!")):
        chunks.append(np.zeros(int(SENTENCE_GAP_S * piper.config.sample_rate), np.float32))
    return Audio(join(chunks), piper.config.sample_rate)


@functools.cache
def _load(model: str, voice: str | None) -> "PiperVoice":
    import onnxruntime
    from piper import PiperConfig, PiperVoice

    file = _find(model, voice)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = model_threads()
    options.enable_cpu_mem_arena = False  # it would keep the longest clause's memory for good
    options.add_session_config_entry("session.force_spinning_stop", "1")  # leave the cores to the next model
    with failing_as(SetupError, f"cannot load '{file.name}' as a Piper voice"):
        config = PiperConfig.from_dict(json.loads(Path(f"{file}.json").read_text(encoding="utf-8")))
        session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
        piper = PiperVoice(config=config, session=session)
        _speak(piper, "Ready.", 1.0)
    return piper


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
