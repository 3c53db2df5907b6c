"""Drives a call: tells the floor what happens, and carries out what it decides.

Nothing here awaits. Every method runs to its end on the event loop, so changes never interleave,
and slow work goes to tasks that report back through callbacks.
"""

import asyncio
import contextlib
from collections import deque
from dataclasses import replace

from duplex.conversation import AgentSpeech, Item, ToolResult, UserSpeech
from duplex.errors import InputError
from duplex.events import IdleTimedOut, ReplyStatus, Transcribed
from duplex.media import Audio
from duplex.session import tick
from duplex.session.config import ReplyOptions, SessionConfig
from duplex.session.delegations import Delegations
from duplex.session.microphone import Microphone
from duplex.session.remarks import Remark
from duplex.session.reply import Reply
from duplex.session.retractions import Retractions
from duplex.session.state import CallState
from duplex.session.stopwatch import Stopwatch
from duplex.session.transcripts import needs_transcript
from duplex.session.umpire import Umpire
from duplex.session.watcher import Watcher
from duplex.speech import Synthesizer
from duplex.turns import signals
from duplex.turns.floor import Floor
from duplex.turns.rules import TurnDetection
from duplex.turns.signals import Cue

_MANUAL = TurnDetection(respond=False)
_TRUNCATE_SLACK_S = 0.5
_LAST_HOOKS_S = 1.0
_SPEECH_LEVEL = 0.02


