"""What a detector and an embedder must do."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from duplex.media import Frame
from duplex.runtime.resource import Resource

Vector = NDArray[np.float32]


class Box(NamedTuple):
    """In shares of the picture's width and height, from its top left."""

    left: float
    top: float
    right: float
    bottom: float

    @property
    def x(self) -> float:
        return (self.left + self.right) / 2

    @property
    def y(self) -> float:
        return (self.top + self.bottom) / 2

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.bottom - self.top

    @property
    def area(self) -> float:
        return max(self.width * self.height, 1e-6)

    def overlap(self, other: "Box") -> float:
        """The area that they share."""
        width = min(self.right, other.right) - max(self.left, other.left)
        return max(0.0, width) * max(0.0, min(self.bottom, other.bottom) - max(self.top, other.top))


@dataclass(frozen=True)
class Detection:
    label: str
    score: float
    box: Box


class Detector(Resource, ABC):
    labels: Collection[str] = ()  # in English, once it has started

    @abstractmethod
    async def detect(self, frame: Frame) -> list[Detection]:
        """Raises ModelError."""


class Embedder(Resource, ABC):
    """Gives a picture and the words that describe it vectors with a large dot product."""

    @abstractmethod
    async def embed(self, subject: Frame | str) -> Vector:
        """Raises ModelError."""
