"""Tells a person's posture with the embedder, which beats a small vision model at that."""

import re
import weakref
from typing import Literal

import numpy as np

from duplex import Frame
from duplex.vision import Box, Embedder, Vector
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
_ACTIONS: dict[str, tuple[Posture, ...]] = {
    r"(?:stand(?:s|ing)?|stood)(?: up)?|get(?:s|ting) up|on (?:\w+ )?feet|upright": ("upright",),
    r"(?:sit(?:s|ting)?|sat|seated)(?: down)?": ("sitting",),
    r"(?:l(?:ies|ying)(?: down)? )?on (?:the )?(?:floor|ground)": ("on the floor",),
    r"l(?:ies|ying)(?: down)?": ("on the floor", "lying"),
}
_AUXILIARY = r"(?:(?:is|are|starts|has been) )?"
_ONTO = r"(?: down| over)?(?: (?:on|to) (?:the )?(?:floor|ground))?"
FALLS = re.compile(rf"{_AUXILIARY}(?:fall(?:s|ing)?|fell|has fallen|collaps\w+){_ONTO}")
_MARGIN = 0.3

_vectors: weakref.WeakKeyDictionary[Embedder, Vector] = weakref.WeakKeyDictionary()


def postures_in(action: str) -> tuple[Posture, ...]:
    """Those that the action is, if it is nothing more."""
    return next(
        (each for words, each in _ACTIONS.items() if re.fullmatch(f"{_AUXILIARY}(?:{words})", action)), ()
    )


async def posture_of(embedder: Embedder, frame: Frame, box: Box) -> Posture:
    if embedder not in _vectors:
        _vectors[embedder] = np.stack(
            [await embedder.embed(f"a photo of a person {each}.") for each in _LOOKS]
        )
    likeness = _vectors[embedder] @ await embedder.embed(await crop(frame, box, _MARGIN))
    return list(_LOOKS.values())[int(likeness.argmax())]
