"""One call of a conformance check."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Coroutine
from dataclasses import dataclass, replace
from typing import Any

from duplex.adapter import DuplexAdapter, Outcome
from duplex.chat import Engine
from duplex.conversation import Item, UserSpeech
from duplex.errors import describe
from duplex.events import Failure
from duplex.media import SPEECH_RATE, Frame
from duplex.session.config import SessionConfig
from duplex.session.session import DuplexSession
from duplex.testing.observer import Observer
from duplex.testing.rules import BrokenRuleError, Rule
from duplex.testing.scripted import Answer
from duplex.testing.stand_ins import FixedRecognizer, RecordingEngine, SlowVoice, tone

_PATIENCE_S = 300
_STEP_S = 0.25


class Trial:
    """Its methods raise BrokenRuleError. `doing` says what went on, for the error's message."""

    def __init__(self, adapter: DuplexAdapter, engine: RecordingEngine, recognizes: bool) -> None:
        self.engine = engine
        self.adapter = Observer(adapter)
        self.recognizer = FixedRecognizer()
        self.session = DuplexSession(
            self.adapter,
            stt=self.recognizer if recognizes else None,
            tts=SlowVoice(),
            config=SessionConfig(turn_detection=None, spoken=False),
        )
        self.failures: list[str] = []

    @property
    def said(self) -> str:
        return "".join(chunk.text + (chunk.delegation or "") for chunk in self.adapter.chunks)

    @property
    def prompted(self) -> str:
        return "\n".join(text for _, text in self.engine.prompts)

    def forget(self) -> None:
        self.adapter.chunks.clear()
        self.engine.prompts.clear()
        self.failures.clear()

    async def ask(self, text: str) -> None:
        self.session.push_text(text)
        await self.settle("after a typed turn")

    async def speak(self, seconds: float) -> None:
        self.session.push_audio(tone(seconds).samples, rate=SPEECH_RATE)
        self.session.commit_audio()
        await self.request("after a spoken turn")

    async def request(self, doing: str) -> None:
        self.session.request_reply()
        await self.settle(doing)

    async def show(self, frames: list[Frame]) -> None:
        for frame in frames:
            self.session.push_frame(frame)
            await self.settle("during a video")

    async def make_noise(self) -> None:
        for sound in (tone(1, level=0), tone(1), tone(4, level=0)):
            self.session.push_audio(sound.samples, rate=SPEECH_RATE)
        await self.settle("after a noise")

    async def start_early(self, words: str) -> None:
        """What a session does at a pause in mid-turn. A tone cannot pass its detector for a voice."""
        self.session.add_item(Item("system", ("Be brief.",)))
        await self.settle("after a system item")
        if words:
            view = self.adapter.view
            early = replace(view, items=(*view.items, Item("user", (UserSpeech(tone(1), words),))))

            async def throw_away() -> None:
                if self.adapter.should_respond(early):
                    async for _ in self.adapter.respond(early):
                        pass
                    await self.adapter.on_reply_end(view, Outcome.DISCARDED)

            await self.run(throw_away(), "in a reply that started early")

    async def run(self, work: Coroutine[Any, Any, None], doing: str) -> None:
        """Calls the adapter as one of the session's workers would."""
        self.adapter.view.spawn(work)
        await self.settle(doing)

    async def settle(self, doing: str) -> None:
        """Waits until the adapter is at rest. Only while the model fails may the adapter fail too."""
        for _ in range(round(_PATIENCE_S / _STEP_S)):
            calls = self.adapter.calls
            await asyncio.sleep(_STEP_S)
            if self.adapter.broken:
                raise self.adapter.broken
            if self.failures and not self.engine.mishap:
                raise BrokenRuleError(Rule.TAKES_ANY_CALL, f"{doing}, {self.failures[0]}")
            if not self.adapter.running and self.adapter.calls == calls:
                return
        busy = " and ".join(self.adapter.running) or "the adapter"
        raise BrokenRuleError(Rule.ENDS, f"{doing}, {busy} was still running after {_PATIENCE_S} s")

    async def read_events(self) -> None:
        async for event in self.session:
            if isinstance(event, Failure):
                self.failures.append(str(event.error))


@dataclass(frozen=True)
class Subject:
    """The adapter under test."""

    factory: Callable[[Engine], DuplexAdapter]
    answer: Answer

    @contextlib.asynccontextmanager
    async def call(self, recognizes: bool = True) -> AsyncIterator[Trial]:
        engine = RecordingEngine(self.answer)
        try:
            if not isinstance(adapter := self.factory(engine), DuplexAdapter):
                raise TypeError(f"it gave a {type(adapter).__name__}, not a DuplexAdapter")
            trial = Trial(adapter, engine, recognizes)
            await trial.session.__aenter__()
        except Exception as error:
            evidence = f"no call could be made from the factory and an engine: {describe(error)}"
            raise BrokenRuleError(Rule.TAKES_ANY_CALL, evidence) from error
        reader = asyncio.create_task(trial.read_events())
        try:
            yield trial
        finally:
            _, stuck = await asyncio.wait(
                [asyncio.create_task(trial.session.aclose()), reader], timeout=_PATIENCE_S
            )
        if stuck:
            raise BrokenRuleError(Rule.ENDS, "the call could not hang up, as a task ignored its cancellation")
        await asyncio.sleep(_STEP_S)
        if engine.open_for:
            raise BrokenRuleError(Rule.CLOSES_STREAMS, f"one from {engine.open_for[0]} outlived the call")
