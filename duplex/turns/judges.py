"""Judgments of a transcript. The word lists are English; in other languages only length counts."""

import re

from duplex.conversation import UserSpeech

_ACKNOWLEDGMENT = re.compile(
    r"(?:(?:yeah|yes|yep|yup|ok|okay|right|all right|alright|sure|i see|got it|cool|nice|wow|great|true"
    r"|exactly|indeed|[ou]+h+|a+h+a?|huh|u+m+|h*m+(?:h+m+)?) )+"
)
_LEADS_ON = frozenset(
    "a an the my your our their and or but because if than to for of with from at about into is are was"
    " um uh er".split()
)
_LONGEST_WORDLESS_ASIDE_S = 0.6


def has_words(transcript: str) -> bool:
    return any(character.isalnum() for character in transcript)


def sounds_finished(speech: UserSpeech) -> bool:
    """A period proves nothing: recognizers put one after half a sentence. A question mark does."""
    text = (speech.transcript or "").rstrip()
    words = _words(text)
    if text.endswith(("?", "？")):
        return True
    return not text.endswith((",", "...", "…", "-", "，")) and not (words and words[-1] in _LEADS_ON)


def is_aside(seconds: float, transcript: str | None) -> bool:
    """Whether speech over a reply only shows that the user is listening."""
    if transcript is None:
        return seconds < _LONGEST_WORDLESS_ASIDE_S
    return bool(_ACKNOWLEDGMENT.fullmatch(" ".join(_words(transcript)) + " "))


def _words(transcript: str) -> list[str]:
    return re.findall(r"[\w']+", transcript.lower())
