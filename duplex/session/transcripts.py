"""Recognition that is under way, by item."""

import asyncio
import logging
import math
from collections.abc import Awaitable, Callable
from dataclasses import replace

from duplex.adapter import DuplexAdapter
from duplex.conversation import Item, UserSpeech
from duplex.errors import DuplexError, ModelError
from duplex.logs import log_failure
from duplex.media import Audio
from duplex.session.tasks import Tasks, stray_cancellation_as_error
from duplex.speech import Recognition, Recognizer, Transcript
from duplex.speech.loops import without_loops

logger = logging.getLogger(__name__)

_BUSY_ITEMS = 32

Transcribe = Callable[[Audio], Awaitable[str | None]]
Done = Callable[[Item, Exception | None], None]


class Transcripts:
    """The open turn goes to the recognizer's stream, and a whole recording to its `transcribe`."""

    def __init__(self, recognizer: Recognizer | None, adapter: DuplexAdapter, tasks: Tasks) -> None:
        self.recognizer = recognizer
        self._adapter = adapter
        self._required = not adapter.capabilities().audio_in  # the adapter cannot take the sound itself
        self._tasks = tasks
        self._running: dict[str, asyncio.Task[None]] = {}
        self._stream: Recognition | Exception | None = None  # of the open turn
        self.timeout = math.inf
        self.flushed: Transcript | None = None  # the last that the open turn gave

    @property
    def busy(self) -> bool:
        return len(self._running) >= _BUSY_ITEMS

    @property
    def is_cheap(self) -> bool:
        return isinstance(self._stream, Recognition) and self._stream.is_cheap

    def __contains__(self, item_id: str) -> bool:
        return item_id in self._running

    def follow(self, sound: Audio, language: str | None, on_partial: Callable[[str], None]) -> None:
        """More of the open turn. A recognizer's failure is kept for the turn's next pause."""
        try:
            if self._stream is None and self.recognizer:
                self._stream = self.recognizer.stream(language, on_partial)
            if isinstance(self._stream, Recognition) and sound.seconds:
                self._stream.push(sound)
        except Exception as error:
            self._close(self._stream)
            self._stream = error

    def flush(self, turn: Item, done: Done) -> None:
        """As `start`, for the open turn at a pause. The adapter is too slow to be asked for that."""
        stream, self.flushed = self._stream, None

        async def transcribe(_: Audio) -> str | None:
            if isinstance(stream, Exception):
                raise stream
            if stream is None:
                return None
            transcript = await stream.flush()
            if stream is self._stream:
                self.flushed = transcript
            return transcript.text

        self._spawn(turn, transcribe, done)

    def close_turn(self, turn_id: str) -> None:
        stream, self._stream = self._stream, None
        if flushing := self._running.get(turn_id):
            flushing.add_done_callback(lambda _: self._close(stream))
        else:
            self._close(stream)

    def start(self, item: Item, language: str | None, done: Done) -> None:
        """Calls `done` with the item's speech transcribed, unless it is cancelled or started again."""
        stt = self.recognizer
        self._spawn(
            item, (lambda audio: stt.transcribe(audio, language)) if stt else self._adapter.transcribe, done
        )

    def cancel(self, item_id: str) -> None:
        if task := self._running.pop(item_id, None):
            task.cancel()

    def cancel_all(self) -> None:
        for item_id in list(self._running):
            self.cancel(item_id)

    async def ready(self) -> None:
        """Waits for the words that the adapter cannot do without."""
        if self._required and self._running:
            await asyncio.wait(self._running.values())

    def _close(self, stream: Recognition | Exception | None) -> None:
        try:
            if isinstance(stream, Recognition):
                stream.close()
        except Exception as error:  # the turn has its words, and must not be lost for this
            log_failure(logger, "the recognizer failed to close a turn", error)

    def _spawn(self, item: Item, transcribe: Transcribe, done: Done) -> None:
        self.cancel(item.id)
        self._running[item.id] = self._tasks.spawn(self._transcribe(item, transcribe, done))

    async def _transcribe(self, item: Item, transcribe: Transcribe, done: Done) -> None:
        content, failure = list(item.content), None
        try:
            if self._required and not self.recognizer:
                raise DuplexError("speech cannot be heard with no recognizer", code="no_recognizer")
            for index, part in enumerate(content):
                if isinstance(part, UserSpeech) and part.audio and part.transcript is None:
                    with stray_cancellation_as_error():
                        text = await self._in_time(transcribe(part.audio))
                    content[index] = replace(
                        part, transcript=text and without_loops(text, part.audio.seconds)
                    )
        except Exception as error:
            failure = error
        if self._running.get(item.id) is asyncio.current_task():
            del self._running[item.id]
            done(replace(item, content=tuple(content)), failure)

    async def _in_time(self, words: Awaitable[str | None]) -> str | None:
        try:
            async with asyncio.timeout(self.timeout if self.timeout < math.inf else None):
                return await words
        except TimeoutError as error:
            raise ModelError(f"the recognizer sent nothing for {self.timeout:g} s") from error


def needs_transcript(item: Item) -> bool:
    return any(isinstance(part, UserSpeech) and part.transcript is None for part in item.content)
