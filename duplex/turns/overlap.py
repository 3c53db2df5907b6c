"""Judges a sound over a reply: whether it only shows that the user is listening, or asks for silence."""

import difflib
import re

from duplex.conversation import UserSpeech
from duplex.turns.nonspeech import hums_in
from duplex.turns.phrases import Language, Phrasebook, Phrases, Words, clauses_in, is_question, words_in
from duplex.turns.prosody import Prosody
from duplex.turns.rules import SHORTEST_SPEECH_S

_LONGEST_STRAY = 4  # letters
_LONGEST_WORDLESS_ASIDE_S = 0.6
_LONGEST_GARBLED_ASIDE_S = 1.2
_MOST_ASIDE_WORDS = 16
_MOST_GARBLED_WORDS = 3
_FEWEST_GARBLED_LETTERS = 7
_SOUNDS_ALIKE = 0.75
_RECENT_CHARACTERS = 80


def is_aside(speech: UserSpeech, seconds: float, last_heard: str, phrases: Phrasebook) -> bool:
    """`seconds` is how long the voice lasted, and `last_heard` the reply so far."""
    if speech.transcript is None:
        return seconds < _LONGEST_WORDLESS_ASIDE_S or _is_wordless(speech, seconds)
    known, words = phrases.everywhere, words_in(speech.transcript)
    if not 0 < len(words) <= _MOST_ASIDE_WORDS:
        return not words
    asks = is_question(speech.transcript)
    if words in known.objections or (asks and words in known.repairs and not _is_wordless(speech, seconds)):
        return False
    nods = Phrases(known.acknowledgments | hums_in(words))
    if nods.end(words) and Phrases(nods | known.fillers).make_up(words):
        return True
    if known.stops.occur_in(words) or known.objections.occur_in(words):
        return False
    if len(words) == 1 and words in known.fillers and words not in known.endings and not asks:
        return True
    # Recognizers write a hum or a cough as any words at all.
    if seconds < SHORTEST_SPEECH_S or _is_wordless(speech, seconds):
        return True
    if known.question_words.occur_in(words):
        return False
    # The "oh" or "ah" before an acknowledgment comes back as any short word.
    has_stray_start = len(words[0]) <= _LONGEST_STRAY and words[1:] in known.acknowledgments
    if has_stray_start and seconds < _LONGEST_GARBLED_ASIDE_S and (len(words) > 3 or not asks):
        return True
    if asks:
        return False
    return _repeats(words, last_heard[-_RECENT_CHARACTERS:]) or (
        seconds < _LONGEST_GARBLED_ASIDE_S and _is_garbled_acknowledgment(words, phrases.language_of(words))
    )


def asks_for_silence(transcript: str, phrases: Phrasebook) -> bool:
    """A bare "stop" or "no, hold on", which needs no answer. "Don't stop" does."""
    known, words = phrases.everywhere, words_in(transcript)
    if len(words) > _MOST_ASIDE_WORDS or (is_question(transcript) and len(words) > 1):
        return False
    clauses = [clause for clause in clauses_in(transcript) if not known.fillers.make_up(clause)]
    harmless = Phrases(known.stops | known.fillers | known.acknowledgments | hums_in(words))
    return any(map(known.stops.occur_in, clauses[-1:])) and all(
        harmless.make_up(clause) or known.objections.make_up(clause) for clause in clauses
    )


def _repeats(words: Words, said: str) -> bool:
    """They are read back, or leaked in. But one word, or any after a question, may be a choice."""
    return len(words) > 1 and not re.search("[?？]", said) and Phrases([words]).occur_in(words_in(said))


def _is_wordless(speech: UserSpeech, seconds: float) -> bool:
    if speech.audio is None or seconds >= _LONGEST_GARBLED_ASIDE_S:
        return False
    voice = Prosody(speech.audio)
    return voice.is_hum or not voice.has_pitch


def _is_garbled_acknowledgment(words: Words, language: Language) -> bool:
    """Misheard in its middle. With another start or more at its end, it tends to mean something else."""
    spelled = "".join(words)
    if len(words) > _MOST_GARBLED_WORDS or len(spelled) < _FEWEST_GARBLED_LETTERS:
        return False
    return any(
        difflib.SequenceMatcher(None, meant, spelled).ratio() >= _SOUNDS_ALIKE
        for meant in map("".join, language.acknowledgments)
        if meant[0] == spelled[0]
        and abs(len(meant) - len(spelled)) <= 1
        and not spelled[:-1].startswith(meant)
    )
