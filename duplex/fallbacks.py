"""A second model behind the first, which is asked within the same turn."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncGenerator, Awaitable, Callable
from dataclasses import replace
from typing import Any, Generic, TypeVar

from duplex.chat import UNLIMITED, Delta, Engine, Message, Request
from duplex.errors import ContextOverflowError, MediaLimitError, ModelError, SetupError
from duplex.fitting import Budget, Fitter
from duplex.logs import log_failure
from duplex.media import SPEECH_RATE, Audio, Frame
from duplex.media.audio import Samples, join
from duplex.runtime.resource import Resource
from duplex.speech import Recognition, Recognizer, Synthesizer, Transcript, Voice

logger = logging.getLogger(__name__)

PATIENCE_S = 3.0  # then both are at work, and the first to answer is taken
_REST_S = 30.0  # for a model that lost, so that each clause does not wait for it again
_MISTAKES = ("http_401", "http_403", "http_404")
_REFUSALS = ("http_400", "http_422")
_TOO_LARGE = (ContextOverflowError, MediaLimitError)
_CHARACTERS_A_TOKEN = 3

R = TypeVar("R", bound=Resource)
T = TypeVar("T")


class _Pair(Resource, Generic[R]):
    """It starts if either server is up. One that was down is started when it is next asked."""

    _role: str

    def __init__(self, main: R, fallback: R) -> None:
        self.main, self.fallback = main, fallback
        self._unstarted: list[R] = []
        self._rests_until = 0.0

    @property
    def trouble(self) -> str | None:
        return self.fallback.trouble and self.main.trouble

    @property
    def uses_cpu(self) -> bool:
        return self.main.uses_cpu

    async def start(self) -> None:
        for part in (self.main, self.fallback):
            try:
                await part.start()
            except SetupError as error:
                is_down = isinstance(error.__cause__, ModelError) and _status_of(error) not in _MISTAKES
                if self._unstarted or not is_down:
                    raise
                logger.warning("Starting with one %s, as %s", self._role, error)
                self._unstarted.append(part)
        self._describe(self.fallback if self.main in self._unstarted else self.main)

    async def aclose(self) -> None:
        try:
            await self.main.aclose()
        finally:
            await self.fallback.aclose()

    def _describe(self, part: R) -> None:
        """Takes on what is known of the model that callers will mostly meet."""

    def _other(self, part: R) -> R:
        return self.fallback if part is self.main else self.main

    def _in_order(self) -> tuple[R, R]:
        is_resting = asyncio.get_running_loop().time() < self._rests_until
        return (self.fallback, self.main) if is_resting else (self.main, self.fallback)

    async def _either(
        self,
        ask: Callable[[R], AsyncGenerator[T, None]],
        is_answer: Callable[[T], object],
        patience: float | None = PATIENCE_S,
    ) -> AsyncGenerator[T, None]:
        """The stream of whichever model answers first. An answer that has begun is never asked for again."""
        first, second = self._in_order()
        async with contextlib.AsyncExitStack() as stack:
            streams = {
                part: await stack.enter_async_context(contextlib.aclosing(ask(part)))
                for part in (first, second)
            }

            async def begin(part: R) -> tuple[list[T], bool]:
                if part in self._unstarted:
                    await part.start()
                    self._unstarted = []
                    self._describe(self.main)
                head = []
                async for step in streams[part]:
                    head.append(step)
                    if is_answer(step):
                        return head, True
                return head, False

            winner, head = await self._race(first, second, begin, patience)
            await streams[self._other(winner)].aclose()
            for step in head:
                yield step
            async for step in streams[winner]:
                yield step

    async def _race(
        self,
        first: R,
        second: R,
        begin: Callable[[R], Awaitable[tuple[list[T], bool]]],
        patience: float | None,
    ) -> tuple[R, list[T]]:
        tasks = {first: asyncio.ensure_future(begin(first))}

        def has_answered(part: R) -> bool:
            task = tasks.get(part)
            return bool(task and task.done() and not task.exception() and task.result()[1])

        try:
            await asyncio.wait(tasks.values(), timeout=patience)
            error = tasks[first].exception() if tasks[first].done() else None
            # It is for the adapter to fit its prompt to the main model.
            if not (has_answered(first) or (first is self.main and isinstance(error, _TOO_LARGE))):
                tasks[second] = asyncio.ensure_future(begin(second))
            while not any(map(has_answered, tasks)) and not all(task.done() for task in tasks.values()):
                running = [task for task in tasks.values() if not task.done()]
                await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
            winner = next(filter(has_answered, tasks), self.main)
            if winner is second and has_answered(second):
                self._note_loss(first, tasks[first])
            return winner, tasks[winner].result()[0]
        finally:
            for task in tasks.values():
                task.cancel()
            await asyncio.gather(*tasks.values(), return_exceptions=True)

    def _note_loss(self, part: R, task: asyncio.Task[Any]) -> None:
        """A model rests after an outage, and not for one request that it refused or left blank."""
        error = task.exception() if task.done() else ModelError("it gave no answer in time")
        is_out = error is not None and _status_of(error) not in _REFUSALS
        self._rests_until = (
            asyncio.get_running_loop().time() + _REST_S if is_out and part is self.main else 0.0
        )
        cause = error if isinstance(error, Exception) else ModelError("it answered with nothing")
        log_failure(
            logger, f"the {'fallback' if part is self.main else 'main'} {self._role} takes over", cause
        )


class FallbackEngine(_Pair[Engine], Engine):
    """`patience` is how many seconds the main model has to begin, with its thoughts."""

    _role = "chat model"

    def __init__(self, main: Engine, fallback: Engine, patience: float = PATIENCE_S) -> None:
        super().__init__(main, fallback)
        self._patience = patience
        # The fallback's limits stay here. A call that learned them would keep to them after the outage.
        self._fitter = Fitter(Budget(UNLIMITED, UNLIMITED), fewest_media=0)

    def __call__(self, request: Request) -> AsyncGenerator[Delta, None]:
        async def write(budget: Budget) -> tuple[Request, Budget]:
            return _newest_part(request, budget)

        def ask(engine: Engine) -> AsyncGenerator[Delta, None]:
            is_reply = not (request.priority or request.tokens)
            return (
                self._fitter.answer(write, engine)
                if is_reply and engine is self.fallback
                else engine(request)
            )

        # Nobody is waiting for a look, and it may be slow only because it gives way to replies.
        patience = None if request.priority > 0 else self._patience
        return self._either(ask, lambda delta: delta.text.strip() or delta.call, patience)

    async def prepare(self, request: Request) -> None:
        await self._in_order()[0].prepare(request)

    async def tokenize(self, text: str) -> list[int]:
        async def ask(engine: Engine) -> AsyncGenerator[list[int], None]:
            yield await engine.tokenize(text)

        return await _only(self._either(ask, lambda _: True))

    def _describe(self, part: Engine) -> None:
        self.profile, self.works_ahead = part.profile, part.works_ahead


class FallbackRecognizer(_Pair[Recognizer], Recognizer):
    _role = "recognizer"

    async def transcribe(self, audio: Audio, language: str | None) -> str:
        return await self.ask_either(lambda stt: stt.transcribe(audio, language))

    def stream(self, language: str | None, on_partial: Callable[[str], None]) -> Recognition:
        stt = self._in_order()[0]
        if stt in self._unstarted:
            return super().stream(language, on_partial)
        return _Backed(self, stt, stt.stream(language, on_partial), language)

    async def ask_either(self, ask: Callable[[Recognizer], Awaitable[T]]) -> T:
        async def once(stt: Recognizer) -> AsyncGenerator[T, None]:
            yield await ask(stt)

        return await _only(self._either(once, lambda _: True))


class _Backed(Recognition):
    """One recognizer's stream, with its sound kept for the other."""

    def __init__(
        self, pair: FallbackRecognizer, owner: Recognizer, stream: Recognition, language: str | None
    ) -> None:
        self._pair, self._owner, self._stream, self._language = pair, owner, stream, language
        self._sound: list[Samples] = []
        self.is_cheap = stream.is_cheap

    def push(self, audio: Audio) -> None:
        self._sound.append(audio.samples)
        self._stream.push(audio)

    async def flush(self) -> Transcript:
        async def ask(stt: Recognizer) -> Transcript:
            if stt is self._owner:
                return await self._stream.flush()
            return Transcript(await stt.transcribe(Audio(join(self._sound), SPEECH_RATE), self._language))

        return await self._pair.ask_either(ask)

    def close(self) -> None:
        self._stream.close()


