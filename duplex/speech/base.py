"""What a recognizer and a synthesizer must do."""

import asyncio
import math
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass

from duplex.media import SPEECH_RATE, Audio
from duplex.media.audio import Samples, join
from duplex.runtime.resource import Resource

_QUICK_S = 0.18
_TIMED_CLIP_S = 10.0


@dataclass(frozen=True)
class Voice:
    name: str | None = None  # None is the synthesizer's own
    speed: float = 1.0


class Recognition(ABC):
    """One turn of speech, recognized as it comes."""

    @property
    def is_quick(self) -> bool:
        """Whether a needless `flush` is over before it can hold up the next."""
        return True

    @abstractmethod
    def push(self, audio: Audio) -> None:
        """More of the turn, at 16 kHz. It must return at once."""

    @abstractmethod
    async def flush(self) -> str:
        """The final words of all the sound so far. If the user goes on, it may be cancelled."""

    @abstractmethod
    def close(self) -> None:
        """The turn is over, so any work on it stops."""


class Recognizer(Resource, ABC):
    """Speech to text. A batch model needs only `transcribe`; a streaming one also overrides `stream`."""

    usual_seconds = math.inf  # lately, over all calls, so that guessing stops when their load slows it

    @abstractmethod
    async def transcribe(self, audio: Audio, language: str | None) -> str:
        """The words in 16 kHz `audio`, or "" if there are none. It is often cancelled."""

    def stream(self, language: str | None, on_partial: Callable[[str], None]) -> Recognition:
        """Begins a turn. `on_partial` takes all its words so far, whenever there are new ones."""
        return _BatchRecognition(self, language)


class _BatchRecognition(Recognition):
    """Transcribes the whole turn again at each pause."""

    def __init__(self, recognizer: Recognizer, language: str | None) -> None:
        self._recognizer, self._language = recognizer, language
        self._sound: list[Samples] = []

    @property
    def is_quick(self) -> bool:
        return self._recognizer.usual_seconds < _QUICK_S

    def push(self, audio: Audio) -> None:
        self._sound.append(audio.samples)

    async def flush(self) -> str:
        clock, audio = asyncio.get_running_loop().time, Audio(join(self._sound), SPEECH_RATE)
        began = clock()
        text = await self._recognizer.transcribe(audio, self._language)
        if audio.seconds < _TIMED_CLIP_S:
            took, usual = clock() - began, self._recognizer.usual_seconds
            # Not by assignment, which a subclass that is a frozen dataclass would refuse.
            vars(self._recognizer)["usual_seconds"] = (3 * usual + took) / 4 if usual < math.inf else took
        return text

    def close(self) -> None:
        self._sound.clear()


class Synthesizer(Resource, ABC):
    """Text to speech."""

    @abstractmethod
    def synthesize(self, text: str, voice: Voice) -> AsyncGenerator[Audio, None]:
        """Streams one clause, at any sample rate. Closing the stream aborts it."""
