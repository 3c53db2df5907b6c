"""Drives a call: tells the floor what happens, and carries out what it decides.

Nothing here awaits. Every method runs to its end on the event loop, so changes never interleave,
and slow work goes to tasks that report back through callbacks.
"""

import asyncio
import contextlib
import functools
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace

from duplex.adapter import DuplexAdapter, SessionView
from duplex.chat import Tool
from duplex.conversation import AgentSpeech, Item, ToolResult
from duplex.errors import InputError
from duplex.events import HungUp, ItemAdded, ReplyStatus, SessionEvent, ThinkingChanged
from duplex.media import Audio
from duplex.session import tick
from duplex.session.asides import Asides
from duplex.session.config import ReplyOptions, SessionConfig
from duplex.session.confirmations import Confirmations
from duplex.session.ears import Ears
from duplex.session.history import History
from duplex.session.judge import hushes_reply
from duplex.session.keypad import Keypad
from duplex.session.log import EventLog
from duplex.session.remarks import Remarks
from duplex.session.reply import Cause, Reply
from duplex.session.reply_tools import ReplyTools
from duplex.session.retractions import Retractions
from duplex.session.role import Briefing, Role
from duplex.session.stopwatch import Stopwatch
from duplex.session.tasks import Hooks, Tasks
from duplex.session.toolbox import Toolbox
from duplex.session.views import Views
from duplex.session.voices import voice_for
from duplex.session.watch_tools import WatchTools
from duplex.session.watcher import Watcher
from duplex.speech import Recognizer, Synthesizer
from duplex.tools import Toolset
from duplex.turns import signals
from duplex.turns.floor import Floor
from duplex.turns.rules import TurnDetection
from duplex.turns.signals import Cue, Ending, ReplyWanted, Verdict

_MANUAL = TurnDetection(respond=False)
_TRUNCATE_SLACK_S = 0.5
_LAST_HOOKS_S = 1.0
_SPEECH_LEVEL, _MANUAL_QUIET_S = 0.02, 1.2
_AFTERTHOUGHT_S = 1.0  # for the user to go on, before a tool acts on their turn


