"""Judges the user's turn for the floor: whether it interrupts, and whether it is over."""

import asyncio
import inspect
from collections.abc import Callable

from duplex.adapter import Overlap
from duplex.conversation import UserSpeech
from duplex.session.history import History
from duplex.session.log import EventLog
from duplex.session.reply import Reply
from duplex.session.tasks import Tasks
from duplex.turns import signals
from duplex.turns.ending import UNSURE, Turn
from duplex.turns.floor import Floor
from duplex.turns.overlap import asks_for_silence, has_words, is_aside
from duplex.turns.phrases import is_question
from duplex.turns.rules import SHORTEST_SPEECH_S
from duplex.turns.signals import Cue, Verdict

_AFTER_THE_REQUEST_S = 0.01  # a judge may hold the loop, and the held reply's request is more pressing
_LEAST_TIME_S = 0.3  # for a judge, when recognition has used up the longest wait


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

    def judge_long_overlap(self, spoken: float) -> None:
        barges = self._barges_in(Overlap(seconds=spoken, transcript=None, is_aside=False))
        self._dispatch(Cue.BARGE_IN if barges else Cue.CARRY_ON)

    def judge_turn(
        self, speech: UserSpeech, spoken: float, silent: float, failed: bool, reply: Reply | None
    ) -> None:
        """Dispatches a Verdict, now or later, for a voice of `spoken` seconds that stopped `silent` ago.

        `failed` is whether the recognizer did.
        """
        self.forget_turn()
        transcript = speech.transcript
        has_no_words = transcript is not None and not has_words(transcript)
        if has_no_words or (
            reply and self._floor.contested and self._lets_pass(speech, spoken, failed, reply)
        ):
            self._dispatch(Verdict.NO_TURN)
        elif transcript and self._is_bare_stop(transcript, reply):
            self._dispatch(Verdict.HUSH)
        else:
            turn = Turn(speech.audio, transcript, self._history.items)
            seconds = max(self._floor.rules.unfinished_silence - silent, _LEAST_TIME_S)
            self._deciding = self._tasks.spawn(self._judge_end(turn, seconds))

    def forget_turn(self) -> None:
        """It went on or was closed, so a verdict that is still to come is out of date."""
        if self._deciding:
            self._deciding.cancel()

    def _lets_pass(self, speech: UserSpeech, spoken: float, failed: bool, reply: Reply) -> bool:
        """Ends the reply if the speech is meant to. Else, whether that speech needs no answer."""
        # Nobody acknowledges a reply that has made no sound yet.
        may_be_aside = (reply.item is not None and not failed) or spoken < SHORTEST_SPEECH_S
        aside = may_be_aside and is_aside(speech, spoken, reply.heard_text, self._floor.rules.phrases)
        if self._barges_in(Overlap(seconds=spoken, transcript=speech.transcript, is_aside=aside)):
            self._dispatch(Cue.BARGE_IN)
            return False
        # A "yes" over its last word answers it.
        answers_it = spoken >= SHORTEST_SPEECH_S and speech.transcript and reply.nearly_over
        return aside and not answers_it

    def _is_bare_stop(self, transcript: str, reply: Reply | None) -> bool:
        if reply and reply.nearly_over and is_question(reply.whole_text):
            return False  # "For how long?" "One minute."
        return self._floor.turn_interrupted and asks_for_silence(transcript, self._floor.rules.phrases)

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
        self._dispatch(
            Verdict.FINISHED if chance > UNSURE else Verdict.UNFINISHED if chance < UNSURE else Verdict.UNSURE
        )

    def _barges_in(self, overlap: Overlap) -> bool:
        if not self._floor.yields:
            return False
        try:
            return self._should_barge_in(overlap)
        except Exception as error:
            self._log.fail("the adapter", error)
            return not overlap.is_aside
