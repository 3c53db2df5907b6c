"""Who holds the floor. A pure state machine: a time and an event in, effects out.

There is at most one open turn of the user's, and at most one reply.

Start early, release late. At the first short silence the turn is recognized and a reply is
started, but held. It plays once the silence has lasted, and is thrown away if the user goes on.

Pause first, then decide. Any voice over a reply pauses it at once. The reply is cancelled when
the speech is judged an interruption; after a noise or an acknowledgment it plays on.
"""

from dataclasses import dataclass
from enum import Enum, auto

from duplex.turns.rules import LONGEST_TURN_S, SHORTEST_SPEECH_S, TurnDetection
from duplex.turns.signals import (
    AnnounceTurn,
    CancelReply,
    CloseTurn,
    Cue,
    Effect,
    Ending,
    Event,
    JudgeOverlap,
    PauseReply,
    PlayReply,
    Recognize,
    ReplyFinished,
    ReplyLost,
    ReplyWanted,
    StartReply,
    Verdict,
    VoiceStarted,
    VoiceStopped,
)

_LONG_OVERLAP_S = 1.4  # longer than an acknowledgment, so judge it without waiting for a pause
_ASIDE_SILENCE_S = 0.4  # "okay" may yet become "okay, but..."
_BETWEEN_WORDS_S = 0.15
_SPLIT_AFTER_S = 0.75 * LONGEST_TURN_S  # at the next gap, so that the limit seldom falls inside a word
_SOUNDS_FINISHED, _SOUNDS_UNFINISHED = 0.5, 0.3
_MOST_WASTED_RECOGNITIONS = 2
_GUESSING_S = (0.25, 8.0)  # less is no turn yet; more is too dear to recognize again and again


class _Reply(Enum):
    NONE = auto()
    HELD = auto()
    PLAYING = auto()
    PAUSED = auto()


@dataclass
class _Turn:
    began: float
    limit: float  # when it is cut
    changed: float  # when the voice last started or stopped
    voiced: bool = True
    spoken_before: float = 0.0  # seconds of voice up to `changed`
    announced: bool = False
    overlaps_judged: int = 0
    interrupted: bool = False  # it ended a reply
    recognitions: int = 0
    gaps: int = 0  # stops that proved too short to be a pause
    verdict: Verdict | Ending | None = None

    @property
    def chance(self) -> float:
        """That it is over."""
        return self.verdict.chance if isinstance(self.verdict, Ending) else float(self.verdict is not None)

    def time_when_spoken(self, seconds: float) -> float:
        return self.changed + seconds - self.spoken_before


