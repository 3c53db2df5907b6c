"""Recognition that is under way, by item."""

import asyncio
import weakref
from collections.abc import Awaitable, Callable
from dataclasses import replace

from duplex.adapter import DuplexAdapter
from duplex.conversation import Item, UserSpeech
from duplex.errors import DuplexError
from duplex.media import Audio
from duplex.session.tasks import Tasks, stray_cancellation_as_error
from duplex.speech import Recognizer

_BUSY_ITEMS = 32
_QUICK_S = 0.18
_TIMED_CLIP_S = 10.0

# Shared by all calls, so that guessing stops for all when their load slows the recognizer.
_usual_seconds: dict[int, float] = {}  # by id, as a recognizer need not be hashable

Transcribe = Callable[[Audio], Awaitable[str | None]]
Done = Callable[[Item, Exception | None], None]


class Transcripts:
    def __init__(self, recognizer: Recognizer | None, adapter: DuplexAdapter, tasks: Tasks) -> None:
        self.recognizer = recognizer
        self._adapter = adapter
        self._required = not adapter.capabilities().audio_in  # the adapter cannot take the sound itself
        self._tasks = tasks
        self._running: dict[str, asyncio.Task[None]] = {}

    @property
    def busy(self) -> bool:
        return len(self._running) >= _BUSY_ITEMS

    @property
    def is_quick(self) -> bool:
        """Whether a needless recognition is over before it can hold up the next."""
        return self.recognizer is not None and _usual_seconds.get(id(self.recognizer), _QUICK_S) < _QUICK_S

    def __contains__(self, item_id: str) -> bool:
        return item_id in self._running

    def start(self, item: Item, language: str | None, done: Done, *, is_over: bool) -> None:
        """Calls `done` with the item's speech transcribed, unless it is cancelled or started again.

        With no recognizer the adapter is asked, but it is slow, so only for a turn that `is_over`.
        """

        async def transcribe(audio: Audio) -> str | None:
            if self.recognizer:
                return await _timed(self.recognizer, audio, language)
            if self._required:
                raise DuplexError("speech cannot be heard with no recognizer", code="no_recognizer")
            return await self._adapter.transcribe(audio) if is_over else None

        self.cancel(item.id)
        self._running[item.id] = self._tasks.spawn(self._transcribe(item, transcribe, done))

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

    async def _transcribe(self, item: Item, transcribe: Transcribe, done: Done) -> None:
        content, failure = list(item.content), None
        try:
            for index, part in enumerate(content):
                if isinstance(part, UserSpeech) and part.audio and part.transcript is None:
                    with stray_cancellation_as_error():
                        text = await transcribe(part.audio)
                    content[index] = replace(part, transcript=text and text.strip())
        except Exception as error:
            failure = error
        if self._running.get(item.id) is asyncio.current_task():
            del self._running[item.id]
            done(replace(item, content=tuple(content)), failure)


async def _timed(recognizer: Recognizer, audio: Audio, language: str | None) -> str:
    clock = asyncio.get_running_loop().time
    began = clock()
    text = await recognizer.transcribe(audio, language)
    if audio.seconds < _TIMED_CLIP_S:
        took, key = clock() - began, id(recognizer)
        if key not in _usual_seconds:
            weakref.finalize(recognizer, _usual_seconds.pop, key)
        _usual_seconds[key] = (3 * _usual_seconds.get(key, took) + took) / 4
    return text


def needs_transcript(item: Item) -> bool:
    return any(isinstance(part, UserSpeech) and part.transcript is None for part in item.content)
