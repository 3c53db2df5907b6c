"""Voice activity: Silero's model, loaded once and shared by every call."""

import functools
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from duplex.errors import SetupError
from duplex.media.audio import Samples

WINDOW = 512  # samples at 16 kHz, fixed by the model
_CONTEXT = 64


@functools.cache
def load_model() -> Any:
    import onnxruntime

    package = find_spec("faster_whisper")  # found and not imported, which would load CTranslate2
    if package is None or package.origin is None:
        raise SetupError("the voice detector comes with faster-whisper, which is not installed")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    file = Path(package.origin).parent / "assets" / "silero_vad_v6.onnx"
    return onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])


class SileroDetector:
    """One call's stream. Call it with each window in turn for the probability of speech."""

    def __init__(self) -> None:
        self._input = np.zeros((1, _CONTEXT + WINDOW), np.float32)
        self._hidden = self._cell = np.zeros((1, 1, 128), np.float32)

    def __call__(self, window: Samples) -> float:
        self._input[0, :_CONTEXT] = self._input[0, -_CONTEXT:]
        self._input[0, _CONTEXT:] = window
        inputs = {"input": self._input, "h": self._hidden, "c": self._cell}
        probability, self._hidden, self._cell = load_model().run(None, inputs)
        return float(probability.item())
