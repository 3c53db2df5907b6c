"""Tells other people's talk from the user's, where it never stops: it was there first, and is much softer."""

from collections import deque

_STEADY_WINDOWS = 64  # two seconds
_STEADY_SHARE = 0.8
_ONSET_WINDOWS = 32
_LOUD_WINDOWS = 6
_LOUDER = 16.0  # 12 dB
_HEADROOM = 2.0
# One speaker, who may well raise their voice for a phrase, has to draw breath within ten seconds.
_BREATH_WINDOWS, _BREATHLESS_WINDOWS = 8, 312


class Crowd:
    def __init__(self) -> None:
        self._powers: deque[float] = deque(maxlen=_STEADY_WINDOWS + _ONSET_WINDOWS)
        self._quiet, self._unbroken = 0, _BREATHLESS_WINDOWS  # talk at a call's start may be as old as that
        self.ceiling = 0.0  # the power under which talk is the crowd's; 0 while there is none

    def note(self, power: float) -> None:
        """Takes each window's power in turn, or 0 where nobody talks."""
        self._powers.append(power)
        self._quiet = 0 if power else self._quiet + 1
        self._unbroken = 0 if self._quiet >= _BREATH_WINDOWS else self._unbroken + 1
        if not (power or self.ceiling) or len(self._powers) < _STEADY_WINDOWS + _LOUD_WINDOWS:
            return
        powers = list(self._powers)
        before, since = powers[:_STEADY_WINDOWS], powers[_STEADY_WINDOWS:]
        if self.ceiling:
            self.ceiling *= _is_steady(powers)
        elif self._unbroken >= _BREATHLESS_WINDOWS and _is_steady(before):
            self.ceiling = _HEADROOM * max(before) * (sorted(since)[-_LOUD_WINDOWS] > _LOUDER * max(before))


def _is_steady(powers: list[float]) -> bool:
    return powers.count(0) < (1 - _STEADY_SHARE) * len(powers)
