"""Learns a model's limits from its refusals, by asking again with a smaller prompt."""

import contextlib
from collections.abc import AsyncGenerator, Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from duplex.chat import Request
from duplex.errors import ContextOverflowError, MediaLimitError, ModelError

FEWEST_TOKENS = 128
_ANSWER_TOKENS = 256  # the room that a prompt leaves, for an answer with no limit of its own


@dataclass(frozen=True)
class Budget:
    """What a prompt may hold, or what it does."""

    tokens: int
    media: int  # images or clips


B = TypeVar("B", bound=Budget)
T = TypeVar("T")


def prompt_tokens(context_tokens: int, max_tokens: int | None) -> int:
    return context_tokens - min(max_tokens or _ANSWER_TOKENS, context_tokens // 2)


class Fitter(Generic[B]):
    """`budget` shrinks for good once a smaller prompt has been taken."""

    def __init__(self, budget: B, *, fewest_media: int, fewest_tokens: int = FEWEST_TOKENS) -> None:
        self.budget = budget
        self._fewest = Budget(fewest_tokens, fewest_media)

    async def answer(
        self,
        write: Callable[[B], Awaitable[tuple[Request, Budget]]],
        ask: Callable[[Request], AsyncGenerator[T, None]],
    ) -> AsyncGenerator[T, None]:
        """`write` gives a request within a budget, and its size. `ask` runs it."""
        budget, has_limit = self.budget, True
        while True:
            request, size = await write(budget)
            if not has_limit:
                request = replace(request, sampling=replace(request.sampling, max_tokens=None))
            answering = False
            try:
                async with contextlib.aclosing(ask(request)) as steps:
                    async for step in steps:
                        self.budget = budget  # a fact about the model, even if this answer is thrown away
                        answering = True
                        yield step
                return
            except (ContextOverflowError, MediaLimitError) as refusal:
                if answering:
                    raise
                is_long = (request.sampling.max_tokens or 0) > _ANSWER_TOKENS
                if is_long and isinstance(refusal, ContextOverflowError):
                    has_limit = False  # the context may end the answer sooner than its limit would
                elif smaller := self._shrink(budget, refusal, size):
                    budget = smaller
                else:
                    raise

    def _shrink(self, budget: B, refusal: ModelError, refused: Budget) -> B | None:
        if isinstance(refusal, MediaLimitError):
            return replace(budget, media=refused.media - 1) if refused.media > self._fewest.media else None
        tokens = min(budget.tokens, refused.tokens) * 3 // 4
        return replace(budget, tokens=tokens) if tokens >= self._fewest.tokens else None
