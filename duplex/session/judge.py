"""Judges the user's turn for the floor: whether it interrupts, and whether it is over."""

import asyncio
import inspect
from collections.abc import Callable
from dataclasses import dataclass

from duplex.adapter import Overlap
from duplex.conversation import UserSpeech
from duplex.session.history import History
from duplex.session.log import EventLog
from duplex.session.reply import Reply
from duplex.session.tasks import Tasks
from duplex.speech import Transcript
from duplex.turns import signals
from duplex.turns.ending import UNSURE, Turn
from duplex.turns.floor import Floor
from duplex.turns.nonspeech import is_nonspeech
from duplex.turns.overlap import asks_for_silence, is_aside
from duplex.turns.phrases import Phrasebook, is_question, words_in
from duplex.turns.rules import SHORTEST_SPEECH_S
from duplex.turns.signals import Cue, Ending, Verdict

_AFTER_THE_REQUEST_S = 0.01  # a judge may hold the loop, and the held reply's request is more pressing
_LEAST_TIME_S = 0.3  # for a judge, when recognition has used up the longest wait
_ANSWER_WITHIN_S = 1.5  # of a question in mid-reply


@dataclass(frozen=True)
class Heard:
    """The open turn so far."""

    speech: UserSpeech
    transcript: Transcript | None  # None with no recognizer, or if it failed
    failed: bool
    spoken: float  # seconds of voice
    clarity: float


def hushes_reply(words: str, reply: Reply | None, phrases: Phrasebook) -> bool:
    """Whether words that were said or typed over `reply` only ask for silence."""
    if reply and reply.nearly_over and is_question(reply.whole_text):
        return False  # "For how long?" "One minute."
    return asks_for_silence(words, phrases)


class TurnJudge:
    def __init__(
        self,
        floor: Floor,
        history: History,
        log: EventLog,
        tasks: Tasks,
        should_barge_in: Callable[[Overlap], bool],
        dispatch: Callable[[signals.Event], None],
    ) -> None:
        self._floor, self._history, self._log, self._tasks = floor, history, log, tasks
        self._should_barge_in, self._dispatch = should_barge_in, dispatch
        self._deciding: asyncio.Task[None] | None = None

    def judge_long_overlap(self, heard: Heard, reply: Reply | None) -> None:
        """The voice goes on. While it is only a laugh or a string of nods, nothing is decided."""
        is_nothing = (
            heard.transcript and reply and (self._is_nonspeech(heard, reply) or self._is_aside(heard, reply))
        )
        if not is_nothing:
            barges = self._barges_in(
                Overlap(seconds=heard.spoken, transcript=heard.speech.transcript, is_aside=False)
            )
            self._dispatch(Cue.BARGE_IN if barges else Cue.CARRY_ON)

    def judge_turn(self, heard: Heard, silent: float, reply: Reply | None) -> None:
        """Dispatches a Verdict or an Ending, now or later, for a voice that stopped `silent` seconds ago."""
        self.forget_turn()
        speech = heard.speech
        if self._is_nonspeech(heard, reply) or (
            reply and self._floor.contested and self._lets_pass(heard, reply)
        ):
            self._dispatch(Verdict.NO_TURN)
        elif speech.transcript and self._is_bare_stop(speech.transcript, reply):
            self._dispatch(Verdict.HUSH)
        else:
            sentence_end = heard.transcript.sentence_end if heard.transcript else None
            turn = Turn(speech.audio, speech.transcript, self._history.items, sentence_end)
            seconds = max(self._floor.rules.wait_for(0) - silent, _LEAST_TIME_S)
            self._deciding = self._tasks.spawn(self._judge_end(turn, seconds))

    def forget_turn(self) -> None:
        """It went on or was closed, so a verdict that is still to come is out of date."""
        if self._deciding:
            self._deciding.cancel()

    def _is_nonspeech(self, heard: Heard, reply: Reply | None) -> bool:
        if heard.transcript is None:
            return False
        if reply and self._floor.contested:
            was_asked = self._answers_early(heard, reply)
        else:
            was_asked = bool(Turn(None, history=self._history.items).prompt)
        confidence, phrases = heard.transcript.confidence, self._floor.rules.phrases
        return is_nonspeech(heard.speech, heard.spoken, heard.clarity, confidence, was_asked, phrases)

    def _is_aside(self, heard: Heard, reply: Reply) -> bool:
        # Nobody acknowledges a reply that has made no sound yet.
        may_be = (reply.item is not None and not heard.failed) or heard.spoken < SHORTEST_SPEECH_S
        if not may_be or (self._answers_early(heard, reply) and not reply.nearly_over):
            return False
        return is_aside(heard.speech, heard.spoken, reply.heard_text, self._floor.rules.phrases)

    def _answers_early(self, heard: Heard, reply: Reply) -> bool:
        """It came straight after a question that a "yeah" can answer."""
        rules = self._floor.rules
        played_on = 0.0 if rules.overlap == "pause" else heard.spoken
        question = reply.question_within(_ANSWER_WITHIN_S + played_on)
        if not (question and heard.speech.transcript) or heard.spoken < SHORTEST_SPEECH_S:
            return False
        return not rules.phrases.language_of(words := words_in(question)).question_words.occur_in(words[:3])

    def _lets_pass(self, heard: Heard, reply: Reply) -> bool:
        """Ends the reply if the speech is meant to. Else, whether that speech needs no answer."""
        aside, transcript = self._is_aside(heard, reply), heard.speech.transcript
        if self._barges_in(Overlap(seconds=heard.spoken, transcript=transcript, is_aside=aside)):
            self._dispatch(Cue.BARGE_IN)
            return False
        # A "yes" over its last word answers it.
        answers_it = heard.spoken >= SHORTEST_SPEECH_S and transcript and reply.nearly_over
        return aside and not answers_it

    def _is_bare_stop(self, transcript: str, reply: Reply | None) -> bool:
        return self._floor.turn_interrupted and hushes_reply(transcript, reply, self._floor.rules.phrases)

    async def _judge_end(self, turn: Turn, seconds: float) -> None:
        try:
            async with asyncio.timeout(seconds) as deadline:
                await asyncio.sleep(_AFTER_THE_REQUEST_S)
                answer = self._floor.rules.is_finished(turn)
                answer = await answer if inspect.isawaitable(answer) else answer
            chance = UNSURE if answer is None else float(answer)
        except Exception as error:
            if not deadline.expired():
                self._log.fail("the judge of a turn's end", error)
            chance = 0.0 if deadline.expired() else 1.0
        self._deciding = None
        self._dispatch(Ending(min(chance, 1.0) if chance > 0 else 0.0))

    def _barges_in(self, overlap: Overlap) -> bool:
        if not self._floor.yields:
            return False
        try:
            return self._should_barge_in(overlap)
        except Exception as error:
            self._log.fail("the adapter", error)
            return not overlap.is_aside
