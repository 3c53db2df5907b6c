"""The cascade adapter."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace

from duplex import (
    ContextOverflowError,
    DuplexAdapter,
    DuplexCapability,
    Frame,
    Item,
    MediaLimitError,
    ModelError,
    Outcome,
    OutputChunk,
    Request,
    Sampling,
    SessionView,
    UserSpeech,
    as_engine,
)
from duplex.chat import ChatFunction, Generate
from duplex_adapters.cascade.prompt import Budget, build_prompt, measure

DEFAULT_INSTRUCTIONS = "You are a friendly voice assistant. Answer in one or two short, plain sentences."

_DEFAULT_CONTEXT_TOKENS = 8192
_FEWEST_TOKENS = 128
_STALE_FRAME_S = 5.0
_REST_S = 0.25  # between frames that are prepared, so that a camera does not take the whole machine


@dataclass(frozen=True)
class _Sighting:
    frame: Frame
    arrived: float


class CascadeAdapter(DuplexAdapter):
    """Answers each turn with `generate`: an engine, a generate function or `async def f(messages) -> str`.

    The prompt holds the newest video frame and up to `max_images` pictures in all.
    `context_tokens` defaults to what the engine reports.
    """

    def __init__(
        self,
        generate: Generate | ChatFunction,
        *,
        sampling: Sampling | None = None,
        context_tokens: int | None = None,
        max_images: int = 4,
    ) -> None:
        self._engine = as_engine(generate)
        self._sampling = sampling or Sampling()
        limits = self._engine.limits
        context = context_tokens or limits.context_tokens or _DEFAULT_CONTEXT_TOKENS
        images = max_images if limits.images is None else min(max_images, limits.images)
        self._budget = Budget(context - min(self._sampling.max_tokens, context // 2), images)
        self._newest: _Sighting | None = None
        self._prepared: _Sighting | None = None
        self._to_prepare: SessionView | None = None
        self._preparing: asyncio.Task[None] | None = None

    def capabilities(self) -> DuplexCapability:
        return DuplexCapability(video_in=self._budget.images > 0)

    async def on_input(self, session: SessionView, item: Item | Frame) -> None:
        if isinstance(item, Frame):
            self._newest = _Sighting(item, asyncio.get_running_loop().time())
            self._work_ahead(session)
        elif item.frames:
            self._newest = self._prepared = None  # the picture is newer than any frame
            self._work_ahead(session)

    async def on_reply_end(self, session: SessionView, outcome: Outcome) -> None:
        if outcome in (Outcome.HEARD, Outcome.CUT):
            self._work_ahead(session)

    async def respond(self, session: SessionView) -> AsyncIterator[OutputChunk]:
        frame = self._frame_for(session)
        while True:
            request, answering = self._request(session, frame), False
            try:
                async with contextlib.aclosing(self._engine(request)) as deltas:
                    async for delta in deltas:
                        text = delta.text if answering else delta.text.lstrip()
                        answering |= bool(text)
                        yield OutputChunk(text, usage=delta.usage)
                return
            except (ContextOverflowError, MediaLimitError) as refusal:
                if answering or not self._shrink_budget(refusal, measure(request.messages)):
                    raise

    def _frame_for(self, session: SessionView) -> Frame | None:
        """A spoken turn does not wait for the newest frame to be encoded, if a recent one is."""
        newest, prepared = self._newest if session.frame else None, self._prepared
        spoken = any(isinstance(part, UserSpeech) for item in session.items[-1:] for part in item.content)
        if newest and prepared and spoken and newest.arrived - prepared.arrived < _STALE_FRAME_S:
            return prepared.frame
        return newest.frame if newest else None

    def _request(self, session: SessionView, frame: Frame | None) -> Request:
        instructions = DEFAULT_INSTRUCTIONS if session.instructions is None else session.instructions
        sampling = replace(self._sampling, max_tokens=session.max_output_tokens or self._sampling.max_tokens)
        messages = build_prompt(instructions, session.items, frame, self._budget)
        return Request(messages, sampling, affinity=session.id)

    def _shrink_budget(self, refusal: ModelError, refused: Budget) -> bool:
        """What a refusal teaches is about the model, so it holds even if this reply is thrown away."""
        if isinstance(refusal, MediaLimitError):
            self._budget = replace(self._budget, images=max(0, refused.images - 1))
            return refused.images > 0
        tokens = min(self._budget.tokens, refused.tokens) * 3 // 4
        if tokens >= _FEWEST_TOKENS:
            self._budget = replace(self._budget, tokens=tokens)
        return tokens >= _FEWEST_TOKENS

    def _work_ahead(self, session: SessionView) -> None:
        if self._engine.works_ahead:
            self._to_prepare = session
            if self._preparing is None or self._preparing.done():
                self._preparing = session.spawn(self._prepare())

    async def _prepare(self) -> None:
        while session := self._to_prepare:
            sighting, self._to_prepare = self._newest if session.frame else None, None
            with contextlib.suppress(ModelError):  # the next reply meets the same error, and reports it
                await self._engine.prepare(self._request(session, sighting.frame if sighting else None))
                self._prepared = sighting if self._newest else None
            await asyncio.sleep(_REST_S)
