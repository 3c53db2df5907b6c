"""Learns a model's limits from its refusals, by asking again with a smaller prompt."""

import contextlib
from collections.abc import AsyncGenerator, Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from duplex import ContextOverflowError, MediaLimitError, ModelError, OutputChunk, Request

FEWEST_TOKENS = 128


@dataclass(frozen=True)
class Budget:
    """What a prompt may hold, or what it does."""

    tokens: int
    media: int  # images or clips


B = TypeVar("B", bound=Budget)


class Fitter(Generic[B]):
    """`ask` runs a request. Of `context_tokens`, the answer may have what the prompt leaves."""

    def __init__(
        self,
        ask: Callable[[Request], AsyncGenerator[OutputChunk, None]],
        budget: B,
        context_tokens: int,
        fewest_media: int,
    ) -> None:
        self.budget = budget
        self._ask = ask
        self._context_tokens = context_tokens
        self._fewest_media = fewest_media

    async def answer(
        self, write: Callable[[B], Awaitable[tuple[Request, Budget]]], max_tokens: int | None
    ) -> AsyncGenerator[OutputChunk, None]:
        """`write` gives a request within a budget, and its size. `max_tokens` replaces the request's own."""
        budget = self.budget
        while True:
            request, size = await write(budget)
            usual, room = request.sampling, self._context_tokens - min(size.tokens, budget.tokens)
            sampling = replace(usual, max_tokens=min(max_tokens or usual.max_tokens, room))
            answering = False
            try:
                async with contextlib.aclosing(self._ask(replace(request, sampling=sampling))) as chunks:
                    async for chunk in chunks:
                        self.budget = budget  # a fact about the model, even if this reply is thrown away
                        text = chunk.text if answering else chunk.text.lstrip()
                        answering |= bool(text or chunk.audio or chunk.call)
                        yield replace(chunk, text=text)
                return
            except (ContextOverflowError, MediaLimitError) as refusal:
                if answering:
                    raise
                if sampling.max_tokens > usual.max_tokens and isinstance(refusal, ContextOverflowError):
                    max_tokens = None  # a long answer gives way before the prompt does
                elif smaller := self._shrink(budget, refusal, size):
                    budget = smaller
                else:
                    raise

    def _shrink(self, budget: B, refusal: ModelError, refused: Budget) -> B | None:
        if isinstance(refusal, MediaLimitError):
            return replace(budget, media=refused.media - 1) if refused.media > self._fewest_media else None
        tokens = min(budget.tokens, refused.tokens) * 3 // 4
        return replace(budget, tokens=tokens) if tokens >= FEWEST_TOKENS else None
