"""Estimates when each word of a clause is spoken, as most voices give no word times."""

import itertools
import re
from collections.abc import Sequence

from duplex.speech.rewrites import Rewrite

_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"  # Thai, Lao, kana and Han count by the character
_UNIT = re.compile(rf"\s*(?:(?P<character>[{_UNSPACED}])[^\w\s]*|[^\s{_UNSPACED}]+)")
_SECONDS_PER_WEIGHT = 0.06
_DIGIT_WEIGHT = 5  # about a word, where a letter or a space is 1
_CHARACTER_WEIGHT = 4


def word_marks(text: str, seconds: float | None, rewrites: Sequence[Rewrite] = ()) -> list[tuple[float, int]]:
    """For each word, the moment of its middle and the index of its end in `text`.

    `seconds` is the length of the sound, or None to assume an ordinary pace.
    A part that `rewrites` names lasts as long as its spoken form.
    """
    units = list(_UNIT.finditer(text))
    lengths = [float(_DIGIT_WEIGHT if character.isdigit() else 1) for character in text]
    for start, end, spoken in rewrites:
        lengths[start:end] = [len(spoken) / (end - start)] * (end - start)
    weights = [_weight(unit, lengths) for unit in units]
    pace = _SECONDS_PER_WEIGHT if seconds is None else seconds / max(1, sum(weights))
    return [
        ((end - weight / 2) * pace, unit.end())
        for unit, weight, end in zip(units, weights, itertools.accumulate(weights), strict=True)
    ]


def _weight(unit: re.Match[str], lengths: Sequence[float]) -> float:
    if unit["character"]:
        return _CHARACTER_WEIGHT
    return 1 + sum(lengths[unit.end() - len(unit[0].lstrip()) : unit.end()])
