"""A recognizer can fall into a loop, and write a word dozens of times."""

import re

_RUN = re.compile(
    r"(?<!\w)(\w.{0,40}?)(?:[\s,.!?…，。、-]+\1(?!\w)){4,}|([^\W\d_]{1,12}?)\2{9,}|(\d)\3{24,}", re.IGNORECASE
)
_FASTEST_WORDS_A_SECOND = 5
_LONGEST_REAL_RUN = 16  # of one digit, in a card's number


def without_loops(text: str, seconds: float) -> str:
    """Cuts to one any run of the same words that is too long to be meant, or to fit in `seconds`."""

    def once(run: re.Match[str]) -> str:
        unit = run[1] or run[2] or run[3]
        count = run[0].lower().count(unit.lower())
        could_be_said = count * len(unit.split()) <= seconds * _FASTEST_WORDS_A_SECOND
        return run[0] if could_be_said and count <= _LONGEST_REAL_RUN else unit

    return _RUN.sub(once, text).strip()
