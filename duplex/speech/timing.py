"""Estimates when each word of a clause is spoken, as most voices give no word times."""

import itertools
import re

_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"  # Thai, Lao, kana and Han count by the character
_UNIT = re.compile(rf"\s*(?:(?P<character>[{_UNSPACED}])[^\w\s]*|[^\s{_UNSPACED}]+)")
_SECONDS_PER_WEIGHT = 0.06


def word_marks(text: str, seconds: float | None) -> list[tuple[float, int]]:
    """For each word, the moment of its middle and the index of its end in `text`.

    `seconds` is the length of the sound, or None to assume an ordinary pace.
    """
    units = list(_UNIT.finditer(text))
    weights = [_weight(unit) for unit in units]
    pace = _SECONDS_PER_WEIGHT if seconds is None else seconds / max(1, sum(weights))
    return [
        ((end - weight / 2) * pace, unit.end())
        for unit, weight, end in zip(units, weights, itertools.accumulate(weights), strict=True)
    ]


def _weight(unit: re.Match[str]) -> int:
    """A word lasts about as long as its letters and a space; a digit is about a word."""
    if unit["character"]:
        return 4
    word = unit[0].strip()
    return 1 + len(word) + 4 * sum(character.isdigit() for character in word)
