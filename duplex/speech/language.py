"""Tells a text's language from its words."""

import functools
import re
from typing import Any

from duplex.speech.base import primary_language

# Those that voices are made for. With fewer to choose from, a few words are more often enough.
_LANGUAGES = frozenset(
    """ar bg bn ca cs cy da de el en es et fa fi fr he hi hr hu id is it ja ka kk ko lt lv ml ne nl no
    pl pt ro ru sk sl sr sv sw ta te th tr uk ur vi zh""".split()
)

_MOST_CHARACTERS = 300
_NOT_PROSE = re.compile(r"[\d@/_]|\w\.\w")
_NOT_LATIN = re.compile(r"[\u0370-\u1dff\u3040-\ud7ff]")
_LIKELY, _SURE = 0.2, 0.6
_ODDS_AGAINST_ENGLISH, _ODDS_AGAINST_EXPECTED = 5, 30
# English borrows freely, so "Rio de Janeiro" must not be enough to leave it.
_WORDS_TO_GUESS, _WORDS_TO_LEAVE = 3, 5


def language_of(text: str, expected: str | None) -> str | None:
    """The ISO 639-1 code for the end of `text`. It is `expected`, unless the words leave no doubt.

    With nothing expected, it is the likely one, or None if the words tell too little.
    """
    words = text[-_MOST_CHARACTERS:].split()
    prose = " ".join(word for word in words if not _NOT_PROSE.search(word))
    chances: dict[str, float] = dict(load_identifier().rank(prose))
    best = max(chances, key=chances.__getitem__)
    expected = primary_language(expected) if expected else None
    is_enough = len(words) >= (_WORDS_TO_LEAVE if expected else _WORDS_TO_GUESS)
    if best == "en":
        needed = max(_SURE, _ODDS_AGAINST_EXPECTED * chances.get(expected, 0)) if expected else _LIKELY
    elif not is_enough and 2 * len(_NOT_LATIN.findall(prose)) <= len(prose):
        return expected
    elif not expected:
        needed = max(_LIKELY, _ODDS_AGAINST_ENGLISH * chances["en"])
    else:  # one that is not listed would be mistaken for its nearest relative, and so is kept
        needed = max(_SURE, _ODDS_AGAINST_EXPECTED * chances.get(expected, 1))
    return best if chances[best] >= needed else expected


def rules_for(text: str, language: str | None, own: str) -> str:
    """The language by whose rules a voice reads a clause. It leaves its `own` only if the words agree."""
    wanted = primary_language(language or own)
    return wanted if wanted != own and language_of(text, None) == wanted else own


@functools.cache
def load_identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    identifier = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    identifier.set_languages(_LANGUAGES)
    return identifier
