"""One reply, from its start to its single end."""

import contextlib
from collections.abc import AsyncGenerator, Callable
from dataclasses import replace

from duplex.adapter import DuplexAdapter, Outcome, SessionView
from duplex.conversation import Conversation, Item, new_id
from duplex.events import (
    ItemAdded,
    ReplyAudio,
    ReplyEnded,
    ReplyStarted,
    ReplyStatus,
    ReplyText,
    ReplyTimed,
)
from duplex.session.config import ReplyOptions, SessionConfig
from duplex.session.outbox import Outbox
from duplex.session.playout import Playout
from duplex.session.producer import Producer
from duplex.session.stopwatch import Stopwatch
from duplex.session.tasks import stray_cancellation_as_error
from duplex.speech import Synthesizer

_LAST_WORDS_S = 0.6


class Reply:
    """Its worker writes only to its own playout. Nothing leaves until the driver calls `pump`."""

    def __init__(
        self,
        number: int,
        request: ReplyOptions | None,
        config: SessionConfig,
        *,
        can_speak: bool,
        conversation: Conversation,
        outbox: Outbox,
        stopwatch: Stopwatch,
        on_output: Callable[[], None],
    ) -> None:
        self.id = new_id("resp")
        self.number = number
        self.request = request
        self.released = self.playing = False
        self.started = False  # whether the reader has been told of it
        self.asked_adapter = False
        self.item: Item | None = None
        self._options = options = request or ReplyOptions()
        self.spoken = can_speak and (config.spoken if options.spoken is None else options.spoken)
        self._voice = options.voice or config.voice
        self._conversation = conversation
        self._outbox = outbox
        self._stopwatch = stopwatch
        self._on_output = on_output
        self._playout = Playout(config.output_rate, config.lead)
        self._producer = Producer(self._playout, stopwatch, on_output)
        self._answers: tuple[Item, ...] = ()
        self._produced = False
        self._error: Exception | None = None

    async def produce(
        self, adapter: DuplexAdapter, view: SessionView, synthesizer: Synthesizer | None
    ) -> None:
        options, self._answers = self._options, view.items
        tokens = options.max_output_tokens or view.max_output_tokens
        view = replace(
            view,
            instructions=view.instructions if options.instructions is None else options.instructions,
            max_output_tokens=None if tokens == "inf" else tokens,
        )
        try:
            if self.request or adapter.should_respond(view):
                self.asked_adapter = True
                chunks = adapter.respond(view)
                async with contextlib.AsyncExitStack() as stack:
                    stack.enter_context(stray_cancellation_as_error())
                    if isinstance(chunks, AsyncGenerator):
                        stack.push_async_callback(chunks.aclose)
                    if self.spoken and synthesizer:
                        await self._producer.speak(chunks, synthesizer, self._voice)
                    else:
                        await self._producer.relay(chunks, with_audio=self.spoken)
        except Exception as error:
            self._error = error  # reported at the end, after what is ready has been played
        self._playout.finish()
        self._produced = True
        self._on_output()

    @property
    def nearly_over(self) -> bool:
        return self._produced and self._playout.seconds_ahead < _LAST_WORDS_S

    def play(self) -> None:
        self.released = self.playing = True
        if self.request:
            self._start()

    def pump(self, now: float) -> bool:
        """Sends what is due, and returns whether the reply is over."""
        if self.playing and not self._outbox.backlogged:
            text, audio = self._playout.take(now)
            if text or audio:
                self._open_item()
            if audio:
                self._outbox.put(ReplyAudio(self.id, audio))
            if text:
                self._outbox.put(ReplyText(self.id, text))
        return self.released and self._produced and self._playout.played_out(now)

    def end(self, status: ReplyStatus) -> Outcome:
        error = None
        if status == "completed" and self._error:
            self._start()
            status, error = "failed", self._outbox.fail("the reply", self._error)
        usage = self._producer.usage
        if self.item:
            heard = self._playout.heard
            whole = status == "completed" and not usage.hit_max_tokens
            content = (heard if self.spoken else heard.transcript,)
            self.item = replace(self.item, content=content, status="completed" if whole else "incomplete")
            if self.item.id in self._conversation:
                self._conversation.replace(self.item)
        if self.started:
            self._outbox.put(ReplyEnded(self.id, status, self.item, usage, error, self._playout.unheard))
        if status == "failed":
            return Outcome.FAILED
        if status == "completed":
            return Outcome.HEARD if self.item else Outcome.SILENT
        return Outcome.CUT if self.item else Outcome.DISCARDED

    def _start(self) -> None:
        if not self.started:
            self.started = True
            self._outbox.put(ReplyStarted(self.id, self.spoken, self._options.metadata))

    def _open_item(self) -> None:
        if self.item is None:
            self._start()
            self.item = Item("assistant", (), status="in_progress")
            # What came while it was being made goes after it, and so still counts as unanswered.
            seen = (item.id for item in reversed(self._answers) if item.id in self._conversation)
            self._conversation.add(self.item, after=next(seen, "root"))
            self._outbox.put(ItemAdded(self.item, self._conversation.previous_id(self.item.id)))
            self._stopwatch.lap("hold")
            self._outbox.put(ReplyTimed(self.id, dict(self._stopwatch.stages)))
