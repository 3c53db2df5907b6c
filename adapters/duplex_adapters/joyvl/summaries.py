"""Has the model write the memory's notes, in the background."""

import asyncio
import contextlib
import logging
from collections import deque
from collections.abc import Callable

from duplex import Engine, Frame, Message, ModelError, Request, Sampling, SessionView
from duplex.logs import log_failure
from duplex.runtime.lanes import BACKGROUND_PRIORITY
from duplex_adapters.joyvl.layouts import Tick, timed_frames
from duplex_adapters.joyvl.memory import Memory, Note, Sources
from duplex_adapters.joyvl.output import OutputParser, plain
from duplex_adapters.tokens import clip

logger = logging.getLogger(__name__)

_MOST_WAITING = 4  # past it, the oldest note keeps its stand-in
_TIMEOUT_S = 120.0
_SAMPLING = Sampling(max_tokens=200, repetition_penalty=1.1, skip_special_tokens=False)
_ROLE = "You keep the written record of a long video. Reply with one short paragraph of plain facts."
_SUMMARIZE = "Record who and what was there, what happened, and at what times."
_MERGE = "Merge these records into one. Keep the people, things, events and times that may be asked about."


class Summarizer:
    """`most_frames` says how many frames one of its prompts may hold."""

    def __init__(self, engine: Engine, memory: Memory, most_frames: Callable[[], int]) -> None:
        self._engine = engine
        self._memory = memory
        self._most_frames = most_frames
        self._waiting: deque[tuple[Note, Sources]] = deque(maxlen=_MOST_WAITING)
        self._worker: asyncio.Task[None] | None = None

    def roll_over(self, session: SessionView) -> None:
        self._waiting += self._memory.roll_over()
        if self._worker is None or self._worker.done():
            self._worker = session.spawn(self._work(session.id))

    async def _work(self, affinity: str) -> None:
        while self._waiting:
            note, sources = self._waiting.popleft()
            try:
                async with asyncio.timeout(_TIMEOUT_S):
                    note.text = await self._write(sources, affinity) or note.text
            except ModelError as error:
                log_failure(logger, "only what was said is kept, as a summary failed", error)
            except TimeoutError:
                logger.warning("only what was said is kept, as a summary took over %g s", _TIMEOUT_S)
            self._memory.note_written()

    async def _write(self, sources: Sources, affinity: str) -> str:
        content: list[str | Frame]
        if ticks := [source for source in sources if isinstance(source, Tick)]:
            said = "\n".join(f"Said at {tick.time:.0f} s: {plain(tick.said)}" for tick in ticks if tick.said)
            content = [*timed_frames(ticks, self._most_frames()), clip(said, self._memory.tokens), _SUMMARIZE]
        else:
            content = [clip("\n".join(map(str, sources)), 2 * self._memory.tokens), _MERGE]
        messages = [Message("system", _ROLE), Message("user", content)]
        request = Request(messages, _SAMPLING, priority=BACKGROUND_PRIORITY, affinity=affinity)
        parser = OutputParser()  # the model may answer in the forms that it was trained on
        async with contextlib.aclosing(self._engine(request)) as deltas:
            async for delta in deltas:
                parser.feed(delta.text)
        parser.finish()
        return parser.speech.strip()
