"""A transformers model in this process."""

from duplex.engines.torch.engine import TorchEngine

__all__ = ["TorchEngine"]
