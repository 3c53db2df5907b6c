"""The adapter for a chat model that hears."""

import asyncio
import contextlib
import functools
import itertools
import math
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from dataclasses import replace

from duplex import (
    Audio,
    ChatFunction,
    DuplexAdapter,
    DuplexCapability,
    Frame,
    Generate,
    InputError,
    Item,
    Message,
    OutputChunk,
    Overlap,
    Request,
    Sampling,
    SessionView,
    SetupError,
    Watch,
    as_engine,
)
from duplex.fitting import FEWEST_TOKENS, Budget, Fitter, prompt_tokens
from duplex.runtime.lanes import BACKGROUND_PRIORITY
from duplex_adapters.answers import for_reply, never_empty
from duplex_adapters.audio_chat import commands
from duplex_adapters.audio_chat.monitor import SoundMonitor
from duplex_adapters.audio_chat.policy import AudioChatPolicy
from duplex_adapters.audio_chat.prompt import build_prompt
from duplex_adapters.audio_chat.transcriber import Transcriber
from duplex_adapters.audio_chat.turns import Turn, turns_in, unanswered
from duplex_adapters.audio_chat.window import SoundBudget, Window
from duplex_adapters.tokens import clip, text_tokens
from duplex_adapters.wording import since, system_text

DEFAULT_INSTRUCTIONS = (
    "You are a friendly voice assistant. Answer in one or two short, plain sentences. "
    "If you are asked to listen out for a sound, just agree."
)

_AFTER_THE_REQUEST_S = 0.25  # a client that commits by hand asks for its reply a moment later


class AudioChatAdapter(DuplexAdapter):
    """Sends each turn's sound to `generate`. The class's attributes are the defaults of its arguments.

    `max_clips` and `context_tokens` are lowered to what the engine reports, or refuses.
    """

    max_clips = 1  # in one prompt
    clip_seconds = 30.0  # the most that the model hears of one clip
    tokens_per_second = 25.0
    context_tokens = 8192
    sampling = Sampling()

    def __init__(
        self,
        generate: Generate | ChatFunction,
        *,
        max_clips: int | None = None,
        clip_seconds: float | None = None,
        tokens_per_second: float | None = None,
        context_tokens: int | None = None,
        noises: bool = True,
        sampling: Sampling | None = None,
        policy: AudioChatPolicy | None = None,
    ) -> None:
        self._engine = as_engine(generate)
        self.sampling, self.policy = sampling or self.sampling, policy or AudioChatPolicy()
        if not (isinstance(self.sampling, Sampling) and isinstance(self.policy, AudioChatPolicy)):
            raise InputError("sampling takes a Sampling, and policy an AudioChatPolicy")
        profile = self._engine.profile
        if profile.clips == 0:
            raise SetupError("this adapter needs a model that takes audio, and this model takes none")
        clips = int(_number("max_clips", max_clips, self.max_clips, least=1))
        context = int(_number("context_tokens", context_tokens, self.context_tokens, least=2 * FEWEST_TOKENS))
        self.max_clips = min(clips, profile.clips or clips)
        self.context_tokens = context = min(context, profile.context_tokens or context)
        self.clip_seconds = _number("clip_seconds", clip_seconds, self.clip_seconds, least=3)
        self.tokens_per_second = _number(
            "tokens_per_second", tokens_per_second, self.tokens_per_second, least=1
        )
        tokens = prompt_tokens(context, self.sampling.max_tokens)
        self.clip_seconds = min(self.clip_seconds, max(3.0, tokens / 2 / self.tokens_per_second))
        budget = SoundBudget(tokens, self.max_clips, self.tokens_per_second)
        self._fitter = Fitter(budget, fewest_media=1)
        self._noises = noises
        self._obeyed: str | None = None
        self._window = Window()
        self._transcriber = Transcriber(self._engine, self.clip_seconds)
        self._monitors: dict[Watch, SoundMonitor] = {}

    def capabilities(self) -> DuplexCapability:
        return DuplexCapability(audio_in=True, listens=True)

    async def on_input(self, session: SessionView, item: Item | Frame) -> None:
        if isinstance(item, Item):
            self._obey(session, item)
            room = _room(self._system(session), self._fitter.budget)
            self._window = self._window.fitted(self._turns(session.items), room)

    async def on_transcript(self, session: SessionView, item: Item) -> None:
        self._obey(session, item)

    async def transcribe(self, audio: Audio) -> str:
        await asyncio.sleep(_AFTER_THE_REQUEST_S)
        return await self._transcriber.by_model(audio, BACKGROUND_PRIORITY)

    def should_respond(self, session: SessionView) -> bool:
        return self.policy.should_respond([turn.item for turn in unanswered(self._turns(session.items))])

    def should_barge_in(self, session: SessionView, overlap: Overlap) -> bool:
        return self.policy.should_barge_in(overlap)

    def respond(self, session: SessionView) -> AsyncIterator[OutputChunk]:
        system, turns = self._system(session), self._turns(session.items)
        transcribe = functools.partial(self._transcriber.now, session)

        async def write(budget: SoundBudget) -> tuple[Request, Budget]:
            room = _room(system, budget)
            messages = await build_prompt(system, turns, self._window.fitted(turns, room), room, transcribe)
            request = Request(messages, for_reply(self.sampling, session), affinity=session.id)
            return request, _measure(messages, budget)

        return never_empty(self._fitter.answer(write, self._ask))

    async def listen(self, session: SessionView, sound: Audio) -> AsyncIterator[OutputChunk]:
        self._monitors = {
            watch: self._monitors.get(watch) or SoundMonitor(self._engine, watch, session.id)
            for watch in session.watches
        }
        for monitor in self._monitors.values():
            yield await monitor.listen(sound)

    async def _ask(self, request: Request) -> AsyncGenerator[OutputChunk, None]:
        async with contextlib.aclosing(self._engine(request)) as deltas:
            async for delta in deltas:
                yield OutputChunk(delta.text, usage=delta.usage)

    def _obey(self, session: SessionView, item: Item) -> None:
        """A transcript may come after a later turn's command, which then stands."""
        later = itertools.takewhile(lambda each: each.id != item.id, reversed(session.items))
        if all(each.id != self._obeyed for each in later) and commands.obey(session, item):
            self._obeyed = item.id

    def _turns(self, items: Sequence[Item]) -> list[Turn]:
        return turns_in(since(items, self._window.first), self.clip_seconds, self._noises)

    def _system(self, session: SessionView) -> str:
        instructions = DEFAULT_INSTRUCTIONS if session.instructions is None else session.instructions
        return clip(system_text(instructions, session.items), self._fitter.budget.tokens // 3)


def _number(name: str, given: float | None, default: float, least: int) -> float:
    value = default if given is None else given
    if type(value) not in (int, float) or not least <= value < math.inf:
        raise InputError(f"{name} must be a number of at least {least}, not {value!r}")
    return value


def _room(system: str, budget: SoundBudget) -> SoundBudget:
    return replace(budget, tokens=budget.tokens - text_tokens(system))


def _measure(messages: Sequence[Message], budget: SoundBudget) -> Budget:
    clips = [part for message in messages for part in message.parts if isinstance(part, Audio)]
    tokens = sum(text_tokens(message.text) for message in messages) + sum(map(budget.cost, clips))
    return Budget(tokens, len(clips))
