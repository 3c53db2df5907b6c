"""Runs a tick on the model, in a prompt that fits its limits."""

import contextlib
from collections.abc import AsyncGenerator
from dataclasses import replace
from typing import Literal

from duplex import (
    ContextOverflowError,
    Delta,
    Engine,
    MediaLimitError,
    Message,
    Request,
    Sampling,
    SessionView,
)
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
        self._context = engine.limits.context_tokens or _USUAL_CONTEXT_TOKENS
        self._images = chunk_frames + num_frames + _FEWEST_IMAGES_TO_APPEND
        if engine.limits.images is not None:
            self._images = engine.limits.images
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

    async def run(
        self, session: SessionView, system: str, tick: Tick, sampling: Sampling, priority: int
    ) -> AsyncGenerator[Delta, None]:
        """A prompt that is too large, by estimate or by the model's refusal, ends the chunk early."""
        while True:
            answer_tokens = min(sampling.max_tokens, self._context // 4)
            messages, answering = self._messages(system, tick), False
            too_long = count_tokens(messages) + answer_tokens > self._context
            if self.memory.chunk and (too_long or count_images(messages) > self._images):
                self._summarizer.roll_over(session)
                continue
            request = Request(
                messages, replace(sampling, max_tokens=answer_tokens), priority=priority, affinity=session.id
            )
            try:
                async with contextlib.aclosing(self._engine(request)) as deltas:
                    async for delta in deltas:
                        answering = True
                        yield delta
                return
            except MediaLimitError:
                if answering or count_images(messages) <= 1:
                    raise
                self._images = count_images(messages) - 1
            except ContextOverflowError:
                smaller = min(self._context, count_tokens(messages) + answer_tokens) * 7 // 8
                if answering or smaller < _FEWEST_TOKENS:
                    raise
                self._context, self.memory.tokens = smaller, smaller // 4
                if not self.memory.chunk:
                    self._summarizer.roll_over(session)  # which fits the history to the smaller context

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
