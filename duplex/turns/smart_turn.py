"""Pipecat's smart-turn v3 as the judge of a turn's end. It hears the sound, and ignores the transcript."""

import functools
from pathlib import Path
from typing import Any

import numpy as np

from duplex.conversation import UserSpeech
from duplex.errors import SetupError, describe
from duplex.media import SPEECH_RATE, Audio
from duplex.runtime.hub import fetch
from duplex.runtime.lanes import CPU_LANE, SPEECH_PRIORITY
from duplex.runtime.resource import Resource
from duplex.turns.vad import open_network

_DEFAULT_MODEL = "pipecat-ai/smart-turn-v3"

_WINDOW = 8 * SPEECH_RATE


class SmartTurn(Resource):
    """For `TurnDetection.is_finished`. `model` is a hub id, a folder or an .onnx file."""

    def __init__(self, model: str = _DEFAULT_MODEL) -> None:
        self._name = model

    async def start(self) -> None:
        await self(UserSpeech(Audio(np.zeros(_WINDOW, np.float32), SPEECH_RATE)))

    async def __call__(self, speech: UserSpeech) -> float:
        audio = speech.audio
        return await CPU_LANE.run(lambda: self._probability(audio), SPEECH_PRIORITY) if audio else 1.0

    def _probability(self, audio: Audio) -> float:
        samples = audio.resampled(SPEECH_RATE).samples[-_WINDOW:]
        samples = np.pad(samples, (_WINDOW - len(samples), 0))
        network, features = self._loaded
        spectrogram = features((samples - samples.mean()) / np.sqrt(samples.var() + 1e-7), padding=0)
        return float(network.run(None, {"input_features": spectrogram[None]})[0].item())

    @functools.cached_property
    def _loaded(self) -> tuple[Any, Any]:
        from faster_whisper.feature_extractor import FeatureExtractor

        file = Path(self._name).expanduser()
        if file.suffix != ".onnx":
            file = max(fetch(self._name, ["*cpu.onnx"]).glob("*cpu.onnx"), default=file / "*cpu.onnx")
        try:
            return open_network(file), FeatureExtractor()
        except Exception as error:
            raise SetupError(f"cannot load '{file}' as a smart-turn model: {describe(error)}") from error
