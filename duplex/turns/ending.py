"""The default judge of whether a turn is over: by its words, and where they do not tell, by its voice."""

import re
from dataclasses import dataclass, field
from enum import Enum, auto

from duplex.conversation import UserSpeech
from duplex.turns.phrases import Language, Phrasebook, Words, words_in
from duplex.turns.prosody import Prosody

_LAST_CHARACTERS = 300
_SENTENCE_END = re.compile(r"[.!?।]\s+|[。！？]")
_DICTATED_DIGITS = re.compile(r"(?:\d[\s,.-]+\d+|(?<![\d$€£,.:])\d{3,})\W*$")
_SHORT_ANSWER_WORDS = 4
_LIST_ITEM_WORDS = 2


class _Wording(Enum):
    COMPLETE = auto()
    PLAIN = auto()
    DOUBTFUL = auto()
    OPEN = auto()


@dataclass(frozen=True)
class WordsAndVoice:
    phrases: Phrasebook = field(default_factory=Phrasebook.usual)

    def __call__(self, speech: UserSpeech) -> bool:
        wording = self._wording(speech.transcript) if speech.transcript else _Wording.PLAIN
        if wording in (_Wording.COMPLETE, _Wording.OPEN) or speech.audio is None:
            return wording is not _Wording.OPEN
        voice = Prosody(speech.audio)
        return not voice.is_held and (wording is _Wording.PLAIN or voice.has_fallen)

    def _wording(self, transcript: str) -> _Wording:
        """A period proves nothing, and a question mark little: recognizers put them after half a sentence."""
        text = transcript.strip()[-_LAST_CHARACTERS:]
        if text.endswith((",", "...", "…", "-", "—", ":", "，", "、")):
            return _Wording.OPEN
        language = self.phrases.language_of(words_in(text))
        sentence = [part for part in _SENTENCE_END.split(text) if part.strip()][-1:] or [text]
        words, asks = words_in(sentence[0]), text.endswith(("?", "？"))
        if language.acknowledgments.make_up(words) or language.stops.make_up(words):
            return _Wording.COMPLETE
        # The longest phrase decides: "want to" says less than "to".
        lists = (language.endings, language.never_last, language.hints, language.needs_more)
        last = max(lists, key=lambda phrases: phrases.end(words))
        if not last.end(words):
            return _Wording.COMPLETE if asks else _shape(sentence[0], words, language)
        if last is language.endings:
            return _Wording.COMPLETE
        if last is language.never_last:
            return _Wording.OPEN
        if language.question_words.occur_in(words) and asks:
            return _Wording.PLAIN  # "Who am I talking to?"
        is_short_answer = len(words) <= _SHORT_ANSWER_WORDS and _answers(words, language)  # "Yes, it is."
        may_stand = is_short_answer or language.question_words.start(words) or len(words) == 1
        return _Wording.DOUBTFUL if last is language.hints or may_stand else _Wording.OPEN


def _shape(sentence: str, words: Words, language: Language) -> _Wording:
    *earlier, item = map(words_in, re.split("[,，、]", sentence))
    in_a_list = bool(earlier) and len(item) <= _LIST_ITEM_WORDS and not language.never_last.start(item)
    if (in_a_list and not _answers(words, language)) or _DICTATED_DIGITS.search(sentence):
        return _Wording.OPEN
    if language.opens_a_condition.start(words) and not earlier:
        return _Wording.OPEN
    return _Wording.PLAIN


def _answers(words: Words, language: Language) -> bool:
    return any(
        phrases.start(words) for phrases in (language.acknowledgments, language.objections, language.stops)
    )
