"""Tells other people's talk from the user's, where it never stops: it was there first, and is much softer."""

from collections import deque

_STEADY_WINDOWS = 64  # two seconds
_STEADY_SHARE = 0.8
_ONSET_WINDOWS = 32
_LOUD_WINDOWS = 6
_LOUDER = 10.0
_HEADROOM = 2.0


class Crowd:
    def __init__(self) -> None:
        self._powers: deque[float] = deque(maxlen=_STEADY_WINDOWS + _ONSET_WINDOWS)
        self.ceiling = 0.0  # the power under which talk is the crowd's; 0 while there is none

    def note(self, power: float) -> None:
        """Takes each window's power in turn, or 0 where nobody talks."""
        self._powers.append(power)
        if not (power or self.ceiling) or len(self._powers) < _STEADY_WINDOWS + _LOUD_WINDOWS:
            return
        powers = list(self._powers)
        before, since = powers[:_STEADY_WINDOWS], powers[_STEADY_WINDOWS:]
        if self.ceiling:
            self.ceiling *= _is_steady(powers)
        elif _is_steady(before) and sorted(since)[-_LOUD_WINDOWS] > _LOUDER * max(before):
            self.ceiling = _HEADROOM * max(before)


def _is_steady(powers: list[float]) -> bool:
    return powers.count(0) < (1 - _STEADY_SHARE) * len(powers)
