"""What a recognizer and a synthesizer must do."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator
from dataclasses import dataclass

from duplex.media import Audio
from duplex.runtime.resource import Resource


@dataclass(frozen=True)
class Voice:
    name: str | None = None  # None is the synthesizer's own
    speed: float = 1.0


class Recognizer(Resource, ABC):
    @abstractmethod
    async def transcribe(self, audio: Audio, language: str | None) -> str:
        """The words in 16 kHz `audio`, or "" if there are none. It is often cancelled."""


class Synthesizer(Resource, ABC):
    @abstractmethod
    def synthesize(self, text: str, voice: Voice) -> AsyncGenerator[Audio, None]:
        """Streams one clause, at any sample rate. Closing the stream aborts it."""
