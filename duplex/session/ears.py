"""From the microphone to the user's items: has each turn recognized and judged, and records it."""

import functools
from collections.abc import Callable

from duplex.adapter import DuplexAdapter, SessionView
from duplex.conversation import Item, UserSpeech
from duplex.events import IdleTimedOut, Transcribed
from duplex.session.config import SessionConfig
from duplex.session.history import History
from duplex.session.judge import Heard, TurnJudge
from duplex.session.log import EventLog
from duplex.session.microphone import Microphone
from duplex.session.reply import Reply
from duplex.session.tasks import Hooks, Tasks
from duplex.session.transcripts import Transcripts, needs_transcript
from duplex.speech import Recognizer
from duplex.turns import signals
from duplex.turns.floor import Floor
from duplex.turns.nonspeech import SURELY_SPEECH
from duplex.turns.signals import Cue


class Ears:
    """Owns the microphone and the recognitions. It reads the floor, and changes it only by `dispatch`."""

    def __init__(
        self,
        adapter: DuplexAdapter,
        recognizer: Recognizer | None,
        floor: Floor,
        history: History,
        log: EventLog,
        tasks: Tasks,
        hooks: Hooks,
        view: Callable[[Item | None], SessionView],
        reply: Callable[[], Reply | None],
        dispatch: Callable[[signals.Event], None],
    ) -> None:
        self._adapter, self._floor, self._history, self._log, self._hooks = (
            adapter,
            floor,
            history,
            log,
            hooks,
        )
        self._view, self._reply, self._dispatch = view, reply, dispatch
        self._idle_since = self._paused_at = 0.0
        self._language: str | None = None
        self._probed: str | None = None  # the turn whose words `judge_overlap` is waiting for
        self.microphone = Microphone(log, adapter.capabilities().listens)
        self.transcripts = Transcripts(recognizer, adapter, tasks)
        self.judge = TurnJudge(
            floor, history, log, tasks, lambda overlap: adapter.should_barge_in(view(None), overlap), dispatch
        )

    def configure(self, config: SessionConfig) -> None:
        self._language, self.transcripts.timeout = config.language, config.timeout
        if config.turn_detection is None:
            self.microphone.forget_voice()
            self._dispatch(Cue.TURN_WITHDRAWN)

    def close(self) -> None:
        self.transcripts.cancel_all()
        self.transcripts.close_turn(self.microphone.turn_id)

    def listen(self) -> None:
        microphone, floor, transcripts = self.microphone, self._floor, self.transcripts
        if floor.turn_began is None and microphone.is_waiting:
            return
        for change in microphone.listen(floor, lambda: transcripts.is_cheap):
            turn_id = microphone.turn_id
            has_stopped = isinstance(change, signals.VoiceStopped)
            if floor.turn_began is not None and microphone.drop_if_echo(floor.turn_began, has_stopped):
                self._dispatch(Cue.TURN_WITHDRAWN)
            elif change:
                self._dispatch(change)
            elif (deadline := floor.deadline) is not None and microphone.now >= deadline:
                self._dispatch(Cue.TIME_PASSED)
            if isinstance(change, signals.VoiceStarted) and microphone.turn_id == turn_id:
                self.judge.forget_turn()
                if not transcripts.is_cheap:  # else it is worth finishing, as a partial transcript
                    transcripts.cancel(turn_id)
                if microphone.turn:
                    self._on_partial(turn_id, microphone.turn.text)
            if floor.turn_began is not None:
                self._follow(floor.turn_began)

    def note_idleness(self) -> bool:
        """Adds an empty turn if the idle timeout has passed since a reply. Returns whether it did."""
        microphone, timeout = self.microphone, self._floor.rules.idle_timeout
        if timeout is None or not self._floor.idle or self._floor.on_hold:
            self._idle_since = microphone.now
        elif microphone.now - self._idle_since >= timeout:
            began, self._idle_since = self._idle_since, microphone.now
            if any(item.role == "assistant" and item.text for item in self._history.items[-1:]):
                silence = Item("user", (UserSpeech(None, ""),))
                self._log.append(IdleTimedOut(silence.id, *map(microphone.as_sent, (began, microphone.now))))
                self._history.add(silence, from_microphone=True)
                return True
        return False

    def recognize(self, pause: signals.Recognize) -> None:
        self._follow(pause.began)
        self._paused_at, self._probed = pause.ended, None
        self.transcripts.flush(
            self.microphone.take_turn(pause, self._floor.rules.pre_roll), self._on_transcript
        )

    def judge_overlap(self, overlap: signals.JudgeOverlap) -> None:
        """By its words, if they are cheap or the sound is in doubt, and they come before the next check."""
        microphone, transcripts = self.microphone, self.transcripts

        def judge(item: Item, failure: Exception | None) -> None:
            self._probed = None
            if item.id == microphone.turn_id and self._floor.contested:
                self.judge.judge_long_overlap(self._heard(item, overlap.spoken, failure), self._reply())

        so_far = microphone.since(overlap.began - self._floor.rules.pre_roll)
        wants_words = transcripts.is_cheap or microphone.clarity < SURELY_SPEECH
        if transcripts.recognizer and self._floor.yields and wants_words and self._probed != so_far.id:
            self._probed = so_far.id
            self._follow(overlap.began)
            transcripts.flush(so_far, judge)
        else:
            judge(so_far, None)

    def close_turn(self, commit: bool) -> None:
        microphone = self.microphone
        turn, failure = microphone.turn, microphone.failure
        self.judge.forget_turn()
        if not commit:
            self.transcripts.cancel(microphone.turn_id)
        self.transcripts.close_turn(microphone.turn_id)
        microphone.close_turn(commit)
        if commit and turn:
            self._history.add(turn, from_microphone=True)
            if turn.id not in self.transcripts:
                self._report(turn, failure)
                if needs_transcript(turn) and not failure:
                    self.transcripts.start(turn, self._language, self._on_transcript)

    def record(self, item: Item, after: str | None = None, from_microphone: bool = False) -> None:
        """Adds an item that came whole."""
        if needs_transcript(item):
            self.transcripts.start(item, self._language, self._on_transcript)
        self._history.add(item, after, from_microphone=from_microphone)

    def _follow(self, began: float) -> None:
        sound = self.microphone.new_sound(began - self._floor.rules.pre_roll)
        self.transcripts.follow(
            sound, self._language, functools.partial(self._on_partial, self.microphone.turn_id)
        )

    def _on_partial(self, turn_id: str, text: str) -> None:
        if turn_id != self.microphone.turn_id:
            return
        self.microphone.caption(text.strip())
        if text and not self._floor.contested:
            so_far = Item("user", (UserSpeech(None, text),), id=turn_id)
            self._hooks.call(lambda: self._adapter.on_partial(self._view(so_far)))

    def _on_transcript(self, item: Item, failure: Exception | None) -> None:
        microphone = self.microphone
        if item.id == microphone.turn_id and microphone.voiced:
            self._on_partial(item.id, item.text)
        elif item.id == microphone.turn_id:
            microphone.hear(item, failure)
            heard = self._heard(item, microphone.spoken, failure)
            self.judge.judge_turn(heard, microphone.now - self._paused_at, self._reply())
        elif item.id in self._history:
            self._history.replace(item)
            self._report(item, failure)
            if self._adapter.capabilities().audio_in and not needs_transcript(item):
                self._hooks.call(lambda: self._adapter.on_transcript(self._view(None), item))

    def _heard(self, turn: Item, spoken: float, failure: Exception | None) -> Heard:
        (speech,) = turn.content
        assert isinstance(speech, UserSpeech)
        transcript = None if speech.transcript is None else self.transcripts.flushed
        return Heard(speech, transcript, failure is not None, spoken, self.microphone.clarity)

    def _report(self, item: Item, failure: Exception | None) -> None:
        culprit = "the recognizer" if self.transcripts.recognizer else "transcription"
        error = self._log.fail(culprit, failure) if failure else None
        for index, part in enumerate(item.content):
            if isinstance(part, UserSpeech) and part.audio and (error or part.transcript is not None):
                self._log.append(
                    Transcribed(item.id, index, part.transcript or "", part.audio.seconds, error)
                )
