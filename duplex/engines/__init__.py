"""Generate functions: a Request in, Deltas out. A model's runtime is imported when its engine starts."""

from duplex.engines.function import as_engine
from duplex.engines.http import HttpEngine
from duplex.engines.torch.engine import TorchEngine
from duplex.engines.vllm import VllmEngine

__all__ = ["HttpEngine", "TorchEngine", "VllmEngine", "as_engine"]
