"""The default judge of whether a turn is over.

It adds up log-odds: from the words, from the recognizer's own sense of a sentence's end, from the voice,
and from what the agent just asked.
"""

import itertools
import math
from dataclasses import dataclass, field
from enum import Enum

from duplex.conversation import Item, UserSpeech
from duplex.turns.dictation import is_dictating
from duplex.turns.phrases import (
    Language,
    Phrasebook,
    Phrases,
    Words,
    clauses_in,
    is_question,
    last_question,
    sentences_in,
    words_in,
)
from duplex.turns.prosody import Prosody

_LAST_CHARACTERS = 300
_SHORT_ANSWER_WORDS = 4
_LIST_ITEM_WORDS = 2

_USUAL_SENTENCE_END = 0.88  # a recognizer leans to a full stop wherever the sound stops
_RECOGNIZER_WEIGHT = 0.5
_FALLEN_VOICE, _OTHER_VOICE = 0.8, -0.4
_SHORT_TURN_S = 5.0
_EACH_DOUBLING = -0.3  # of a turn's length: one who has said much has often more to say
_WHILE_DICTATING = 0.1

UNSURE = 0.5


@dataclass(frozen=True)
class Turn(UserSpeech):
    """What a judge of a turn's end gets: the speech so far, and the conversation before it."""

    history: tuple[Item, ...] = ()
    sentence_end: float | None = None  # the recognizer's probability that a sentence ends here, if it tells

    @property
    def prompt(self) -> str:
        """What the agent said just before, if it spoke last."""
        return next((item.text for item in self.history[-1:] if item.role == "assistant"), "")

    @property
    def question(self) -> str | None:
        """The last question in the `prompt`."""
        return last_question(self.prompt)


class _Wording(Enum):
    COMPLETE = 2.0
    PLAIN = 0.2
    DOUBTFUL = -0.6
    OPEN = -3.0


@dataclass(frozen=True)
class WordsAndVoice:
    phrases: Phrasebook = field(default_factory=Phrasebook.usual)

    def __call__(self, turn: Turn) -> float:
        text, prompt = (turn.transcript or "").strip()[-_LAST_CHARACTERS:], turn.prompt[-_LAST_CHARACTERS:]
        if turn.sentence_end is not None:
            text = text.rstrip(",")  # or its doubt would count twice
        language = self.phrases.language_of(words_in(f"{text} {prompt}" if text[-1:].isdigit() else text))
        wording = _wording(text, turn.question, language) if text else _Wording.PLAIN
        odds, seconds = wording.value, turn.audio.seconds if turn.audio else 0.0
        odds += _EACH_DOUBLING * math.log2(max(seconds / _SHORT_TURN_S, 1))
        if turn.sentence_end is not None:  # it has weighed the voice, and better than we can
            odds += _RECOGNIZER_WEIGHT * (_log_odds(turn.sentence_end) - _log_odds(_USUAL_SENTENCE_END))
        elif turn.audio and seconds < _SHORT_TURN_S and wording in (_Wording.PLAIN, _Wording.DOUBTFUL):
            voice = Prosody(turn.audio)  # in a longer turn, it falls at the end of every sentence
            odds += _FALLEN_VOICE if voice.has_fallen and not voice.is_held else _OTHER_VOICE
        chance = 1 / (1 + math.exp(-odds))
        is_a_query = is_question(text) and language.question_words.occur_in(words_in(text))
        return (
            min(chance, _WHILE_DICTATING)
            if not is_a_query and is_dictating(text, turn.question or prompt, language)
            else chance
        )


def _log_odds(chance: float) -> float:
    chance = min(max(chance, 0.02), 0.98)
    return math.log(chance / (1 - chance))


def _wording(text: str, question: str | None, language: Language) -> _Wording:
    """A period proves nothing, and a question mark little: recognizers put them after half a sentence."""
    if text.endswith((",", "...", "…", "-", "—", ":", "，", "、")):
        return _Wording.OPEN
    sentence = sentences_in(text)[-1]
    words, asks = words_in(sentence), is_question(text)
    if language.stops.make_up(words):
        return _Wording.COMPLETE
    if language.acknowledgments.make_up(words):
        if words != words_in(text):
            return _Wording.COMPLETE
        if question is None:
            return _Wording.PLAIN if language.prefaces.end(words) else _Wording.COMPLETE
        # "What is your name?" "Sure."
        return _Wording.DOUBTFUL if _asks_for_more_than_yes(question, language) else _Wording.COMPLETE
    # The longest phrase decides: "want to" says less than "to".
    lists = (language.endings, language.never_last, language.hints, language.needs_more)
    last = max(lists, key=lambda phrases: phrases.end(words))
    if not last.end(words):
        return _Wording.COMPLETE if asks else _shape(sentence, language)  # a question may well rise
    if last is language.endings:
        return _Wording.COMPLETE
    if last is language.never_last:
        return _Wording.OPEN
    if asks and last is language.hints:
        return _Wording.COMPLETE
    if asks and language.question_words.occur_in(words):
        # "Who am I talking to?" is whole, and "What is the capital of?" may not be.
        return _Wording.DOUBTFUL if language.never_last.occur_in(words[-3:-1]) else _Wording.PLAIN
    is_short_answer = len(words) <= _SHORT_ANSWER_WORDS and _answers(words, language)  # "Yes, it is."
    may_stand = is_short_answer or language.question_words.start(words) or len(words) == 1
    return _Wording.DOUBTFUL if last is language.hints or may_stand else _Wording.OPEN


def _shape(sentence: str, language: Language) -> _Wording:
    small_talk = Phrases(language.acknowledgments | language.objections | language.stops | language.fillers)
    clauses = list(itertools.dropwhile(small_talk.make_up, clauses_in(sentence)))
    in_a_list = (
        len(clauses) > 1
        and len(item := clauses[-1]) <= _LIST_ITEM_WORDS
        and not language.never_last.start(item)
        and not (
            len(clauses) == 2 and not sentence.rpartition(",")[2].islower()
        )  # "Paris, France"; "May 3, 1989"
    )
    is_a_condition = len(clauses) == 1 and language.opens_a_condition.start(clauses[0])
    return _Wording.OPEN if in_a_list or is_a_condition else _Wording.PLAIN


def _asks_for_more_than_yes(question: str, language: Language) -> bool:
    wanted = Phrases(language.question_words | language.dictated)
    return wanted.occur_in(words_in(question))


def _answers(words: Words, language: Language) -> bool:
    return any(
        phrases.start(words) for phrases in (language.acknowledgments, language.objections, language.stops)
    )
