"""The ways to read a string of digits or letters."""

import re

from unicode_rbnf import FormatPurpose, RbnfEngine

NUMBER = r"(?:(?:[1-9]\d{0,2}(?:,\d{3}){1,4}|\d{1,15})(?:\.\d{1,20})?|\.\d{1,20})"

_ENGINE = RbnfEngine.for_language("en")
_DIGITS = "zero one two three four five six seven eight nine".split()


def cardinal(written: str) -> str:
    """`written` matches NUMBER."""
    whole, point, decimals = written.replace(",", "").partition(".")
    words = _ENGINE.format_number(int(whole)).text if whole else ""
    return f"{words} point {digits(decimals)}".strip() if point else words


def ordinal(number: int) -> str:
    return _ENGINE.format_number(number, FormatPurpose.ORDINAL).text


def year(written: str) -> str:
    return _ENGINE.format_number(int(written), FormatPurpose.YEAR).text


def digits(written: str) -> str:
    return " ".join(_DIGITS[int(digit)] for digit in re.findall("[0-9]", written))


def in_pairs(written: str) -> str:
    """As the number of a house, a room or a flight is said: 1205 is "twelve oh five"."""
    head, tail = written[:-2], written[-2:]
    if len(written) > 4 or written.startswith("0"):
        return digits(written)
    if not head or written.endswith("000"):
        return cardinal(written)
    return f"{cardinal(head)} {'hundred' if tail == '00' else two_digits(tail)}"


def two_digits(written: str) -> str:
    return f"oh {digits(written[1])}" if written.startswith("0") else cardinal(written)


def letters(written: str) -> str:
    """Voices take a lone A for the article, unless a pause follows it."""
    return " ".join("A," if letter == "A" else letter for letter in written.upper())


def spelled(code: str) -> str:
    """One character at a time, with a pause after each few."""
    groups = []
    for run in re.findall("[0-9]+|[A-Za-z]+", code):
        size = 4 if len(run) % 4 == 0 or len(run) % 3 == 1 else 3
        pieces = [run] if len(run) <= 5 else [run[at : at + size] for at in range(0, len(run), size)]
        if len(pieces) > 1 and len(pieces[-1]) == 1:
            pieces[-2:] = [pieces[-2] + pieces[-1]]
        groups += [digits(piece) if piece.isdigit() else letters(piece) for piece in pieces]
    return ", ".join(groups).replace(",,", ",")
