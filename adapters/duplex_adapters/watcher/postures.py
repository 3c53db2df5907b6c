"""Tells a person's posture with the embedder, which beats a small vision model at that."""

import weakref
from collections.abc import Collection
from typing import Literal

import numpy as np

from duplex import Frame
from duplex.vision import Box, Embedder, Vector
from duplex_adapters.watcher.actions import Kind
from duplex_adapters.watcher.senses import crop

Posture = Literal["upright", "sitting", "bending", "on the floor", "lying"]

_LOOKS: dict[str, Posture] = {
    "standing": "upright",
    "walking": "upright",
    "sitting": "sitting",
    "bending over": "bending",
    "lying on the floor": "on the floor",
    "lying on a bed": "lying",
    "lying on a sofa": "lying",
}
LYING: tuple[Posture, ...] = ("on the floor", "lying")
POSTURES: dict[Kind, tuple[Posture, ...]] = {
    Kind.STANDS: ("upright",),
    Kind.SITS: ("sitting",),
    Kind.FALLS: ("on the floor",),
    Kind.ON_FLOOR: ("on the floor",),
    Kind.LIES: LYING,
    Kind.BENDS: ("bending",),
}
FLAT = 1.4
_LEAST_WIDTH = {"lying": FLAT, "on the floor": 0.7}  # to the height
_MARGIN = 0.3

_vectors: weakref.WeakKeyDictionary[Embedder, Vector] = weakref.WeakKeyDictionary()


def shape_of(frame: Frame, box: Box) -> float:
    """Its width to its height."""
    return box.width * frame.size[0] / max(box.height * frame.size[1], 1)


async def posture_of(embedder: Embedder, frame: Frame, box: Box) -> Posture:
    """Anyone in a bedroom looks like "on a bed" to the embedder, so lying also takes a wide box."""
    possible = [each for each in _LOOKS.values() if shape_of(frame, box) >= _LEAST_WIDTH.get(each, 0)]
    return await _likeliest(embedder, await crop(frame, box, _MARGIN), possible)


async def where_lying(embedder: Embedder, frame: Frame) -> Posture:
    return await _likeliest(embedder, frame, LYING)


async def _likeliest(embedder: Embedder, picture: Frame, among: Collection[str]) -> Posture:
    if embedder not in _vectors:
        _vectors[embedder] = np.stack(
            [await embedder.embed(f"a photo of a person {each}.") for each in _LOOKS]
        )
    likeness = zip(_vectors[embedder] @ await embedder.embed(picture), _LOOKS.values(), strict=True)
    return max((each for each in likeness if each[1] in among), key=lambda each: each[0])[1]
