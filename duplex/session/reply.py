"""One reply, from its start to its single end."""

from collections.abc import Callable
from dataclasses import replace

from duplex.adapter import Outcome
from duplex.chat import ToolCall
from duplex.conversation import Item, new_id
from duplex.events import (
    ItemAdded,
    ReplyAudio,
    ReplyEnded,
    ReplyStarted,
    ReplyStatus,
    ReplyText,
    ReplyTimed,
)
from duplex.media import Audio
from duplex.session.chunks import reading
from duplex.session.config import ReplyOptions
from duplex.session.delegations import Delegations
from duplex.session.playout import Playout
from duplex.session.producer import Producer
from duplex.session.remarks import Remark
from duplex.session.state import CallState
from duplex.session.stopwatch import Stopwatch
from duplex.speech import Synthesizer

_LAST_WORDS_S = 0.6
_DUCKED_VOLUME = 0.2


class Reply:
    """Its worker writes only to its own playout. Nothing leaves until the driver calls `pump`.

    `cause` is the request for it, the remark that it voices, or None for the answer to a turn.
    """

    def __init__(
        self,
        number: int,
        cause: ReplyOptions | Remark | None,
        state: CallState,
        delegations: Delegations,
        *,
        synthesizer: Synthesizer | None,
        stopwatch: Stopwatch,
        on_output: Callable[[], None],
    ) -> None:
        self.id = new_id("resp")
        self.number = number
        self.request = cause if isinstance(cause, ReplyOptions) else None
        self.remark = cause if isinstance(cause, Remark) else None
        self.released = False
        self.started = False  # whether the reader has been told of it
        self.asked_adapter = False
        self.has_called = False  # a tool, or the bridge
        self.item: Item | None = None
        self._state, config = state, state.config
        self._delegations = delegations
        self._options = options = self.request or ReplyOptions()
        own_voice = state.capability.audio_out and not (self.remark and self.remark.text)
        wants_sound = config.spoken if options.spoken is None else options.spoken
        self.spoken = wants_sound and (own_voice or synthesizer is not None)
        self._synthesizer = synthesizer if self.spoken else None
        self._voice = options.voice or config.voice
        self._stopwatch = stopwatch
        self._on_output = on_output
        self._playout = Playout(config.output_rate, config.lead)
        self._producer = Producer(self._playout, stopwatch, on_output)
        self._follows: list[str] = []  # the ids of what it answers, and then of its own items
        self._clients_tools = {tool.name for tool in state.clients_tools(options)}
        self._produced = False
        self._error: Exception | None = None

    async def produce(self, open_turn: Item | None) -> None:
        adapter, remark = self._state.adapter, self.remark
        view = self._state.view(remark.result if remark else open_turn, self._options)
        view = replace(view, must_call=False) if remark else view  # or each result would force another call
        self._follows = [item.id for item in view.items]
        try:
            if remark and remark.text:
                stream = remark.chunks()
            elif remark or self.request or adapter.should_respond(view):
                self.asked_adapter = True
                stream = adapter.respond(view)
            else:
                stream = None
            if stream is not None:
                async with reading(stream) as chunks:
                    if self._synthesizer:
                        await self._producer.speak(chunks, self._synthesizer, self._voice)
                    else:
                        await self._producer.relay(chunks, with_audio=self.spoken)
        except Exception as error:
            self._error = error  # reported at the end, after what is ready has been played
        self._playout.finish()
        self._produced = True
        self._on_output()

    @property
    def heard_text(self) -> str:
        return self._playout.heard.transcript

    @property
    def whole_text(self) -> str:
        return self.heard_text + self._playout.unheard

    @property
    def nearly_over(self) -> bool:
        return self._produced and self._playout.seconds_ahead < _LAST_WORDS_S

    @property
    def keeps_user_waiting(self) -> bool:
        return self.remark is None and self.item is None and not self._produced

    def play(self) -> None:
        self.released, self._playout.volume = True, 1.0
        if self.request:
            self._start()

    def give_way(self, duck: bool) -> None:
        """Only a reply that is under way is ducked: one that has made no sound yet waits."""
        self._playout.volume = _DUCKED_VOLUME if duck and self.item else 0.0

    def pump(self, now: float, on_audio: Callable[[Audio], None]) -> bool:
        """Sends what is due, and returns whether the reply is over."""
        outbox = self._state.outbox
        if self.released and not outbox.backlogged:
            text, audio = self._playout.take(now)
            if audio:
                item = self._open_item()
                outbox.put(ReplyAudio(self.id, audio, item_id=item.id))
                on_audio(audio)
            if text:
                self._open_item()
                outbox.put(ReplyText(self.id, text))
            if self.item:
                self._delegate()
        return self.released and self._produced and self._playout.played_out(now)

    def end(self, status: ReplyStatus) -> Outcome:
        state, usage, error = self._state, self._producer.usage, None
        calls: tuple[ToolCall, ...] = ()
        if status == "completed":
            self._settle_remark()
            if self._error:
                self._start()
                status, error = "failed", state.outbox.fail("the reply", self._error)
            else:
                self._delegate()
                calls = self._hand_over_calls()
        if self.item:
            heard = self._playout.heard
            whole = status == "completed" and not usage.hit_max_tokens
            content = (heard if self.spoken else heard.transcript,)
            self.item = replace(self.item, content=content, status="completed" if whole else "incomplete")
            if self.item.id in state.conversation:
                state.conversation.replace(self.item)
        if self.started:
            ended = ReplyEnded(self.id, status, self.item, usage, error, self._playout.unheard, calls)
            state.outbox.put(ended)
        if status == "failed":
            return Outcome.FAILED
        if status == "completed":
            return Outcome.HEARD if self.item else Outcome.SILENT
        return Outcome.CUT if self.item else Outcome.DISCARDED

    def _start(self) -> None:
        if not self.started:
            self.started = True
            self._state.outbox.put(ReplyStarted(self.id, self.spoken, self._options.metadata))

    def _open_item(self) -> Item:
        if self.item is None:
            conversation, outbox = self._state.conversation, self._state.outbox
            self._settle_remark()
            self._start()
            self.item = Item("assistant", (), status="in_progress")
            conversation.add(self.item, after=self._place())
            self._follows.append(self.item.id)
            outbox.put(ItemAdded(self.item, conversation.previous_id(self.item.id), from_reply=True))
            if self.remark is None:  # nobody was waiting for a remark
                self._stopwatch.lap("hold")
                outbox.put(ReplyTimed(self.id, dict(self._stopwatch.stages)))
        return self.item

    def _place(self) -> str:
        """What came while it was being made goes after it, and so still counts as unanswered."""
        return next((id_ for id_ in reversed(self._follows) if id_ in self._state.conversation), "root")

    def _settle_remark(self) -> None:
        """Until now it could wait for another gap. From here it has been said, and is never said again."""
        if self.remark and self.item is None:
            self._state.remarks.said(self.remark)
            if self.remark.result:
                self._state.append(self.remark.result, self._place())

    def _delegate(self) -> None:
        calls = self._producer.calls
        for call in [call for call in calls if call.name not in self._clients_tools]:
            calls.remove(call)
            self.has_called = True
            if item := self._delegations.start(call, self._place()):
                self._follows.append(item.id)

    def _hand_over_calls(self) -> tuple[ToolCall, ...]:
        """Only at the end, as clients ask for the next reply as soon as they have a result."""
        for call in self._producer.calls:
            self._start()
            self.has_called = True
            self._state.append(item := Item("assistant", (call,)), self._place(), from_reply=True)
            self._follows.append(item.id)
        return tuple(self._producer.calls)
