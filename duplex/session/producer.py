"""Turns an adapter's chunks into a playout's pieces, with a voice if it needs one."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable

from duplex.adapter import OutputChunk
from duplex.chat import ToolCall, Usage
from duplex.errors import ModelError
from duplex.session.chunks import call_in
from duplex.session.playout import Playout
from duplex.session.stopwatch import Stopwatch
from duplex.speech import Synthesizer, Voice
from duplex.speech.clauses import ClauseSplitter
from duplex.turns.phrases import has_words

# A clause is cut short only for a slow model: when it has taken this long, and the sound is running out.
_CLAUSE_PATIENCE_S = 0.3
_RUNNING_OUT_S = 0.8
_LONGEST_CLAUSE_S = 180


class Producer:
    """Text and speech take turns, so that models on the same cores do not slow each other."""

    def __init__(
        self,
        playout: Playout,
        stopwatch: Stopwatch,
        on_output: Callable[[], None],
        on_call: Callable[[ToolCall], None],
    ) -> None:
        self._playout, self._stopwatch = playout, stopwatch
        self._on_output, self._on_call = on_output, on_call
        self.usage = self._earlier = Usage()

    def begin_round(self, separator: str) -> None:
        """The model is asked again, and goes on from what it has said."""
        self._earlier = self.usage
        self._playout.begin(separator)
        self._playout.end()

    async def relay(self, chunks: AsyncIterator[OutputChunk], with_audio: bool) -> None:
        """For text replies, and for an adapter's own voice."""
        async for chunk in chunks:
            self._note(chunk)
            self._playout.begin(chunk.text)
            if chunk.audio and with_audio:
                self._playout.add(chunk.audio)
            self._playout.end()
            await self._offer()

    async def speak(self, chunks: AsyncIterator[OutputChunk], synthesizer: Synthesizer, voice: Voice) -> None:
        clock, splitter = asyncio.get_running_loop().time, ClauseSplitter()
        clause_began = None
        async for chunk in chunks:
            self._note(chunk)
            if not chunk.text:
                continue
            clause_began = clock() if clause_began is None else clause_began
            pieces = splitter.feed(chunk.text)
            slow = clock() - clause_began >= _CLAUSE_PATIENCE_S
            if not pieces and slow and self._playout.seconds_ahead < _RUNNING_OUT_S:
                pieces = splitter.hurry()
            for piece in pieces:
                await self._say(piece, synthesizer, voice)
                clause_began = None
        for piece in splitter.flush():
            await self._say(piece, synthesizer, voice)

    async def _say(self, piece: str, synthesizer: Synthesizer, voice: Voice) -> None:
        self._stopwatch.lap("first_clause")
        self._playout.begin(piece)
        if has_words(piece):
            async with contextlib.aclosing(synthesizer.synthesize(piece.strip(), voice)) as sounds:
                async for audio in sounds:
                    if self._playout.seconds_ahead > _LONGEST_CLAUSE_S:
                        raise ModelError(f"the voice made over {_LONGEST_CLAUSE_S} s of sound for one clause")
                    self._stopwatch.lap("synthesis")
                    self._playout.add(audio)
                    self._on_output()
        self._playout.end()
        await self._offer()

    async def _offer(self) -> None:
        self._on_output()
        await self._playout.wait_for_room()

    def _note(self, chunk: OutputChunk) -> None:
        if call := call_in(chunk):
            self._on_call(call)
        if usage := chunk.usage:
            self.usage = Usage(
                prompt_tokens=self._earlier.prompt_tokens + usage.prompt_tokens,
                cached_tokens=self._earlier.cached_tokens + usage.cached_tokens,
                output_tokens=self._earlier.output_tokens + usage.output_tokens,
                hit_max_tokens=usage.hit_max_tokens,
            )
        if chunk.text or chunk.audio:
            self._stopwatch.lap("first_token")
