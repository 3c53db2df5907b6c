"""Text normalization for English: from what is written to what a person would say."""

from duplex.speech.english import addresses, calendar, codes, quantities, symbols
from duplex.speech.rewrites import Rewrite

_CONTEXT = 80
# Where two rules match the same characters, the earlier one has them.
_RULES = (
    *addresses.INTERNET,
    *quantities.MONEY,
    *calendar.DATES,
    *calendar.TIMES,
    *codes.TELEPHONES,
    *addresses.POSTAL,
    *codes.ANNOUNCED,
    *quantities.MEASURES,
    *calendar.YEARS,
    *quantities.NOTATIONS,
    *codes.MIXED,
    *quantities.NUMBERS,
    *symbols.SYMBOLS,
)


def normalize(text: str, before: str = "") -> list[Rewrite]:
    """The parts of `text` that are not said as they are written, in order.

    `before` is what led up to it, such as the "Your PIN is" that makes 1984 four digits and not a year.
    """
    whole = before[-_CONTEXT:] + text
    offset, taken, rewrites = len(whole) - len(text), bytearray(len(whole)), []
    for rule in _RULES:
        for match in rule.pattern.finditer(whole, offset):
            start, end = match.span()
            if not any(taken[start:end]) and (spoken := rule.say(match)) is not None:
                taken[start:end] = b"\1" * (end - start)
                rewrites.append(Rewrite(start - offset, end - offset, spoken))
    return sorted(rewrites)
