"""Tells a person's posture with the embedder, which beats a small vision model at that."""

import weakref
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
POSTURES: dict[Kind, tuple[Posture, ...]] = {
    Kind.STANDS: ("upright",),
    Kind.SITS: ("sitting",),
    Kind.FALLS: ("on the floor",),
    Kind.ON_FLOOR: ("on the floor",),
    Kind.LIES: ("on the floor", "lying"),
}
_MARGIN = 0.3

_vectors: weakref.WeakKeyDictionary[Embedder, Vector] = weakref.WeakKeyDictionary()


async def posture_of(embedder: Embedder, frame: Frame, box: Box) -> Posture:
    if embedder not in _vectors:
        _vectors[embedder] = np.stack(
            [await embedder.embed(f"a photo of a person {each}.") for each in _LOOKS]
        )
    likeness = _vectors[embedder] @ await embedder.embed(await crop(frame, box, _MARGIN))
    return list(_LOOKS.values())[int(likeness.argmax())]
