"""Turns an adapter's chunks into a playout's pieces, with a voice if it needs one."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import replace

from duplex.adapter import OutputChunk
from duplex.chat import ToolCall, Usage
from duplex.errors import ModelError
from duplex.runtime.streams import within
from duplex.session.chunks import call_in
from duplex.session.playout import Playout
from duplex.session.stopwatch import Stopwatch
from duplex.speech import Synthesizer, Voice
from duplex.speech.clauses import ClauseSplitter
from duplex.speech.english import normalize
from duplex.speech.installed import assumed_language
from duplex.speech.language import language_of
from duplex.speech.rewrites import spoken_form
from duplex.turns.phrases import has_words

# A clause is cut short only for a slow model: when it has taken this long, and the sound is running out.
_CLAUSE_PATIENCE_S = 0.3
_RUNNING_OUT_S = 0.8
_LONGEST_CLAUSE_S = 180
# After this long a stop is taken to end its sentence. Even a slow model is quicker from "$3." to "50".
_STALL_S = 0.8
_REMEMBERED_CHARACTERS = 300


class Producer:
    """Text and speech take turns, so that models on the same cores do not slow each other."""

    def __init__(
        self,
        playout: Playout,
        stopwatch: Stopwatch,
        on_output: Callable[[], None],
        on_call: Callable[[ToolCall], None],
        timeout: float,
    ) -> None:
        self._playout, self._stopwatch = playout, stopwatch
        self._on_output, self._on_call = on_output, on_call
        self.usage = self._earlier = Usage()
        self._timeout = timeout
        self._said = ""  # the last of it
        self._has_text = False

    @property
    def found_nothing_to_say(self) -> bool:
        """It was given text to speak, and that held no words."""
        return self._has_text and not self._said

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
        """Raises ModelError if the voice fails, or makes no sound for a clause."""
        clock = asyncio.get_running_loop().time
        splitter = ClauseSplitter(assumed_language(synthesizer, voice))
        clause_began = None

        async def say(pieces: list[str]) -> None:
            nonlocal clause_began
            for piece in pieces:
                await self._say(piece, synthesizer, voice)
                clause_began = None

        async with contextlib.aclosing(_Timer(lambda: say(splitter.release()))) as stall:
            async for chunk in chunks:
                self._note(chunk)
                if not chunk.text:
                    continue
                self._has_text = True
                await stall.stop()
                clause_began = clock() if clause_began is None else clause_began
                pieces = splitter.feed(chunk.text)
                slow = clock() - clause_began >= _CLAUSE_PATIENCE_S
                if not pieces and slow and self._playout.seconds_ahead < _RUNNING_OUT_S:
                    pieces = splitter.hurry()
                await say(pieces)
                if splitter.may_hold_a_sentence:
                    stall.start(max(_STALL_S, self._playout.seconds_ahead - _RUNNING_OUT_S))
            await stall.stop()
        await say(splitter.flush())

    async def _say(self, piece: str, synthesizer: Synthesizer, voice: Voice) -> None:
        self._stopwatch.lap("first_clause")
        said = (self._said + piece)[-_REMEMBERED_CHARACTERS:]
        language = language_of(said, voice.language) or assumed_language(synthesizer, voice)
        rewrites = normalize(piece, self._said) if language == "en" else []
        is_voiced = has_words(spoken := spoken_form(piece, rewrites))
        if not (is_voiced or self._said):
            return
        self._said = said
        self._playout.begin(piece, rewrites)
        if is_voiced:
            await self._synthesize(spoken, synthesizer, replace(voice, language=language))
        self._playout.end()
        await self._offer()

    async def _synthesize(self, text: str, synthesizer: Synthesizer, voice: Voice) -> None:
        has_sound = False
        stalled = ModelError(f"the voice sent nothing for {self._timeout:g} s")
        sounds = within(
            self._timeout, synthesizer.synthesize(text, voice), lambda audio: audio.seconds, stalled
        )
        async with contextlib.aclosing(sounds):
            async for audio in sounds:
                if self._playout.seconds_ahead > _LONGEST_CLAUSE_S:
                    raise ModelError(f"the voice made over {_LONGEST_CLAUSE_S} s of sound for one clause")
                has_sound = has_sound or audio.seconds > 0
                self._stopwatch.lap("synthesis")
                self._playout.add(audio)
                self._on_output()
        if not has_sound:
            raise ModelError("the voice made no sound for a clause")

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


class _Timer:
    """Does its work in a task of its own, since an adapter's stream must be read from a single one."""

    def __init__(self, work: Callable[[], Awaitable[None]]) -> None:
        self._work = work
        self._timer: asyncio.TimerHandle | None = None
        self._task: asyncio.Future[None] | None = None

    def start(self, seconds: float) -> None:
        self._timer = asyncio.get_running_loop().call_later(seconds, self._fire)

    async def stop(self) -> None:
        """Waits for work that has begun, and raises its error."""
        if self._timer:
            self._timer.cancel()
        task, self._task = self._task, None
        if task:
            await task

    async def aclose(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._task:
            self._task.cancel()
            await asyncio.gather(self._task, return_exceptions=True)

    def _fire(self) -> None:
        self._task = asyncio.ensure_future(self._work())