class FallbackSynthesizer(_Pair[Synthesizer], Synthesizer):
    _role = "voice"

    def synthesize(self, text: str, voice: Voice) -> AsyncGenerator[Audio, None]:
        return self._either(lambda tts: tts.synthesize(text, voice), lambda audio: audio.seconds)

    def _describe(self, part: Synthesizer) -> None:
        self.language, self.voices = part.language, part.voices


async def _only(stream: AsyncGenerator[T, None]) -> T:
    async with contextlib.aclosing(stream):
        return await anext(stream)


def _status_of(error: BaseException) -> str | None:
    codes = (each.code for each in (error, error.__cause__) if isinstance(each, ModelError))
    return next((code for code in codes if code.startswith("http_")), None)


def _newest_part(request: Request, budget: Budget) -> tuple[Request, Budget]:
    """The request without its oldest turns and pictures, and its size."""
    messages = list(request.messages)

    def tokens() -> int:
        return sum(len(message.text) for message in messages) // _CHARACTERS_A_TOKEN

    while (
        len(turns := [n for n, each in enumerate(messages) if each.role == "user"]) > 1
        and tokens() > budget.tokens
    ):
        del messages[turns[0] : turns[1]]
    frames = [part for message in messages for part in message.parts if isinstance(part, Frame)]
    kept = frames[max(0, len(frames) - budget.media) :]
    for index, each in enumerate(messages):
        parts = [part for part in each.parts if not isinstance(part, Frame) or part in kept]
        messages[index] = Message(each.role, parts, calls=each.calls, call_id=each.call_id)
    return replace(request, messages=messages), Budget(tokens(), len(kept))