class Floor:
    def __init__(self, rules: TurnDetection) -> None:
        self.rules = rules
        self._turn: _Turn | None = None
        self._reply = _Reply.NONE
        self._reply_number = 0
        self._answer_owed = False
        self._lost: ReplyLost | None = None
        self.cause: object = None  # of the reply that is wanted, until it plays
        self.on_hold = False
        self._effects: list[Effect] = []

    @property
    def turn_began(self) -> float | None:
        return self._turn.began if self._turn else None

    @property
    def idle(self) -> bool:
        return self._turn is None and self._reply is _Reply.NONE

    @property
    def contested(self) -> bool:
        """The user is making a sound over a reply, and it is not known to be an interruption."""
        return self._turn is not None and not self._turn.announced and self._released and self.rules.interrupt

    @property
    def yields(self) -> bool:
        """Whether a voice can pause or end the reply."""
        return self.rules.overlap != "never"

    @property
    def turn_interrupted(self) -> bool:
        return self._turn is not None and self._turn.interrupted

    def sounds_over(self, now: float) -> bool:
        """Whether the voice has stopped for longer than between words, on words that need no more."""
        turn = self._turn
        return turn is not None and turn.chance > _SOUNDS_FINISHED and now - turn.changed >= _BETWEEN_WORDS_S

    def may_guess(self, now: float) -> bool:
        """Whether the first hint of silence is worth a recognition, which is wasted if the voice goes on."""
        if (turn := self._turn) is None or self.contested or turn.recognitions >= self.rules.max_guesses:
            return False
        return _GUESSING_S[0] <= now - turn.began <= _GUESSING_S[1]

    @property
    def has_wasted_recognitions(self) -> bool:
        """This speaker leaves gaps between words, so a dear recognizer should wait for a real pause."""
        most = _MOST_WASTED_RECOGNITIONS + self.rules.max_guesses
        return self._turn is not None and self._turn.gaps >= most and not self.contested

    @property
    def deadline(self) -> float | None:
        """When TIME_PASSED will next change something."""
        if (turn := self._turn) is None:
            return None
        return min(self._due(turn), turn.limit)

    def handle(self, now: float, event: Event) -> list[Effect]:
        self._apply(event)
        if self._lost and not self.on_hold:
            self._want(self.cause or self._lost.cause)
        if self._turn:
            self._advance(now, self._turn)
        self._pay_owed_reply()
        effects, self._effects = self._effects, []
        return effects

    def _apply(self, event: Event) -> None:
        turn = self._turn
        match event:
            case VoiceStarted(at) if turn is None:
                self._turn = _Turn(began=at, limit=at + LONGEST_TURN_S, changed=at)
                if self.contested and self.yields:
                    self._set_reply(_Reply.PAUSED, PauseReply(self._reply_number))
            case VoiceStarted(at) if turn and not turn.voiced and at - turn.began > _SPLIT_AFTER_S:
                self._split_turn(at, turn)
            case VoiceStarted(at) if turn and not turn.voiced:
                turn.gaps += at - turn.changed < self.rules.silence
                turn.voiced, turn.changed, turn.verdict = True, at, None
                self._discard_held_reply()
            case VoiceStopped(at) if turn and turn.voiced:
                self._fall_silent(turn, at)
            case Verdict() | Ending() if turn and not turn.voiced and turn.verdict is None:
                turn.verdict = event
                if isinstance(event, Verdict):
                    self._discard_held_reply()
                if event is not Verdict.NO_TURN:
                    self._resume_reply()  # words that did not barge in wait for the reply's end
            case Cue.BARGE_IN if turn and self.contested:
                self._announce(turn)
                self._cancel_reply(by_user_turn=True)
                turn.interrupted = True
            case Cue.CARRY_ON:
                self._resume_reply()
            case Cue.USER_ACTED if self._released and self.rules.interrupt:
                self._cancel_reply(by_user_turn=True)
            case Cue.USER_ACTED | Cue.CONTEXT_CHANGED:
                self._discard_held_reply()
            case Cue.TURN_WITHDRAWN if turn:
                self._drop_turn(turn)
            case ReplyLost():
                self._lost = event
            case ReplyWanted(cause):
                self._want(cause)
            case Cue.HOLD | Cue.HOLD_ENDED:
                self.on_hold = event is Cue.HOLD
            case Cue.REQUEST_WITHDRAWN:
                self.cause = None
            case Cue.STOP_WANTED:
                self._cancel_reply(by_user_turn=False)
            case Cue.CANCEL_WANTED:
                self._owe_nothing()
                self._cancel_reply(by_user_turn=False)
                if turn:
                    turn.interrupted = False
            case ReplyFinished(number) if number == self._reply_number and self._released:
                self._reply = _Reply.NONE

    def _want(self, cause: object) -> None:
        self._answer_owed |= cause is None
        self.cause, self._lost = cause or self.cause, None
        self._discard_held_reply()

    def _owe_nothing(self) -> None:
        self._answer_owed, self.cause, self._lost = False, None, None

    @property
    def _reply_owed(self) -> bool:
        return self._answer_owed or self.cause is not None

    def _advance(self, now: float, turn: _Turn) -> None:
        due = now >= self._due(turn)
        if now >= turn.limit and turn.voiced:
            self._fall_silent(turn, now)
            self._split_turn(now, turn)
        elif now >= turn.limit:
            self._close_as_it_stands(turn)
        elif turn.voiced:
            if due and self.contested:
                spoken = turn.spoken_before + now - turn.changed
                turn.overlaps_judged = max(turn.overlaps_judged + 1, round(spoken / _LONG_OVERLAP_S))
                self._effects.append(JudgeOverlap(turn.began, spoken))
            elif due:
                self._announce(turn)
        elif turn.verdict is Verdict.NO_TURN:
            if due:
                self._drop_turn(turn)
        elif not self.contested:
            self._announce(turn)
            if self._reply is _Reply.NONE and (self._wants_answer(turn) or self._reply_owed):
                self._start_reply()
            if due:
                self._commit_turn(turn)

    def _due(self, turn: _Turn) -> float:
        """When the turn takes its next step, if nothing else happens."""
        never = float("inf")
        if turn.voiced and self.contested:
            is_decided = turn.overlaps_judged and self._reply is not _Reply.PAUSED
            return (
                never if is_decided else turn.time_when_spoken(_LONG_OVERLAP_S * (turn.overlaps_judged + 1))
            )
        if turn.voiced:
            return never if turn.announced else turn.time_when_spoken(SHORTEST_SPEECH_S)
        if turn.verdict is Verdict.NO_TURN:
            return turn.changed + _ASIDE_SILENCE_S
        if turn.verdict is None or self.contested:
            return never
        return turn.changed + self.rules.wait_for(turn.chance)

    def _fall_silent(self, turn: _Turn, at: float) -> None:
        turn.voiced, turn.changed, turn.spoken_before = False, at, turn.spoken_before + at - turn.changed
        turn.limit = max(turn.limit, at + self.rules.wait_for(0))
        # Over a reply, the echo's filter may have left little of a "wait".
        if turn.spoken_before < (SHORTEST_SPEECH_S / 3 if self.contested else SHORTEST_SPEECH_S):
            turn.verdict = Verdict.NO_TURN
        else:
            turn.recognitions += 1
            self._effects.append(Recognize(turn.began, at, turn.spoken_before))

    def _announce(self, turn: _Turn) -> None:
        if not turn.announced:
            turn.announced = True
            self._effects.append(AnnounceTurn(turn.began))

    def _wants_answer(self, turn: _Turn) -> bool:
        return self.rules.respond and turn.verdict is not Verdict.HUSH

    def _commit_turn(self, turn: _Turn) -> None:
        self._turn = None
        self._effects.append(CloseTurn(commit=True, sounds_unfinished=turn.chance < _SOUNDS_UNFINISHED))
        if self._reply is _Reply.HELD:
            self._release_reply()
        else:
            self._answer_owed |= self._wants_answer(turn)
            self._resume_reply()

    def _drop_turn(self, turn: _Turn) -> None:
        self._turn = None
        self._answer_owed |= turn.interrupted and self.rules.respond  # or the agent stays silent for a noise
        self._effects.append(CloseTurn(commit=False))
        self._discard_held_reply()
        self._resume_reply()

    def _close_as_it_stands(self, turn: _Turn) -> None:
        if turn.verdict is Verdict.NO_TURN:
            self._drop_turn(turn)
        else:
            self._announce(turn)
            self._commit_turn(turn)

    def _split_turn(self, at: float, turn: _Turn) -> None:
        """A voice that goes on and on opens another turn, and the answer waits for that one's end.

        It may be a television's, and never end. So a reply that was asked for is tried now.
        """
        self._discard_held_reply()
        self._close_as_it_stands(turn)
        if self.cause is not None:
            self._pay_owed_reply()
        self._turn = _Turn(began=at, limit=at + LONGEST_TURN_S, changed=at)

    def _pay_owed_reply(self) -> None:
        if self._reply_owed and self.idle:
            self._start_reply()
            self._release_reply()

    @property
    def _released(self) -> bool:
        return self._reply in (_Reply.PLAYING, _Reply.PAUSED)

    def _start_reply(self) -> None:
        self._reply_number += 1
        self._set_reply(_Reply.HELD, StartReply(self._reply_number, self.cause))

    def _release_reply(self) -> None:
        self._owe_nothing()
        self._set_reply(_Reply.PLAYING, PlayReply(self._reply_number))

    def _resume_reply(self) -> None:
        if self._reply is _Reply.PAUSED:
            self._set_reply(_Reply.PLAYING, PlayReply(self._reply_number))

    def _discard_held_reply(self) -> None:
        if self._reply is _Reply.HELD:
            self._cancel_reply(by_user_turn=False)

    def _cancel_reply(self, by_user_turn: bool) -> None:
        if self._reply is not _Reply.NONE:
            self._set_reply(_Reply.NONE, CancelReply(self._reply_number, by_user_turn))

    def _set_reply(self, state: _Reply, effect: Effect) -> None:
        self._reply = state
        self._effects.append(effect)
