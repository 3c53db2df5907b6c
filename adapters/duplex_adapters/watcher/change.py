"""Measures how much of a picture has changed, apart from its exposure."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from duplex import Frame

Sketch = NDArray[np.float32]

_COLUMNS, _ROWS = 48, 36
# A cell has changed if a color is off by this share of the picture's brightness, or by the noise's worst.
_CONTRAST = 0.12
_NOISE = 8.0
_MOST_GAIN = 2.5  # more is a lamp, or a covered lens
_MOST_TINT = 1.15  # of white balance; more is a change of color
_FIT_STRIDE = 7
_FIT_ROUNDS = 3


def sketch_of(frame: Frame) -> Sketch:
    """The average color of each cell of a grid."""
    return np.asarray(frame.image.resize((_COLUMNS, _ROWS), Image.Resampling.BOX), np.float32).reshape(-1, 3)


def changed_share(one: Sketch, other: Sketch) -> float:
    """From 0 to 1. An exposure shift is one line or power curve for all values: the rest has changed."""
    dark, bright = sorted((one, other), key=np.mean)
    level = float(bright.mean())
    if level > _MOST_GAIN * dark.mean() + _NOISE:
        return 1.0
    tolerance = max(_NOISE, _CONTRAST * level)
    x, y = dark.ravel()[::_FIT_STRIDE] + 1, bright.ravel()[::_FIT_STRIDE] + 1
    line = _fit(x, y, np.ones_like(y), 2 * tolerance)
    curve = _fit(np.log(x), np.log(y), y, 2 * tolerance)
    expectations = (dark, np.polyval(line, dark + 1) - 1, np.exp(np.polyval(curve, np.log(dark + 1))) - 1)
    return min(_share_off(np.clip(each, 0, 255), bright, tolerance) for each in expectations)


def _fit(x: Sketch, y: Sketch, weights: Sketch, tolerance: float) -> tuple[float, float]:
    """The slope and offset of a line through the values that agree with it, clipped ones aside."""
    slope, offset = 1.0, float(np.median(y - x))
    unclipped = y < y.max()
    for _ in range(_FIT_ROUNDS):
        agrees = unclipped & (np.abs(slope * x + offset - y) * weights < tolerance)
        if agrees.sum() < 2 or x[agrees].std() * weights.mean() < _NOISE:  # too even to show a slope
            break
        slope = float(np.clip(np.polyfit(x[agrees], y[agrees], 1, w=weights[agrees])[0], 0.5, _MOST_GAIN))
        offset = float(np.median((y - slope * x)[agrees]))
    return slope, offset


def _share_off(expected: NDArray[Any], seen: Sketch, tolerance: float) -> float:
    balance = np.clip(np.median((seen + 1) / (expected + 1), axis=0), 1 / _MOST_TINT, _MOST_TINT)
    return float((np.abs(expected * balance - seen).max(axis=1) > tolerance).mean())
