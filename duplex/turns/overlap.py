"""Judges a sound over a reply: whether it only shows that the user is listening, or asks for silence."""

import difflib
import re

from duplex.conversation import UserSpeech
from duplex.turns.phrases import Language, Phrasebook, Phrases, Words, words_in
from duplex.turns.prosody import Prosody
from duplex.turns.rules import SHORTEST_SPEECH_S

_HUM = re.compile(
    r"[hm]{2,}|[aeou]+h+[aeu]*|[uh]+m+|m+|h+u+h+|o{2,}h*|a{2,}h*|(?:h[ae])+h?|(?:uh|m+|hm+|huh){2,}"
)
_LONGEST_HUM = 12  # letters
_LONGEST_WORDLESS_ASIDE_S = 0.6
_LONGEST_GARBLED_ASIDE_S = 1.2
_MOST_ASIDE_WORDS = 16
_MOST_GARBLED_WORDS = 3
_SOUNDS_ALIKE = 0.75
_RECENT_CHARACTERS = 80


def has_words(transcript: str) -> bool:
    return any(character.isalnum() for character in transcript)


def is_aside(speech: UserSpeech, seconds: float, last_heard: str, phrases: Phrasebook) -> bool:
    """`seconds` is how long the voice lasted, and `last_heard` the reply so far."""
    if speech.transcript is None:
        return seconds < _LONGEST_WORDLESS_ASIDE_S or _is_wordless(speech, seconds)
    known, words = phrases.everywhere, words_in(speech.transcript)
    if len(words) > _MOST_ASIDE_WORDS:
        return False
    if Phrases(known.acknowledgments | _hums_in(words)).make_up(words):
        return True
    if known.stops.occur_in(words) or known.objections.occur_in(words):
        return False
    # Recognizers write a hum or a cough as any words at all.
    if seconds < SHORTEST_SPEECH_S or _is_wordless(speech, seconds):
        return True
    if known.question_words.occur_in(words) or speech.transcript.endswith(("?", "？")):
        return False
    # The user reads the agent's words back, or they leaked into the microphone.
    if Phrases([words]).occur_in(words_in(last_heard[-_RECENT_CHARACTERS:])):
        return True
    return seconds < _LONGEST_GARBLED_ASIDE_S and _is_garbled_acknowledgment(
        words, phrases.language_of(words)
    )


def asks_for_silence(transcript: str, phrases: Phrasebook) -> bool:
    """A bare "stop" or "okay, hold on", which needs no answer."""
    known, words = phrases.everywhere, words_in(transcript)
    if len(words) > _MOST_ASIDE_WORDS or not known.stops.occur_in(words):
        return False
    around = known.fillers | known.acknowledgments | known.objections | _hums_in(words)
    return Phrases(known.stops | around).make_up(words)


def _hums_in(words: Words) -> set[Words]:
    """They have no fixed spelling."""
    return {(word,) for word in words if len(word) <= _LONGEST_HUM and _HUM.fullmatch(word)}


def _is_wordless(speech: UserSpeech, seconds: float) -> bool:
    if speech.audio is None or seconds >= _LONGEST_GARBLED_ASIDE_S:
        return False
    voice = Prosody(speech.audio)
    return voice.is_hum or not voice.has_pitch


def _is_garbled_acknowledgment(words: Words, language: Language) -> bool:
    def likeness(phrases: Phrases) -> float:
        spellings = ["".join(phrase) for phrase in phrases]
        closest = difflib.get_close_matches(spelled, spellings, n=1, cutoff=_SOUNDS_ALIKE)
        return difflib.SequenceMatcher(None, closest[0], spelled).ratio() if closest else 0.0

    spelled = "".join(words)
    return len(words) <= _MOST_GARBLED_WORDS and likeness(language.acknowledgments) > likeness(language.stops)
