"""Quick models that work beside a vision model: a detector and an embedder."""

from duplex.vision.base import Box, Detection, Detector, Embedder, Vector
from duplex.vision.detector import DEFAULT_DETECTOR, TorchDetector
from duplex.vision.embedder import DEFAULT_EMBEDDER, TorchEmbedder

__all__ = [
    "DEFAULT_DETECTOR",
    "DEFAULT_EMBEDDER",
    "Box",
    "Detection",
    "Detector",
    "Embedder",
    "TorchDetector",
    "TorchEmbedder",
    "Vector",
]
