"""Runs Kokoro on ONNX Runtime."""

import functools
import json
import re
import textwrap
from collections.abc import AsyncGenerator
from typing import Any

import numpy as np

from duplex.errors import ModelError, SetupError
from duplex.media import Audio
from duplex.media.audio import Samples
from duplex.runtime.extras import require
from duplex.runtime.failures import failing_as
from duplex.runtime.hub import fetch
from duplex.runtime.lanes import CPU_LANE, SPEECH_PRIORITY
from duplex.runtime.onnx_session import open_session
from duplex.speech.base import Synthesizer, Voice
from duplex.speech.installed import choose_voice, language_in_name, names_in, only_language
from duplex.speech.kokoro.phonemes import phonemize
from duplex.speech.kokoro.voices import load_voices
from duplex.speech.language import rules_for

KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"

_RATE = 24_000
# In phonemes. Nothing is heard of a phrase, and no caller is recognized, until it is whole.
_USUAL_PHRASE = 60
_LONGEST_PHRASE = 200
_SILENCE = 0.005
_LEAD_IN_S = 0.03
_PAUSES_S = dict.fromkeys(".!?", 0.3) | dict.fromkeys(",;:—", 0.15)
_LEAD_OUT_S = 0.05


class KokoroSynthesizer(Synthesizer):
    """`model` is a hub id, or a folder that is laid out like `KOKORO`.

    `voice` is a name such as af_heart, a .bin file or a folder of them, or several of those with commas.
    Without it, calls may choose any English voice. `variant` is the name of a file in the onnx folder.
    """

    def __init__(self, model: str = KOKORO, *, voice: str | None = None, variant: str | None = None) -> None:
        require("kokoro", "running Kokoro in this process", "misaki", "gruut_lang_en", "pycrfsuite")
        self._model, self._wanted = model, names_in(voice)
        self._variant = (variant or "model").removesuffix(".onnx")
        self._network: _Network | None = None
        self._styles: dict[str, Samples] = {}

    @property
    def uses_cpu(self) -> bool:
        return True

    async def start(self) -> None:
        self._network = await CPU_LANE.run(self._load)

    async def aclose(self) -> None:
        self._network = None

    async def synthesize(self, text: str, voice: Voice) -> AsyncGenerator[Audio, None]:
        import onnxruntime

        if (network := self._network) is None:
            raise ModelError(f"'{self._model}' is not started: use it inside `async with`")
        name, run = choose_voice(self.voices, voice), onnxruntime.RunOptions()
        run.log_severity_level = 4  # or it would log each interruption as an error
        language = rules_for(text, voice.language, self.voices[name] or "en")
        try:
            with failing_as(ModelError, f"'{self._model}' failed"):
                read = functools.partial(phonemize, text, language, name.startswith("b"))
                for phrase in _phrases(await CPU_LANE.run(read, SPEECH_PRIORITY)):
                    speak = functools.partial(network.speak, phrase, self._styles[name], voice.speed, run)
                    yield await CPU_LANE.run(speak, SPEECH_PRIORITY)
        finally:
            run.terminate = True  # frees the lane at once, for the words of whoever interrupted

    def _load(self) -> "_Network":
        self._styles = load_voices(self._model, self._wanted)
        self.voices = {name: language_in_name(name) or "en" for name in self._styles}
        self.language = only_language(self.voices)
        for is_british in {name.startswith("b") for name in self.voices}:
            phonemize("Ready.", "en", is_british)
        with failing_as(SetupError, f"cannot load '{self._model}' as Kokoro"):
            return _Network(self._model, self._variant)


class _Network:
    def __init__(self, model: str, variant: str) -> None:
        weights = f"onnx/{variant}.onnx"
        folder = fetch(model, ("tokenizer.json", weights))
        if not (folder / weights).is_file():
            raise SetupError(f"'{model}' has no {weights}")
        self._ids: dict[str, int] = json.loads((folder / "tokenizer.json").read_bytes())["model"]["vocab"]
        self._session = open_session(folder / weights)

    def speak(self, phonemes: str, styles: Samples, speed: float, run: Any) -> Audio:
        ids = [self._ids[symbol] for symbol in phonemes if symbol in self._ids]
        inputs = {
            "input_ids": np.array([[0, *ids, 0]], np.int64),
            "style": styles[min(len(ids), len(styles) - 1)],
            "speed": np.array([speed], np.float32),
        }
        samples = self._session.run(None, inputs, run)[0].ravel()
        # The model pads its speech with silence, which would be heard as delay.
        loud = np.flatnonzero(np.abs(samples) > _SILENCE)
        if not loud.size:
            return Audio(samples[:0], _RATE)
        start = max(0, loud[0] - round(_LEAD_IN_S * _RATE))
        end = loud[-1] + round(_PAUSES_S.get(phonemes[-1], _LEAD_OUT_S) * _RATE)
        return Audio(samples[start:end], _RATE)


def _phrases(phonemes: str) -> list[str]:
    phrases: list[str] = []
    for part in re.split(r"(?<=[,;:.!?—]) ", phonemes):
        if phrases and len(phrases[-1]) + len(part) < _USUAL_PHRASE:
            phrases[-1] += f" {part}"
        else:
            phrases += textwrap.wrap(part, _LONGEST_PHRASE)
    return [phrase for phrase in phrases if re.search(r"\w", phrase)]
