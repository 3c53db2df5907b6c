"""The cascade adapter."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace

from duplex import (
    ChatFunction,
    ContextOverflowError,
    DuplexAdapter,
    DuplexCapability,
    Frame,
    Generate,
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
from duplex_adapters.cascade.prompt import Budget, build_prompt, measure

DEFAULT_INSTRUCTIONS = "You are a friendly voice assistant. Answer in one or two short, plain sentences."

_DEFAULT_CONTEXT_TOKENS = 8192
_FEWEST_TOKENS = 128
_STALE_FRAME_S = 15.0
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
        self._context = context = context_tokens or limits.context_tokens or _DEFAULT_CONTEXT_TOKENS
        images = max_images if limits.images is None else min(max_images, limits.images)
        self._budget = Budget(context - min(self._sampling.max_tokens, context // 2), images)
        self._newest: _Sighting | None = None
        self._prepared: _Sighting | None = None
        self._under_way: _Sighting | None = None
        self._to_prepare: SessionView | None = None
        self._preparing: asyncio.Task[None] | None = None

    def capabilities(self) -> DuplexCapability:
        return DuplexCapability(video_in=self._budget.images > 0)

    async def on_input(self, session: SessionView, item: Item | Frame) -> None:
        if isinstance(item, Frame):
            self._newest = _Sighting(item, asyncio.get_running_loop().time())
            self._work_ahead(session)
        elif item.frames:
            self._newest = self._prepared = self._under_way = None  # the picture is newer than any frame
            self._work_ahead_afresh(session)

    async def on_reply_end(self, session: SessionView, outcome: Outcome) -> None:
        if outcome in (Outcome.HEARD, Outcome.CUT):
            self._work_ahead_afresh(session)

    async def respond(self, session: SessionView) -> AsyncIterator[OutputChunk]:
        frame, budget = self._frame_for(session), self._budget
        while True:
            request, answering = self._request(session, frame, budget), False
            try:
                async with contextlib.aclosing(self._engine(request)) as deltas:
                    async for delta in deltas:
                        self._budget = budget  # a fact about the model, even if this reply is thrown away
                        text = delta.text if answering else delta.text.lstrip()
                        answering |= bool(text)
                        yield OutputChunk(text, usage=delta.usage)
                return
            except (ContextOverflowError, MediaLimitError) as refusal:
                if answering:
                    raise
                asks_for_more = request.sampling.max_tokens > self._sampling.max_tokens
                if asks_for_more and isinstance(refusal, ContextOverflowError):
                    session = replace(session, max_output_tokens=None)
                elif smaller := _shrink(budget, refusal, measure(request.messages)):
                    budget = smaller
                else:
                    raise

    def _frame_for(self, session: SessionView) -> Frame | None:
        """A spoken turn takes a recent frame that is encoded, or else under way, over the newest."""
        newest = self._newest if session.frame else None
        spoken = any(isinstance(part, UserSpeech) for item in session.items[-1:] for part in item.content)
        for earlier in (self._prepared, self._under_way):
            if newest and earlier and spoken and newest.arrived - earlier.arrived < _STALE_FRAME_S:
                return earlier.frame
        return newest.frame if newest else None

    def _request(self, session: SessionView, frame: Frame | None, budget: Budget) -> Request:
        instructions = DEFAULT_INSTRUCTIONS if session.instructions is None else session.instructions
        messages = build_prompt(instructions, session.items, frame, budget)
        room = self._context - min(measure(messages).tokens, budget.tokens)
        max_tokens = min(session.max_output_tokens or self._sampling.max_tokens, room)
        return Request(messages, replace(self._sampling, max_tokens=max_tokens), affinity=session.id)

    def _work_ahead(self, session: SessionView) -> None:
        if self._engine.works_ahead:
            self._to_prepare = session
            if self._preparing is None or self._preparing.done():
                self._preparing = session.spawn(self._prepare_newest())

    def _work_ahead_afresh(self, session: SessionView) -> None:
        """The history has changed. Reading it with the frame that is ready comes before any new frame."""

        async def prepare() -> None:
            if self._prepared and session.frame:
                await self._prepare(session, self._prepared)
            await self._prepare_newest()

        if self._engine.works_ahead:
            if self._preparing:
                self._preparing.cancel()
            self._to_prepare, self._preparing = session, session.spawn(prepare())

    async def _prepare_newest(self) -> None:
        while session := self._to_prepare:
            self._to_prepare = None
            await self._prepare(session, self._newest if session.frame else None)
            await asyncio.sleep(_REST_S)

    async def _prepare(self, session: SessionView, sighting: _Sighting | None) -> None:
        self._under_way, frame = sighting, sighting.frame if sighting else None
        with contextlib.suppress(ModelError):  # the next reply meets the same error, and reports it
            await self._engine.prepare(self._request(session, frame, self._budget))
            self._prepared = self._under_way


def _shrink(budget: Budget, refusal: ModelError, refused: Budget) -> Budget | None:
    if isinstance(refusal, MediaLimitError):
        return replace(budget, images=refused.images - 1) if refused.images else None
    tokens = min(budget.tokens, refused.tokens) * 3 // 4
    return replace(budget, tokens=tokens) if tokens >= _FEWEST_TOKENS else None
