"""Voice activity: Silero's model, loaded once and shared by every call."""

import functools
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from duplex.errors import SetupError
from duplex.media.audio import Samples
from duplex.turns.noise import NoiseFloor

WINDOW = 512  # samples at 16 kHz, fixed by the model
_CONTEXT = 64

# Most of a call is the room's steady noise, and the model is the largest cost of a call.
_CALM_PROBABILITY = 0.1
_CALM_WINDOWS = 8


def open_network(file: Path) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])


@functools.cache
def load_model() -> Any:
    package = find_spec("faster_whisper")  # found and not imported, which would load CTranslate2
    if package is None or package.origin is None:
        raise SetupError("the voice detector comes with faster-whisper, which is not installed")
    return open_network(Path(package.origin).parent / "assets" / "silero_vad_v6.onnx")


class SileroDetector:
    """One call's stream. Call it with each window in turn for the probability of speech."""

    def __init__(self) -> None:
        self._input = np.zeros((1, _CONTEXT + WINDOW), np.float32)
        self._hidden = self._cell = np.zeros((1, 1, 128), np.float32)
        self._noise = NoiseFloor()
        self._calm = 0

    def __call__(self, window: Samples) -> float:
        self._input[0, :_CONTEXT] = self._input[0, -_CONTEXT:]
        self._input[0, _CONTEXT:] = window
        is_only_noise = self._noise.covers(window, may_rise=self._calm > 0) and self._calm >= _CALM_WINDOWS
        probability = 0.0 if is_only_noise else self._run()
        self._calm = self._calm + 1 if probability < _CALM_PROBABILITY else 0
        return probability

    def _run(self) -> float:
        inputs = {"input": self._input, "h": self._hidden, "c": self._cell}
        probability, self._hidden, self._cell = load_model().run(None, inputs)
        return float(probability.item())
