"""Stand-ins for the three models."""

import asyncio
import re

import numpy as np

from duplex import Audio, Models, as_engine
from duplex.speech import Recognition, Recognizer, Synthesizer, Transcript
from duplex.testing import ScriptedModel as FakeModel
from tests.support.virtual_time import now

STORY = " ".join(f"This is part {name} of a long story." for name in "one two three four five six".split())


def tone(seconds, rate, hertz=440, level=0.5):
    return (level * np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate)).astype(np.float32)


def pitch(audio):
    return np.abs(np.fft.rfft(audio.samples)).argmax() / audio.seconds


class FakeRecognizer(Recognizer):
    """Returns what `said` lists for the stretch just ended. Like Whisper, it invents words for noise."""

    def __init__(self, otherwise="Thank you.", delay=0.1):
        self.said = []
        self.clips = []
        self.otherwise = otherwise
        self.delay = delay

    async def transcribe(self, audio, language):
        self.clips.append(audio)
        texts = [text for middle, text in self.said if now() - audio.seconds < middle < now()]
        await asyncio.sleep(self.delay)
        if isinstance(self.otherwise, Exception):
            raise self.otherwise
        return " ".join(texts) or self.otherwise


class DraftingRecognizer(FakeRecognizer):
    """It streams: in each turn, one of `drafts` for each 0.1 s of sound, and `final` at a pause."""

    def __init__(self, drafts, final):
        super().__init__(final)
        self.drafts = drafts

    def stream(self, language, on_partial):
        return _Drafting(self, on_partial)


class _Drafting(Recognition):
    def __init__(self, recognizer, on_partial):
        self._recognizer, self._on_partial = recognizer, on_partial
        self._drafts, self._seconds = list(recognizer.drafts), 0.0

    def push(self, audio):
        self._seconds += audio.seconds
        if self._drafts and self._seconds >= 0.1:
            self._seconds = 0.0
            self._on_partial(self._drafts.pop(0))

    async def flush(self):
        return Transcript(await self._recognizer.transcribe(Audio(np.zeros(1), 16_000), None))

    def close(self):
        self._drafts.clear()


class FakeVoice(Synthesizer):
    """A steady level, for a time that follows the syllables. It gives no word times."""

    def __init__(self, delay=lambda: 0.05, level=lambda text: 0.25):
        self.texts = []
        self.delay = delay
        self.level = level

    @staticmethod
    def seconds(text):
        return 0.2 * max(1, len(re.findall(r"[aeiouy]+|\d|[\u4e00-\u9fff]", text.lower())))

    async def synthesize(self, text, voice):
        self.texts.append(text)
        await asyncio.sleep(self.delay())
        yield Audio(np.full(round(self.seconds(text) * 24_000), self.level(text), np.float32), 24_000)


class HummingVoice(FakeVoice):
    """For paths through Opus, which passes no steady level."""

    async def synthesize(self, text, voice):
        async for audio in super().synthesize(text, voice):
            yield Audio(tone(audio.seconds, audio.rate), audio.rate)


def fake_models(model=None, stt=None, **options):
    return Models(
        llm=as_engine(model or FakeModel()), stt=stt or FakeRecognizer(), tts=HummingVoice(), **options
    )
