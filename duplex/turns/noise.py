"""Tells a room's steady noise from anything else, far more cheaply than a voice detector can."""

import math

import numpy as np

from duplex.media.audio import Samples

_OVER_NOISE = 2.0
_RISE = 1.02  # for each piece: 3 to 4 dB a second
_DIGITAL_SILENCE = 1e-9


class NoiseFloor:
    def __init__(self) -> None:
        self._power = math.inf

    def covers(self, piece: Samples, may_rise: bool) -> bool:
        """Takes each piece in turn. The floor drops at once, and rises slowly if nobody is speaking."""
        power = max(float(np.dot(piece, piece)) / len(piece), _DIGITAL_SILENCE)
        is_covered = power < self._power * _OVER_NOISE
        self._power = min(power, self._power * (_RISE if may_rise else 1))
        return is_covered