class Driver:
    """Owns the settings, the floor and the one reply."""

    def __init__(
        self,
        session_id: str,
        adapter: DuplexAdapter,
        new_adapter: Callable[[], DuplexAdapter] | None,
        recognizer: Recognizer | None,
        synthesizer: Synthesizer | None,
        toolsets: Sequence[Toolset],
        config: SessionConfig,
        history: History,
        log: EventLog,
    ) -> None:
        self._adapter, self._config = adapter, config
        self._history, self._log = history, log
        self.capability = adapter.capabilities()
        self.can_speak = self.capability.audio_out or synthesizer is not None
        self.can_hear = self.capability.audio_in or recognizer is not None
        self._synthesizer = synthesizer
        self._clock = asyncio.get_running_loop().time
        self.tasks = tasks = Tasks(log)
        self._hooks = hooks = Hooks(tasks, log)
        self._floor = Floor(config.turn_detection or _MANUAL)
        self.remarks = remarks = Remarks()
        self._retractions = Retractions(history, remarks)
        self._confirmations = Confirmations()
        self._asides = Asides(new_adapter, self.capability, log, tasks)
        self._keypad = Keypad()
        self.unplayed: Callable[[], float] = lambda: 0.0
        self._preparing: asyncio.Task[None] | None = None
        self._prepared: object = None  # the instructions and tools that the adapter last got
        self._may_have_changed = True
        self.is_ending = self._has_hung_up = False
        self._transfer_to: str | None = None
        self._busy_at = self._clock()
        self._undispatched: deque[signals.Event] = deque()
        self._reply: Reply | None = None
        self._producing: asyncio.Task[None] | None = None
        self._is_thinking = False
        self._turn_settles, self._turn_sounded_unfinished = 0.0, False
        self._ears = Ears(
            adapter,
            recognizer,
            self._floor,
            history,
            log,
            tasks,
            hooks,
            self._view,
            lambda: self._reply,
            self._dispatch,
        )
        self._microphone = self._ears.microphone
        self._ears.configure(config)
        self.toolbox = Toolbox(
            toolsets,
            history,
            log,
            tasks,
            remarks,
            lambda: self._config,
            lambda: self._views.for_tools(),
            lambda: self.language,
        )
        sounds = self._microphone.sounds
        self.watcher = Watcher(adapter, self._view, log, tasks, hooks, sounds, remarks, self.toolbox)
        self.watcher.timeout = config.timeout
        watch_tools = WatchTools(self.watcher, lambda: self.language)
        self.toolbox.add_fallback(watch_tools)
        self._briefing = Briefing(self.toolbox, config.instructions, watch_tools.tools, self.capability)
        self._views: Views = Views(
            session_id, history, self.watcher, self._briefing, self.toolbox, tasks, recognizer
        )
        log.listen(self._tell_adapter_of_input)
        self._stop_ticking = tick.subscribe(self._tick)

    async def aclose(self) -> None:
        self._stop_ticking()
        self._end_reply("cancelled")
        self._asides.cancel_all()
        self.toolbox.cancel_all()
        self._ears.close()
        try:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._hooks.caught_up(), _LAST_HOOKS_S)
        finally:
            await self.tasks.aclose()

    # What the session's user asks for.

    def configure(self, config: SessionConfig) -> None:
        self._config, self._floor.rules = config, config.turn_detection or _MANUAL
        self._ears.configure(config)
        self.watcher.timeout = config.timeout
        self._may_have_changed = True
        self._dispatch(Cue.CONTEXT_CHANGED)

    def take_role(self, role: Role) -> None:
        if role != self._briefing.role:
            self.toolbox.offer(*(((), role.toolsets) if role.yields else (role.toolsets, ())))
            self._briefing.role, self._may_have_changed = role, True
            self._dispatch(Cue.CONTEXT_CHANGED)

    def hang_up(self, transfer_to: str | None) -> None:
        self.is_ending, self._transfer_to = True, transfer_to or self._transfer_to
        self.clear_audio()

    @property
    def language(self) -> str | None:
        return voice_for(self._config.voice, self._config.language, self._history.items).language

    @property
    def idle_seconds(self) -> float:
        return self._clock() - self._busy_at

    @property
    def has_tools(self) -> bool:
        return bool(self._view().tools)

    def prepare(self) -> asyncio.Task[None]:
        view, self._may_have_changed = self._view(), False
        if self._preparing is None or (view.instructions, view.tools) != self._prepared:
            if self._preparing:
                self._preparing.cancel()
            self._prepared = (view.instructions, view.tools)
            self._preparing = self.tasks.spawn(self._adapter.prepare(view))
        return self._preparing

    def add_item(self, item: Item, after: str | None) -> None:
        self._check_room()
        self._history.place_for(item, after)  # a refused item must not stop the reply
        if item.frames and not self.capability.video_in:
            raise InputError("this model cannot see images", code="unsupported_content")
        if (result := item.result) and not _awaits(self._history.items, result):
            raise InputError(
                f"there is no function call with the id {result.call_id!r}", code="invalid_call_id"
            )
        # A picture alone stops nothing.
        has_say = item.role == "user" and len(item.frames) < len(item.content)
        reply = self._reply
        unannounced = reply is not None and reply.released and not (reply.started or reply.remark)
        self._dispatch(Cue.USER_ACTED if has_say else Cue.CONTEXT_CHANGED)
        self.remarks.note_talk()
        self._ears.record(self._microphone.with_sounds(item) if has_say and after is None else item, after)
        if unannounced and self._reply is None:
            self.prompt_reply()  # the client never knew of that reply, and still waits for it

    def add_typed(self, item: Item) -> None:
        reply, rules = self._reply, self._floor.rules
        hushes = (
            reply and reply.released and rules.interrupt and hushes_reply(item.text, reply, rules.phrases)
        )
        self.add_item(item, None)
        self._dispatch(Cue.CANCEL_WANTED if hushes else ReplyWanted())

    def inform(self, result: ToolResult, aloud: bool) -> None:
        self._check_room()
        item = Item("tool", (result,), bridged=True)
        if aloud:
            self.remarks.tell(item)
        else:
            self._history.add(item)
            self._dispatch(Cue.CONTEXT_CHANGED)

    def press_key(self, key: str | None) -> None:
        """With None, the key is the agent's to deal with, and only stops the reply."""
        if not self.is_ending:
            if key or (self._reply and self._reply.item):  # a hook may ignore it, and an answer is still owed
                self._dispatch(Cue.USER_ACTED)
            self._busy_at = self._clock()
            if key:
                self._keypad.press(key)
                self._finish_keys()

    def _finish_keys(self) -> None:
        self.remarks.note_talk()
        if (text := self._keypad.take_turn()) and not self.is_ending:
            self.add_item(Item("user", (text,)), None)
            self.prompt_reply()

    def push_audio(self, audio: Audio) -> None:
        if self.is_ending:
            return
        self._microphone.push(audio)
        # With manual turns no detector runs, and only the level shows that the user is speaking.
        if self._config.turn_detection is None and audio.level > _SPEECH_LEVEL:
            self.remarks.note_talk(pause=_MANUAL_QUIET_S)

    def commit_audio(self) -> Item:
        self._check_room()
        began = self._floor.turn_began
        item = self._microphone.recording(None if began is None else began - self._floor.rules.pre_roll)
        self._dispatch(Cue.USER_ACTED)
        self.clear_audio()
        self._microphone.close_turn(commit=False)
        self.remarks.note_talk()
        self._ears.record(item, from_microphone=True)
        return item

    def clear_audio(self) -> None:
        self._dispatch(Cue.TURN_WITHDRAWN)
        self._microphone.clear()

    def prompt_reply(self) -> None:
        self._dispatch(ReplyWanted())

    def request_reply(self, options: ReplyOptions) -> None:
        self._check_not_ending()
        if options.is_aside:
            self._asides.adapter.check()
        is_spoken = self.can_speak and (self._config.spoken if options.spoken is None else options.spoken)
        if not (options.is_kept or is_spoken):
            self._asides.start(options, functools.partial(self._settled_view, options), self._config.timeout)
            return
        begun = self._reply if self._reply and self._reply.started else None
        if self._floor.cause or (begun and not begun.remark):  # a client cannot know when a remark will begin
            raise InputError(
                "a response is already under way", code="conversation_already_has_active_response"
            )
        if begun is None:
            self._dispatch(Cue.CANCEL_WANTED)  # a reply that nobody knows of yet gives way to this one
        self._dispatch(ReplyWanted(options))

    def cancel_reply(self, reply_id: str | None) -> None:
        if self._asides.cancel(reply_id):
            return
        reply = self._reply if self._reply and self._reply.released else None
        if not (reply or self._floor.cause) or reply_id not in (None, reply and reply.id):
            raise InputError("there is no such response to cancel", code="response_cancel_not_active")
        if reply and reply_id is None:  # with an id, a request that waits behind that reply stands
            self._dispatch(Cue.REQUEST_WITHDRAWN)
        self._dispatch(Cue.STOP_WANTED if reply else Cue.CANCEL_WANTED)

    def interrupt(self) -> None:
        self.remarks.note_talk()
        self._dispatch(Cue.REQUEST_WITHDRAWN)
        self._dispatch(Cue.USER_ACTED)
        self._dispatch(Cue.CANCEL_WANTED)  # one that was owed, or that the rules let no voice stop
        self._log.drop_sound()

    def hold(self, held: bool) -> None:
        self._dispatch(Cue.HOLD if held else Cue.HOLD_ENDED)

    def truncate(self, item_id: str, seconds: float) -> None:
        if seconds < 0:
            raise InputError("an item cannot be truncated before its start")
        if self._reply and self._reply.spoken:
            self._stop_if_playing(item_id)
        item = self._history.get(item_id)
        if not (item.content and isinstance(speech := item.content[0], AgentSpeech)):
            raise InputError("only a spoken reply can be truncated", code="unsupported_content")
        # After a pause or a cut, a client that counts by its clock is ahead of the sound.
        if item.status == "completed" and seconds > speech.seconds + _TRUNCATE_SLACK_S:
            raise InputError(f"that reply is only {speech.seconds * 1000:.0f} ms long")
        if (heard := speech.until(seconds)).transcript != speech.transcript:
            self._history.replace(replace(item, content=(heard,), status="incomplete"))
            self._dispatch(Cue.CONTEXT_CHANGED)

    def retract_reply(self, reply_id: str) -> bool:
        is_answering = bool(self._floor.cause or (self._reply and self._reply.remark is None))
        if ended := self._retractions.retract(reply_id, is_answering):
            self._dispatch(Cue.CONTEXT_CHANGED if ended.remark else signals.ReplyLost(ended.request))
        return ended is not None

    def delete_item(self, item_id: str) -> None:
        self._stop_if_playing(item_id)
        self._history.delete(item_id)
        self._ears.transcripts.cancel(item_id)
        self._dispatch(Cue.CONTEXT_CHANGED)

    def _stop_if_playing(self, item_id: str) -> None:
        if self._reply and self._reply.item and self._reply.item.id == item_id:
            self._dispatch(Cue.STOP_WANTED)

    def _check_not_ending(self) -> None:
        if self.is_ending:
            raise InputError("the agent is hanging up", code="call_ending")

    def _check_room(self) -> None:
        self._check_not_ending()
        if self._hooks.busy or self._ears.transcripts.busy:
            raise InputError("items are coming faster than the models take them", code="rate_limit_exceeded")

    # What the adapter and the tools see.

    def _view(self, last: Item | None = None, options: ReplyOptions | None = None) -> SessionView:
        return self._views.of_call(self._config, last, options)

    async def _settled_view(self, options: ReplyOptions) -> SessionView:
        await self._ears.transcripts.ready()
        return self._view(None, options)

    def _clients_tools(self, options: Cause | None) -> Sequence[Tool]:
        tools = options.tools if isinstance(options, ReplyOptions) else None
        return self._config.tools if tools is None else tools

    def _tell_adapter_of_input(self, event: SessionEvent) -> None:
        async def tell(item_id: str) -> None:
            await self._ears.transcripts.ready()
            if item_id in self._history:
                await self._adapter.on_input(self._view(), self._history.get(item_id))

        if isinstance(event, ItemAdded) and (event.item.call or not event.from_reply):
            self._hooks.call(functools.partial(tell, event.item.id))

    # The floor.

    def _tick(self) -> None:
        floor = self._floor
        self.watcher.expire_video()
        if self._may_have_changed:
            self.prepare()
        if self._config.turn_detection and not self.is_ending:
            self._ears.listen()
            if self._ears.note_idleness():
                self.request_reply(ReplyOptions())
        if self._keypad.keys:
            self._finish_keys()
        has_work = not floor.idle or self.toolbox.is_busy or self.remarks.has_lines or self._keypad.keys
        if has_work or floor.on_hold or self.watcher.watches.all or self.is_ending:
            self._busy_at = self._clock()
        if not floor.idle:
            self.remarks.note_talk()
        elif self.is_ending and not has_work:
            # The gap lets a client play what it holds. On hold, there may be nobody to tell.
            if self.remarks.is_in_gap and not (self._has_hung_up or floor.on_hold):
                self._has_hung_up = True
                self._log.append(HungUp(self._transfer_to))
        elif not (floor.on_hold or self._has_hung_up) and (remark := self.remarks.due()):
            self._dispatch(ReplyWanted(remark))
        self._pump()
        self.watcher.hold(self._reply is not None and self._reply.keeps_user_waiting)

    def _dispatch(self, event: signals.Event) -> None:
        """An event that an effect causes waits until the other effects are done."""
        has_more_words = event in (Cue.CARRY_ON, Verdict.HUSH) or isinstance(event, Ending)
        if has_more_words and self._reply and self._reply.released:
            self._reply.tools.is_outdated = True
        self._undispatched.append(event)
        if len(self._undispatched) == 1:
            try:
                while self._undispatched:
                    for effect in self._floor.handle(self._microphone.now, self._undispatched[0]):
                        self._perform(effect)
                    self._undispatched.popleft()
            finally:
                self._undispatched.clear()
            self._report_thinking()

    def _perform(self, effect: signals.Effect) -> None:
        match effect:
            case signals.AnnounceTurn(began):
                self._microphone.announce(began - self._floor.rules.pre_roll)
                self._keypad.finish()
            case signals.Recognize():
                self._ears.recognize(effect)
            case signals.JudgeOverlap():
                self._ears.judge_overlap(effect)
            case signals.CloseTurn(commit, sounds_unfinished):
                self._ears.close_turn(commit)
                if commit:
                    self._turn_settles = self._clock() + _AFTERTHOUGHT_S
                    self._turn_sounded_unfinished = sounds_unfinished
            case signals.StartReply(number, cause):
                self._start_reply(number, cause)
            case signals.PlayReply() if self._reply:
                self._reply.play()
                self._pump()
            case signals.PauseReply() if self._reply:
                self._reply.give_way(duck=self._floor.rules.overlap == "duck")
                self._pump()
            case signals.CancelReply(_, by_user_turn):
                self._end_reply("interrupted" if by_user_turn else "cancelled")

    # The agent's replies.

    def _start_reply(self, number: int, cause: Cause | None) -> None:
        self._reply = Reply(
            number,
            cause,
            config=self._config,
            history=self._history,
            log=self._log,
            tools=ReplyTools(self.toolbox, self._clients_tools(cause), self._may_run),
            confirmations=self._confirmations,
            has_own_voice=self.capability.audio_out,
            synthesizer=self._synthesizer,
            stopwatch=self._microphone.stopwatch if self._microphone.turn else Stopwatch(),
            on_output=self._pump,
            unplayed=self.unplayed,
        )
        self.watcher.hold(self._reply.keeps_user_waiting)
        self._producing = self.tasks.spawn(self._produce(self._reply))

    async def _produce(self, reply: Reply) -> None:
        await self._ears.transcripts.ready()
        await self._hooks.caught_up()
        open_turn = None if reply.released else self._microphone.turn
        last = reply.remark.result if reply.remark else open_turn
        adapter = self._asides.adapter if reply.is_aside else self._adapter
        await reply.produce(adapter, functools.partial(self._view, last, reply.request))

    def _may_run(self, tool: Tool | None) -> bool:
        """A turn may have been half a request, so its tools wait to see whether the user goes on."""
        if self._floor.turn_began is not None:
            return False
        is_harmless = tool is None or tool.read_only
        return (is_harmless and not self._turn_sounded_unfinished) or self._clock() >= self._turn_settles

    def _pump(self) -> None:
        """The only way out for a reply, and only for the current one: nothing stale can be played."""
        if (reply := self._reply) and reply.pump(self._clock(), self._microphone.note_played):
            self._end_reply("completed")
            self._dispatch(signals.ReplyFinished(reply.number))
        self._report_thinking()

    def _report_thinking(self) -> None:
        is_thinking = self._reply is not None and self._reply.released and self._reply.keeps_user_waiting
        if is_thinking != self._is_thinking:
            self._is_thinking = is_thinking
            self._log.append(ThinkingChanged(is_thinking))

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
                await self._adapter.on_barge_in(self._view())
            await self._adapter.on_reply_end(self._view(), outcome)

        if (reply.asked_adapter and not reply.is_aside) or (reply.remark and reply.item):
            self._hooks.call(tell_adapter)


def _awaits(items: Sequence[Item], result: ToolResult) -> bool:
    return any(item.call and item.call.id == result.call_id and not item.bridged for item in reversed(items))
