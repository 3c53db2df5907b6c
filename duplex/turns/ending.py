"""The default judge of whether a turn is over: by its words, and where they do not tell, by its voice."""

import itertools
import re
from dataclasses import dataclass, field
from enum import Enum, auto

from duplex.conversation import Item, UserSpeech
from duplex.turns.phrases import Language, Phrasebook, Phrases, Words, clauses_in, is_question, words_in
from duplex.turns.prosody import Prosody

_LAST_CHARACTERS = 300
_SENTENCE_END = re.compile(r"[.!?।]\s+|[。！？]")
_DICTATED_DIGITS = re.compile(r"(?:\d[\s,.-]+\d+|(?<![\d$€£,.:])\d{3,})\W*$")
_SHORT_ANSWER_WORDS = 4
_LIST_ITEM_WORDS = 2

UNSURE = 0.5


@dataclass(frozen=True)
class Turn(UserSpeech):
    """What a judge of a turn's end gets: the speech so far, and the conversation before it."""

    history: tuple[Item, ...] = ()


class _Wording(Enum):
    COMPLETE = auto()
    PLAIN = auto()
    DOUBTFUL = auto()
    OPEN = auto()


@dataclass(frozen=True)
class WordsAndVoice:
    phrases: Phrasebook = field(default_factory=Phrasebook.usual)

    def __call__(self, speech: UserSpeech) -> float:
        wording = self._wording(speech.transcript) if speech.transcript else _Wording.PLAIN
        if wording in (_Wording.COMPLETE, _Wording.OPEN) or speech.audio is None:
            return float(wording is not _Wording.OPEN)
        voice = Prosody(speech.audio)
        if voice.has_fallen and not voice.is_held:
            return 1.0
        return UNSURE if wording is _Wording.PLAIN else 0.0

    def _wording(self, transcript: str) -> _Wording:
        """A period proves nothing, and a question mark little: recognizers put them after half a sentence."""
        text = transcript.strip()[-_LAST_CHARACTERS:]
        if text.endswith((",", "...", "…", "-", "—", ":", "，", "、")):
            return _Wording.OPEN
        language = self.phrases.language_of(words_in(text))
        sentence = next((part for part in reversed(_SENTENCE_END.split(text)) if part.strip()), text)
        words, asks = words_in(sentence), is_question(text)
        if language.acknowledgments.make_up(words) or language.stops.make_up(words):
            return _Wording.COMPLETE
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
    )
    is_a_condition = len(clauses) == 1 and language.opens_a_condition.start(clauses[0])
    is_open = in_a_list or is_a_condition or _DICTATED_DIGITS.search(sentence)
    return _Wording.OPEN if is_open else _Wording.PLAIN


def _answers(words: Words, language: Language) -> bool:
    return any(
        phrases.start(words) for phrases in (language.acknowledgments, language.objections, language.stops)
    )