class Driver:
    def __init__(self, state: CallState, synthesizer: Synthesizer | None) -> None:
        self.state = state
        self.delegations = Delegations(state)
        self.watcher = Watcher(state, self.delegations)
        self.microphone = Microphone(state.outbox, state.sounds, state.capability.listens)
        self.can_speak = state.capability.audio_out or synthesizer is not None
        self._conversation, self._transcripts = state.conversation, state.transcripts
        self._synthesizer = None if state.capability.audio_out else synthesizer
        self._floor = Floor(state.config.turn_detection or _MANUAL)
        self._umpire = Umpire(state, self._floor, self._dispatch)
        self._retractions = Retractions(state)
        self._undispatched: deque[signals.Event] = deque()
        self._reply: Reply | None = None
        self._producing: asyncio.Task[None] | None = None
        self._request: ReplyOptions | None = None
        self._remark: Remark | None = None
        self._idle_since = 0.0
        self._stop_ticking = tick.subscribe(self._tick)

    async def aclose(self) -> None:
        self._stop_ticking()
        self.delegations.cancel_all()
        self._end_reply("cancelled")
        self._transcripts.cancel_all()
        try:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self.state.hooks.caught_up(), _LAST_HOOKS_S)
        finally:
            await self.state.tasks.aclose()

    # What the session's user asks for.

    def configure(self, config: SessionConfig) -> None:
        self.state.config, self._floor.rules = config, config.turn_detection or _MANUAL
        if config.turn_detection is None:
            self.microphone.forget_voice()
            self._dispatch(Cue.TURN_WITHDRAWN)
        self._dispatch(Cue.CONTEXT_CHANGED)

    def add_item(self, item: Item, after: str | None) -> None:
        self._check_room()
        self._conversation.place_for(item, after)  # a refused item must not stop the reply
        if item.frames and not self.state.capability.video_in:
            raise InputError("this model cannot see images", code="unsupported_content")
        if (result := item.result) and not any(
            _makes_call(each, result) for each in self._conversation.items
        ):
            raise InputError(
                f"there is no function call with the id {result.call_id!r}", code="invalid_call_id"
            )
        # A picture alone stops nothing.
        has_say = item.role == "user" and len(item.frames) < len(item.content)
        reply = self._reply
        unannounced = reply is not None and reply.released and not (reply.started or reply.remark)
        self._dispatch(Cue.USER_ACTED if has_say else Cue.CONTEXT_CHANGED)
        self._record(self.microphone.with_sounds(item) if has_say and after is None else item, after)
        if unannounced and self._reply is None:
            self.prompt_reply()  # the client never knew of that reply, and still waits for it

    def push_audio(self, audio: Audio) -> None:
        self.microphone.push(audio)
        # With manual turns no detector runs, and only the level shows that the user is speaking.
        if self.state.config.turn_detection is None and audio.level > _SPEECH_LEVEL:
            self.state.remarks.note_talk(pause=_MANUAL.unfinished_silence)

    def commit_audio(self) -> Item:
        self._check_room()
        began = self._floor.turn_began
        item = self.microphone.recording(None if began is None else began - self._floor.rules.pre_roll)
        self._dispatch(Cue.USER_ACTED)
        self.clear_audio()
        self.microphone.close_turn(commit=False)
        self._record(item, from_microphone=True)
        return item

    def clear_audio(self) -> None:
        self._dispatch(Cue.TURN_WITHDRAWN)
        self.microphone.clear()

    def prompt_reply(self) -> None:
        self._dispatch(Cue.REPLY_WANTED)

    def request_reply(self, options: ReplyOptions) -> None:
        begun = self._reply if self._reply and self._reply.started else None
        if self._request or (begun and not begun.remark):  # a client cannot know when a remark will begin
            raise InputError(
                "a response is already under way", code="conversation_already_has_active_response"
            )
        if begun is None:
            self._dispatch(Cue.CANCEL_WANTED)  # a reply that nobody knows of yet gives way to this one
        self._request = options
        self._dispatch(Cue.REPLY_WANTED)

    def cancel_reply(self, reply_id: str | None) -> None:
        reply = self._reply if self._reply and self._reply.released else None
        if not (reply or self._request) or reply_id not in (None, reply and reply.id):
            raise InputError("there is no such response to cancel", code="response_cancel_not_active")
        if reply_id is None:  # else a request that waits behind that reply stands
            self._request = None
        self._dispatch(Cue.STOP_WANTED if reply else Cue.CANCEL_WANTED)

    def interrupt(self) -> None:
        self._request = None
        self._retractions.take_owed()
        self.state.remarks.note_talk()
        self._dispatch(Cue.USER_ACTED)
        self._dispatch(Cue.CANCEL_WANTED)  # one that was owed, or that the rules let no voice stop
        self.state.outbox.drop_sound()

    def truncate(self, item_id: str, seconds: float) -> None:
        if seconds < 0:
            raise InputError("an item cannot be truncated before its start")
        if self._reply and self._reply.spoken:
            self._stop_if_playing(item_id)
        item = self._conversation.get(item_id)
        if not (item.content and isinstance(speech := item.content[0], AgentSpeech)):
            raise InputError("only a spoken reply can be truncated", code="unsupported_content")
        # After a pause or a cut, a client that counts by its clock is ahead of the sound.
        if item.status == "completed" and seconds > speech.seconds + _TRUNCATE_SLACK_S:
            raise InputError(f"that reply is only {speech.seconds * 1000:.0f} ms long")
        if (heard := speech.until(seconds)).transcript != speech.transcript:
            self._conversation.replace(replace(item, content=(heard,), status="incomplete"))
            self._dispatch(Cue.CONTEXT_CHANGED)

    def retract_reply(self, reply_id: str) -> bool:
        if is_retracted := self._retractions.retract(reply_id, self._is_answering):
            self._dispatch(Cue.CONTEXT_CHANGED)
        return is_retracted

    def delete_item(self, item_id: str) -> None:
        self._stop_if_playing(item_id)
        self._conversation.delete(item_id)
        self._transcripts.cancel(item_id)
        self._dispatch(Cue.CONTEXT_CHANGED)

    def _stop_if_playing(self, item_id: str) -> None:
        if self._reply and self._reply.item and self._reply.item.id == item_id:
            self._dispatch(Cue.STOP_WANTED)

    def _check_room(self) -> None:
        if self.state.hooks.busy or self._transcripts.busy:
            raise InputError("items are coming faster than the models take them", code="rate_limit_exceeded")

    # The floor.

    def _tick(self) -> None:
        if rules := self.state.config.turn_detection:
            self._listen(rules)
            self._speak_up_if_idle(rules.idle_timeout)
        self._answer_again()
        self._offer_remark()
        self._pump()
        self.watcher.hold(self._reply is not None and self._reply.keeps_user_waiting)

    def _listen(self, rules: TurnDetection) -> None:
        microphone, floor = self.microphone, self._floor
        for change in microphone.listen(rules.threshold, floor.turn_began, self._may_guess):
            if isinstance(change, signals.VoiceStarted):
                self._umpire.forget_turn()
                if not self._transcripts.is_quick:  # else it is worth finishing, as a partial transcript
                    self._transcripts.cancel(microphone.turn_id)
            has_stopped = isinstance(change, signals.VoiceStopped)
            if floor.turn_began is not None and microphone.drop_if_echo(floor.turn_began, has_stopped):
                self._dispatch(Cue.TURN_WITHDRAWN)
            elif change:
                self._dispatch(change)
            elif (deadline := floor.deadline) is not None and microphone.now >= deadline:
                self._dispatch(Cue.TIME_PASSED)

    def _may_guess(self, now: float) -> bool:
        return self._transcripts.is_quick and self._floor.may_guess(now)

    def _dispatch(self, event: signals.Event) -> None:
        """An event that an effect causes waits until the other effects are done."""
        self._undispatched.append(event)
        if len(self._undispatched) == 1:
            try:
                while self._undispatched:
                    for effect in self._floor.handle(self.microphone.now, self._undispatched[0]):
                        self._perform(effect)
                    self._undispatched.popleft()
            finally:
                self._undispatched.clear()

    def _perform(self, effect: signals.Effect) -> None:
        match effect:
            case signals.AnnounceTurn(began):
                self.microphone.announce(began - self._floor.rules.pre_roll)
            case signals.Recognize():
                turn = self.microphone.take_turn(effect, self._floor.rules.pre_roll)
                self._transcribe(turn, is_over=False)
            case signals.JudgeOverlap(spoken):
                self._umpire.judge_long_overlap(spoken)
            case signals.CloseTurn(commit):
                self._close_turn(commit)
            case signals.StartReply(number):
                self._start_reply(number)
            case signals.PlayReply() if self._reply:
                if self._reply.request is self._request:
                    self._request = None
                self._reply.play()
                self._pump()
            case signals.PauseReply() if self._reply:
                self._reply.give_way(duck=self._floor.rules.overlap == "duck")
                self._pump()
            case signals.CancelReply(_, by_user_turn):
                self._end_reply("interrupted" if by_user_turn else "cancelled")

    # The user's turns.

    def _transcribe(self, item: Item, is_over: bool) -> None:
        self._transcripts.start(item, self.state.config.language, self._on_transcript, is_over=is_over)

    def _on_transcript(self, item: Item, failure: Exception | None) -> None:
        if item.id == self.microphone.turn_id and self.microphone.voiced:
            if item.text and not self._floor.contested:
                self.state.hooks.call(lambda: self.state.adapter.on_partial(self.state.view(item)))
        elif item.id == self.microphone.turn_id:
            self.microphone.hear(item, failure)
            (speech,) = item.content
            assert isinstance(speech, UserSpeech)
            self._umpire.judge_turn(speech, self.microphone.spoken, failure is not None, self._reply)
        elif item.id in self._conversation:
            self._conversation.replace(item)
            self._report_transcripts(item, failure)
            if self.state.capability.audio_in and not needs_transcript(item):
                self.state.hooks.call(lambda: self.state.adapter.on_transcript(self.state.view(), item))

    def _close_turn(self, commit: bool) -> None:
        microphone = self.microphone
        turn, failure = microphone.turn, microphone.failure
        self._umpire.forget_turn()
        if not commit:
            self._transcripts.cancel(microphone.turn_id)
        microphone.close_turn(commit)
        if commit and turn:
            self.state.append(turn, from_microphone=True)
            if turn.id not in self._transcripts:
                self._report_transcripts(turn, failure)
                if needs_transcript(turn) and not failure:
                    self._transcribe(turn, is_over=True)

    def _record(self, item: Item, after: str | None = None, from_microphone: bool = False) -> None:
        self.state.remarks.note_talk()
        if needs_transcript(item):
            self._transcribe(item, is_over=True)
        self.state.append(item, after, from_microphone=from_microphone)

    def _report_transcripts(self, item: Item, failure: Exception | None) -> None:
        culprit = "the recognizer" if self._transcripts.recognizer else "transcription"
        error = self.state.outbox.fail(culprit, failure) if failure else None
        for index, part in enumerate(item.content):
            if isinstance(part, UserSpeech) and part.audio and (error or part.transcript is not None):
                self.state.outbox.put(
                    Transcribed(item.id, index, part.transcript or "", part.audio.seconds, error)
                )

    # The agent's replies.

    @property
    def _is_answering(self) -> bool:
        return self._request is not None or (self._reply is not None and self._reply.remark is None)

    def _answer_again(self) -> None:
        if not self.state.remarks.held and (owed := self._retractions.take_owed()) and not self._is_answering:
            self._request = owed.request
            self._dispatch(Cue.REPLY_WANTED)

    def _offer_remark(self) -> None:
        if not self._floor.idle:
            self.state.remarks.note_talk()
        elif remark := self.state.remarks.due():
            self._remark = remark
            self._dispatch(Cue.REPLY_WANTED)

    def _speak_up_if_idle(self, timeout: float | None) -> None:
        microphone = self.microphone
        if timeout is None or not self._floor.idle or self.state.remarks.held:
            self._idle_since = microphone.now
        elif microphone.now - self._idle_since >= timeout:
            began, self._idle_since = self._idle_since, microphone.now
            if any(item.role == "assistant" and item.text for item in self._conversation.items[-1:]):
                silence = Item("user", (UserSpeech(None, ""),))
                self.state.outbox.put(
                    IdleTimedOut(silence.id, *map(microphone.as_sent, (began, microphone.now)))
                )
                self.state.append(silence, from_microphone=True)
                self.request_reply(ReplyOptions())

    def _start_reply(self, number: int) -> None:
        cause, self._remark = self._remark or self._request, None
        self._reply = Reply(
            number,
            cause,
            self.state,
            self.delegations,
            synthesizer=self._synthesizer,
            stopwatch=self.microphone.stopwatch if self.microphone.turn else Stopwatch(),
            on_output=self._pump,
        )
        self.watcher.hold(self._reply.keeps_user_waiting)
        self._producing = self.state.tasks.spawn(self._produce(self._reply))

    async def _produce(self, reply: Reply) -> None:
        await self._transcripts.ready()
        await self.state.hooks.caught_up()
        await reply.produce(None if reply.released else self.microphone.turn)

    def _pump(self) -> None:
        """The only way out for a reply, and only for the current one: nothing stale can be played."""
        if (reply := self._reply) and reply.pump(
            asyncio.get_running_loop().time(), self.microphone.note_played
        ):
            self._end_reply("completed")
            self._dispatch(signals.ReplyFinished(reply.number))

    def _end_reply(self, status: ReplyStatus) -> None:
        reply, producing, self._reply, self._producing = self._reply, self._producing, None, None
        if reply is None or producing is None:
            return
        producing.cancel()
        outcome = reply.end(status)
        self._retractions.note(reply)

        async def tell_adapter() -> None:
            await asyncio.wait([producing])
            if status == "interrupted" and reply.item:
                await self.state.adapter.on_barge_in(self.state.view())
            await self.state.adapter.on_reply_end(self.state.view(), outcome)

        if reply.asked_adapter or (reply.remark and reply.item):
            self.state.hooks.call(tell_adapter)


def _makes_call(item: Item, result: ToolResult) -> bool:
    return item.call is not None and item.call.id == result.call_id and not item.bridged
