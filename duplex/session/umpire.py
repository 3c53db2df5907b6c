"""Judges the user's turn for the floor: whether it interrupts, and whether it is over."""

import asyncio
import inspect
from collections.abc import Callable

from duplex.adapter import Overlap
from duplex.conversation import UserSpeech
from duplex.session.reply import Reply
from duplex.session.state import CallState
from duplex.turns import signals
from duplex.turns.floor import Floor
from duplex.turns.overlap import asks_for_silence, has_words, is_aside
from duplex.turns.phrases import is_question
from duplex.turns.rules import SHORTEST_SPEECH_S
from duplex.turns.signals import Cue, Verdict

_AFTER_THE_REQUEST_S = 0.01  # a judge may hold the loop, and the held reply's request is more pressing


class Umpire:
    def __init__(self, state: CallState, floor: Floor, dispatch: Callable[[signals.Event], None]) -> None:
        self._state = state
        self._floor = floor
        self._dispatch = dispatch
        self._deciding: asyncio.Task[None] | None = None

    def judge_long_overlap(self, spoken: float) -> None:
        barges = self._barges_in(Overlap(seconds=spoken, transcript=None, is_aside=False))
        self._dispatch(Cue.BARGE_IN if barges else Cue.CARRY_ON)

    def judge_turn(self, speech: UserSpeech, spoken: float, failed: bool, reply: Reply | None) -> None:
        """Dispatches a Verdict, now or later. `failed` is whether the recognizer did."""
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
            self._deciding = self._state.tasks.spawn(self._judge_end(speech))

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

    async def _judge_end(self, speech: UserSpeech) -> None:
        await asyncio.sleep(_AFTER_THE_REQUEST_S)
        try:
            finished = self._floor.rules.is_finished(speech)
            finished = await finished if inspect.isawaitable(finished) else finished
        except Exception as error:
            self._state.outbox.fail("the judge of a turn's end", error)
            finished = True
        self._deciding = None
        self._dispatch(
            Verdict.FINISHED if finished else Verdict.UNSURE if finished is None else Verdict.UNFINISHED
        )

    def _barges_in(self, overlap: Overlap) -> bool:
        if not self._floor.yields:
            return False
        try:
            return self._state.adapter.should_barge_in(self._state.view(), overlap)
        except Exception as error:
            self._state.outbox.fail("the adapter", error)
            return not overlap.is_aside
