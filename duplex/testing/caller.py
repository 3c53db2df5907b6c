"""A scripted caller, for testing an agent in plain pytest."""

import asyncio
import contextlib
import json
from collections.abc import Coroutine, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

import numpy as np

from duplex import events
from duplex.agent import Agent
from duplex.chat import Generate, arguments_of
from duplex.conversation import Item
from duplex.engines import as_engine
from duplex.media import SPEECH_RATE, Audio
from duplex.models import Models, choose_synthesizer
from duplex.session.toolbox import ASKING, NOT_STARTED
from duplex.speech import Synthesizer, Voice
from duplex.testing.clock import VirtualLoop, threads_in_step
from duplex.testing.scripted import ScriptedModel
from duplex.testing.stand_ins import FixedRecognizer, PlainVoice, tone

T = TypeVar("T")

_STEP_S = 0.02
_QUIET_S = 1.0
_LONGEST_WAIT_S = 150.0


@dataclass(frozen=True)
class ToolRun:
    name: str
    arguments: dict[str, Any]
    result: str


class Caller:
    """Calls `agent` inside `with`, and waits for its greeting. `caller` is what it gets as `call.caller`.

    `model` is a generate function, such as a ScriptedModel. Then voices are stand-ins and time is virtual.
    Or it is a Models, which is started for this call, and then real speech goes in, in real time.
    A step raises the error of a model that failed, and TimeoutError if the agent does not fall silent.
    """

    def __init__(
        self, agent: Agent, model: Generate | Models, *, caller: Mapping[str, Any] | None = None
    ) -> None:
        self._details, self._is_real = caller, isinstance(model, Models)
        self._recognizer = FixedRecognizer()
        if not isinstance(model, Models):
            model = Models(llm=as_engine(_past_warm_up(model)), stt=self._recognizer, tts=PlainVoice())
        self._models = replace(model, agent=agent)
        self._cleanup = contextlib.AsyncExitStack()
        self._unsent = np.zeros(0, np.float32)
        self._voice: Synthesizer | None = None
        self.said: list[str] = []  # by the agent, as far as each reply was heard
        self.hung_up = False
        self.transferred_to: str | None = None

    def __enter__(self) -> Self:
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop if self._is_real else VirtualLoop)
        try:
            self._run(self._open())
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.closing(self._runner):
            self._run(self._cleanup.aclose())

    def type(self, text: str, *, wait: bool = True) -> str:
        """A typed turn. Returns all that the agent says to it, or without `wait` at once."""
        return self._run(self._turn(self._type(text), wait))

    def speak(self, words: str | Audio, *, wait: bool = True) -> str:
        """A spoken turn, likewise. Real models get a text in their own voice, or else a recording."""
        return self._run(self._turn(self._speak(words), wait))

    def press(self, keys: str, *, wait: bool = True) -> str:
        """Presses each of a telephone's `keys`, such as "12#", likewise."""
        return self._run(self._turn(self._press(keys), wait))

    def wait(self, seconds: float) -> str:
        """Stays silent. Returns the replies that ended meanwhile."""
        before = len(self.said)
        self._run(self._pass(seconds))
        return " ".join(self.said[before:])

    @property
    def items(self) -> tuple[Item, ...]:
        return self._session.items

    @property
    def runs(self) -> list[ToolRun]:
        """The tools that ran and returned. Not one that failed, or that still waits for a yes."""
        done = {i.result.call_id: i.result.text for i in self.items if i.result and i.status == "completed"}
        calls = (item.call for item in self.items if item.call and item.call.id in done)
        return [ToolRun(call.name, arguments_of(call) or {}, done[call.id]) for call in calls]

    def assert_said(self, words: str) -> None:
        """That some reply held `words`, in any case."""
        __tracebackhide__ = True
        if not any(words.casefold() in reply.casefold() for reply in self.said):
            raise AssertionError(f"the agent never said {words!r}\n{self._transcript()}")

    def assert_ran(self, name: str, /, **arguments: object) -> None:
        """That the tool ran and returned, with at least these arguments."""
        __tracebackhide__ = True
        wanted = json.loads(json.dumps(arguments, default=str))
        if not any(run.name == name and run.arguments | wanted == run.arguments for run in self.runs):
            raise AssertionError(f"{name} never ran with {wanted}\n{self._transcript()}")

    def assert_not_ran(self, name: str) -> None:
        """That the tool never began. One that failed, or is still running, did."""
        __tracebackhide__ = True
        results = (item.result for item in self.items if item.result)
        held_back = {each.call_id for each in results if each.text.endswith((ASKING, NOT_STARTED))}
        if any(item.call and item.call.name == name and item.call.id not in held_back for item in self.items):
            raise AssertionError(f"{name} ran\n{self._transcript()}")

    def _transcript(self) -> str:
        def text(item: Item) -> str:
            if item.call:
                return f"{item.call.name} {item.call.arguments}"
            return item.result.text if item.result else item.text

        return "\n".join(f"  {item.role}: {text(item)}" for item in self.items)

    def _run(self, work: Coroutine[Any, Any, T]) -> T:
        with contextlib.nullcontext() if self._is_real else threads_in_step():
            return self._runner.run(work)

    async def _open(self) -> None:
        models = await self._cleanup.enter_async_context(self._models)
        self._session = models.session(caller=self._details)
        self._session.can_transfer = True
        await self._cleanup.enter_async_context(self._session)
        await self._settle()

    async def _turn(self, act: Coroutine[Any, Any, None], wait: bool) -> str:
        before = len(self.said)
        await act
        if wait:
            await self._settle()
        return " ".join(self.said[before:])

    async def _type(self, text: str) -> None:
        self._session.push_text(text)

    async def _press(self, keys: str) -> None:
        for key in keys:
            self._session.press_key(key)
            await self._pass(_STEP_S)

    async def _speak(self, words: str | Audio) -> None:
        if not self._is_real:
            if not isinstance(words, str):
                raise TypeError("a recording needs real models: give Caller a Models")
            self._recognizer.words = words
            self._session.interrupt()
            self._session.clear_audio()
            self._session.push_audio(tone(0.5).samples, rate=SPEECH_RATE)
            self._session.commit_audio()
            self._session.request_reply()
            return
        for audio in await self._voiced(words) if isinstance(words, str) else [words]:
            self._unsent = np.concatenate([self._unsent, audio.resampled(SPEECH_RATE).samples])
        await self._pass(len(self._unsent) / SPEECH_RATE)

    async def _voiced(self, text: str) -> list[Audio]:
        if self._voice is None:
            if (voice := choose_synthesizer(self._models)) is None:
                raise TypeError("these models have no voice: give speak a recording")
            self._voice = (
                voice if voice is self._models.tts else await self._cleanup.enter_async_context(voice)
            )
        return [audio async for audio in self._voice.synthesize(text, Voice())]

    async def _settle(self) -> None:
        """Until the agent has hung up, or has answered and has nothing more to do."""
        async with asyncio.timeout(_LONGEST_WAIT_S):
            await self._pass(_QUIET_S / 2)
            while not self.hung_up and self._session.idle_seconds < _QUIET_S:
                await self._pass(_STEP_S)

    async def _pass(self, seconds: float) -> None:
        clock, size = asyncio.get_running_loop().time, round(_STEP_S * SPEECH_RATE)
        began = clock()
        for step in range(1, round(seconds / _STEP_S) + 1):
            await asyncio.sleep(began + step * _STEP_S - clock())
            sound, self._unsent = self._unsent[:size], self._unsent[size:]
            self._session.push_audio(np.pad(sound, (0, size - len(sound))), rate=SPEECH_RATE)
            for event in self._session.poll():
                self._note(event)

    def _note(self, event: events.SessionEvent) -> None:
        match event:
            case events.Failure(error):
                raise error
            case events.ReplyEnded(item=Item() as item) if item.text:
                self.said.append(item.text)
            case events.HungUp(transfer_to):
                self.hung_up, self.transferred_to = True, transfer_to


def _past_warm_up(model: Generate) -> Generate:
    """Models asks once as it starts, which must not use up a line of the script."""
    models = iter([ScriptedModel()])
    return lambda request: next(models, model)(request)
