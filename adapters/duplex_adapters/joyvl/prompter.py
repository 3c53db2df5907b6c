"""Runs a tick on the model, in a prompt that fits its limits."""

from collections.abc import AsyncGenerator
from dataclasses import replace
from typing import Literal

from duplex import (
    Delta,
    Engine,
    Message,
    Request,
    Sampling,
    SessionView,
)
from duplex.fitting import Budget, Fitter, prompt_tokens
from duplex_adapters.joyvl import layouts
from duplex_adapters.joyvl.layouts import Tick, count_tokens
from duplex_adapters.joyvl.memory import Memory
from duplex_adapters.joyvl.summaries import Summarizer
from duplex_adapters.tokens import count_images

Layout = Literal["auto", "append", "sampled"]

_USUAL_CONTEXT_TOKENS = 131_072
_FEWEST_TOKENS = 1024
_FEWEST_IMAGES_TO_APPEND = 16  # with fewer, a chunk would be summarized every few seconds
_SUMMARY_FRAMES = 8
_FRAME_TOKENS = 280


class Prompter:
    def __init__(self, engine: Engine, layout: Layout, num_frames: int, chunk_frames: int) -> None:
        self._engine = engine
        self._layout = layout
        self._num_frames = num_frames
        self._chunk_frames = chunk_frames
        self._context = engine.profile.context_tokens or _USUAL_CONTEXT_TOKENS
        self._images = chunk_frames + num_frames + _FEWEST_IMAGES_TO_APPEND
        if engine.profile.images is not None:
            self._images = engine.profile.images
        self._fitter = Fitter(
            Budget(self._context, self._images), fewest_media=1, fewest_tokens=_FEWEST_TOKENS
        )
        self.memory = Memory(self._context // 4)
        self._summarizer = Summarizer(engine, self.memory, lambda: self._fitting(_SUMMARY_FRAMES))

    @property
    def frames_per_tick(self) -> int:
        return self._fitting(self._num_frames)

    @property
    def query_tokens(self) -> int:
        return self._context // 8

    def roll_over_if_full(self, session: SessionView) -> None:
        memory = self.memory
        if memory.frames_in_chunk >= self._chunk_frames or len(memory.chunk) >= 2 * self._chunk_frames:
            self._summarizer.roll_over(session)

    def run(
        self, session: SessionView, system: str, tick: Tick, sampling: Sampling, priority: int
    ) -> AsyncGenerator[Delta, None]:
        """A prompt that is too large, by estimate or by the model's refusal, ends the chunk early."""

        async def write(budget: Budget) -> tuple[Request, Budget]:
            is_smaller = budget.tokens < self._context
            self._context, self._images = min(self._context, budget.tokens), min(self._images, budget.media)
            self.memory.tokens = self._context // 4
            answer_tokens = self._context - prompt_tokens(self._context, sampling.max_tokens)
            messages = self._messages(system, tick)
            is_over = (
                count_tokens(messages) + answer_tokens > self._context
                or count_images(messages) > self._images
            )
            if (
                is_over if self.memory.chunk else is_smaller
            ):  # with no chunk, this fits the history to the context
                self._summarizer.roll_over(session)
                messages = self._messages(system, tick)
            fitted = replace(sampling, max_tokens=sampling.max_tokens and answer_tokens)
            request = Request(messages, fitted, priority=priority, affinity=session.id)
            return request, Budget(count_tokens(messages) + answer_tokens, count_images(messages))

        return self._fitter.answer(write, self._engine)

    def _messages(self, system: str, tick: Tick) -> list[Message]:
        memory, most = self.memory, self.frames_per_tick
        ticks = [*memory.chunk, replace(tick, frames=tick.frames[-most:])]
        few_images = self._layout == "auto" and self._images < _FEWEST_IMAGES_TO_APPEND
        if self._layout == "sampled" or few_images:
            talk = layouts.sampled(memory.history, memory.query, ticks, most)
        else:
            talk = layouts.append_only(memory.opening_history, memory.opening_query, ticks)
        return [Message("system", system), *talk]

    def _fitting(self, frames: int) -> int:
        return max(1, min(frames, self._images, self._context // 3 // _FRAME_TOKENS))
