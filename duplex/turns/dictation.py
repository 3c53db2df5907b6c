"""Numbers and spellings. They are said in groups, and each group can sound like the last."""

import re

from duplex.turns.phrases import Language, Words, words_in

_LONGEST_CODE = 40
_FEWEST_UNASKED = 3
_QUANTITY = re.compile(
    r"[$€£]\s?[\d,.]+\W*$|\d[:.]\d\d\W*$|\b\d{1,3}(?:,\d{3})+\W*$|\d\s?[%€]\W*$|[ap]\.m\W*$"
)
_YEAR = re.compile(r"(?:19|20)\d\d")
_CODE = re.compile(r"[a-z]|[a-z\d]*\d[a-z]?")


def is_dictating(text: str, asked: str, language: Language) -> bool:
    """Whether `text` stops in a row of digits or letters that may go on. `asked` is what the agent said."""
    words = words_in(text)
    if _QUANTITY.search(text.lower()) or not (symbols := _last_symbols(words, language)):
        return False
    if language.dictated.occur_in(words_in(asked) + words):
        before = words[-2:-1]  # "It's five" may be a start, and "the blue one" is not
        return symbols > 1 or not before or before in language.never_last or before in language.needs_more
    is_a_value = language.numbers.occur_in(words[-2:]) or _YEAR.fullmatch(words[-1])
    return not is_a_value and (symbols >= _FEWEST_UNASKED or symbols == len(words) > 1)


def _last_symbols(words: Words, language: Language) -> int:
    """How many digits and letters the words end in. A "twenty" is counted as one, for a "five" may follow."""
    count = 0
    for word in reversed(words):
        if (word,) in language.digits or (word,) in language.numbers:
            count += 1
        elif len(word) <= _LONGEST_CODE and _CODE.fullmatch(word):
            count += len(word)
        elif (word,) not in language.fillers or not count:
            break
    return count
