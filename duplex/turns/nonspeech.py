"""Tells coughs, laughs, breaths and hums from words. Recognizers write them down as either."""

import re

from duplex.conversation import UserSpeech
from duplex.turns.phrases import Phrasebook, Phrases, Words, is_question, words_in
from duplex.turns.prosody import Prosody

_HUM = re.compile(
    r"[hm]{2,}|[ah]{5,}|[aeou]+h+[aeu]*|[uh]+m+|h+u+h+|o{2,}h*|a{2,}h*"
    r"|(?:h[ae])+h?|(?:uh|m+|hm+|huh){2,}|ahem|aham|uhum|ugh"
)
_LONGEST_HUM = 12  # letters
_LAUGH = re.compile("[aehim]+")
_HUMMED_ANSWER = re.compile(r"(?:m+hm+|uhh?uh|u?hum|aham?)+")  # without its spaces and hyphens
_NOT_A_HUM = re.compile(r"\W*(?:(?i:uh-uh|mm-mm)|[A-Z]{2,3})\W*")  # a "no", or letters such as "AA"

_LONGEST_BURST_S = 1.2
_MOST_WORDS_IN_A_FIT = 2  # different ones
_LEAST_EVIDENCE, _LEAST_FOR_A_PROTEST = 0.34, 0.22
_CLEAR, _VERY_CLEAR, SURELY_SPEECH = 0.55, 0.7, 0.85  # the voice detector's mean probability


def hums_in(words: Words) -> set[Words]:
    """They have no fixed spelling."""
    return {(word,) for word in words if (_HUM if len(word) <= _LONGEST_HUM else _LAUGH).fullmatch(word)}


def is_nonspeech(
    speech: UserSpeech,
    seconds: float,
    clarity: float,
    confidence: float | None,
    was_asked: bool,
    phrases: Phrasebook,
) -> bool:
    """`clarity` is the voice detector's belief in `seconds` of voice, and `confidence` the recognizer's."""
    text, known = speech.transcript or "", phrases.everywhere
    if not (words := words_in(text)):
        return True
    if Phrases(hums_in(words)).make_up(words):
        is_an_answer = was_asked and _HUMMED_ANSWER.fullmatch("".join(words))
        if not (is_an_answer or _NOT_A_HUM.fullmatch(text) or (is_question(text) and words in known.repairs)):
            return True
    if clarity >= SURELY_SPEECH or (seconds > _LONGEST_BURST_S and len(set(words)) > _MOST_WORDS_IN_A_FIT):
        return False
    # These are too dear to miss, and little may be left of one under an echo.
    is_a_protest = known.stops.make_up(words) or known.objections.make_up(words)
    if confidence is not None:
        return clarity * confidence < (_LEAST_FOR_A_PROTEST if is_a_protest else _LEAST_EVIDENCE)
    if is_a_protest:
        return False
    return clarity < _CLEAR or bool(
        clarity < _VERY_CLEAR and speech.audio and not Prosody(speech.audio).has_pitch
    )
