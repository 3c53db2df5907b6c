"""What a recognizer and a synthesizer must do."""

import re
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable, Mapping
from dataclasses import dataclass
from types import MappingProxyType

from duplex.media import SPEECH_RATE, Audio
from duplex.media.audio import Samples, join
from duplex.runtime.resource import Resource

_SETTLED_AFTER_S = 8.0


@dataclass(frozen=True)
class Voice:
    name: str | None = None  # None is the synthesizer's own
    speed: float = 1.0
    language: str | None = None  # of the words, where it is known


@dataclass(frozen=True)
class Transcript:
    """Words, and what else the recognizer can tell of them. Both figures are probabilities."""

    text: str
    confidence: float | None = None  # in the word that it is surest of
    sentence_end: float | None = None  # that a sentence ends with the last word


class Recognition(ABC):
    """One turn of speech, recognized as it comes."""

    is_cheap = False  # whether a `flush` between any two words costs little, and spoils nothing

    @abstractmethod
    def push(self, audio: Audio) -> None:
        """More of the turn, at 16 kHz. It must return at once."""

    @abstractmethod
    async def flush(self) -> Transcript:
        """The final words of all the sound so far. If the user goes on, it may be cancelled."""

    @abstractmethod
    def close(self) -> None:
        """The turn is over, so any work on it stops."""


class Recognizer(Resource, ABC):
    """Speech to text. A batch model needs only `transcribe`; a streaming one also overrides `stream`."""

    @abstractmethod
    async def transcribe(self, audio: Audio, language: str | None) -> str:
        """The words in 16 kHz `audio`, or "" if there are none. It is often cancelled."""

    def stream(self, language: str | None, on_partial: Callable[[str], None]) -> Recognition:
        """Begins a turn. `on_partial` takes all its words so far, whenever there are new ones."""
        return _BatchRecognition(self, language)


class _BatchRecognition(Recognition):
    """Transcribes the turn again at each pause. Of a long one, only what follows its settled words."""

    def __init__(self, recognizer: Recognizer, language: str | None) -> None:
        self._recognizer, self._language = recognizer, language
        self._settled = ""
        self._sound: list[Samples] = []

    def push(self, audio: Audio) -> None:
        self._sound.append(audio.samples)

    async def flush(self) -> Transcript:
        pieces, audio = len(self._sound), Audio(join(self._sound), SPEECH_RATE)
        words = await self._recognizer.transcribe(audio, self._language) if pieces else ""
        text = f"{self._settled} {words.strip()}".strip()
        # It would have been cancelled if the user had gone on, so the sound ends in a true pause.
        if audio.seconds > _SETTLED_AFTER_S:
            self._settled, self._sound = text, self._sound[pieces:]
        return Transcript(text)

    def close(self) -> None:
        self._sound.clear()


def primary_language(tag: str) -> str:
    """As "pt" is of "pt-BR"."""
    return re.split("[-_]", tag.lower())[0]


class Synthesizer(Resource, ABC):
    """Text to speech."""

    # Both are known once it has started.
    language: str | None = None  # of its voices, if they all speak the same one
    voices: Mapping[str, str | None] = MappingProxyType({})  # names and their languages, its own voice first

    @abstractmethod
    def synthesize(self, text: str, voice: Voice) -> AsyncGenerator[Audio, None]:
        """Streams one clause, at any sample rate. Closing the stream aborts it."""
