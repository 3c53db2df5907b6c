"""The models of a conformance check, and of a scripted call."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator
from typing import Literal

import numpy as np

from duplex.chat import Delta, Engine, Request
from duplex.errors import ModelError
from duplex.media import SPEECH_RATE, Audio
from duplex.speech import Recognizer, Synthesizer, Voice
from duplex.testing.observer import METHOD
from duplex.testing.scripted import Answer, ScriptedModel

Mishap = Literal["fails at once", "fails midway", "hangs at once", "hangs at the end"]


def tone(seconds: float, level: float = 0.3) -> Audio:
    phases = 2 * np.pi * 440 * np.arange(round(seconds * SPEECH_RATE)) / SPEECH_RATE
    return Audio((level * np.sin(phases)).astype(np.float32), SPEECH_RATE)


class RecordingEngine(Engine):
    """Its tokens are bytes."""

    def __init__(self, answer: Answer) -> None:
        self._model = ScriptedModel(answer)
        self._streams: list[object] = []  # or the garbage collector would close what the adapter left open
        self.mishap: Mishap | None = None
        self.prompts: list[tuple[str, str]] = []  # the adapter's method, and the text
        self.open_for: list[str] = []  # the method of each open stream

    def __call__(self, request: Request) -> AsyncGenerator[Delta, None]:
        self._streams.append(stream := self._answer(request))
        return stream

    async def prepare(self, request: Request) -> None:
        texts = [message.text for message in request.messages]
        texts += [call.arguments for message in request.messages for call in message.calls]
        if request.tokens:
            texts.append(bytes(id_ for id_ in request.tokens.ids if id_ < 256).decode(errors="replace"))
        self.prompts.append((METHOD.get(), "\n".join(texts)))

    async def tokenize(self, text: str) -> list[int]:
        return list(text.encode(errors="replace"))

    async def _answer(self, request: Request) -> AsyncGenerator[Delta, None]:
        await self.prepare(request)
        self.open_for.append(method := METHOD.get())
        try:
            if self.mishap == "hangs at once":
                await asyncio.Event().wait()
            async with contextlib.aclosing(self._model(request)) as deltas:
                async for delta in deltas:
                    if self.mishap != "fails at once":
                        yield delta
                    if self.mishap in ("fails at once", "fails midway"):
                        raise ModelError("the model failed, as the check had it do")
            if self.mishap == "hangs at the end":
                await asyncio.Event().wait()
        finally:
            self.open_for.remove(method)


class FixedRecognizer(Recognizer):
    words = "What was that?"

    async def transcribe(self, audio: Audio, language: str | None) -> str:
        await asyncio.sleep(0.1)
        return self.words


class SlowVoice(Synthesizer):
    """It stalls after a clause's first sound, so a spoken reply is still under way when it is cut."""

    async def synthesize(self, text: str, voice: Voice) -> AsyncGenerator[Audio, None]:
        yield tone(0.5)
        await asyncio.sleep(5)


class PlainVoice(Synthesizer):
    """It takes as long as a person would."""

    async def synthesize(self, text: str, voice: Voice) -> AsyncGenerator[Audio, None]:
        yield tone(0.3 * len(text.split()))
