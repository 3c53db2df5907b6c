"""A real server with stand-in models, and a record of what crosses its sockets."""

import contextlib
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from benchmarks.clips import load_clips
from duplex.media import SPEECH_RATE
from duplex.server import create_app
from duplex.speech import Recognizer
from tests.support.fakes import STORY, FakeModel, fake_models
from tests.support.hosting import eventually, hosting

EXAMPLES = Path(__file__).parents[3] / "examples" / "clients"
KEY = "a-key-for-these-tests"
ASKS_FOR_STORY, ASKS_FOR_WEATHER = load_clips()["opener_00"], load_clips()["turn_00"]
GREETING, FORECAST = "Hello there.", "It is sunny in Boston."


class ClipRecognizer(Recognizer):
    """Knows two clips by their waveforms, so sound that is garbled or at a wrong rate has no words."""

    async def transcribe(self, audio, language):
        sound = audio.resampled(SPEECH_RATE).samples
        return " ".join(clip.text for clip in (ASKS_FOR_STORY, ASKS_FOR_WEATHER) if _holds_start(sound, clip))


def _holds_start(sound, clip):
    start = clip.audio.resampled(SPEECH_RATE).samples[round(clip.voiced[0] * SPEECH_RATE) :][:6400]
    size = len(sound) + len(start)
    match = np.fft.irfft(np.fft.rfft(sound, size) * np.fft.rfft(start, size).conj(), size)
    there = sound[match.argmax() :][: len(start)]
    return match.max() > 0.7 * np.linalg.norm(start) * np.linalg.norm(there) > 0


def _answer(request):
    last = request.messages[-1].text
    if "sunny" in last:  # a tool's result, or the history that Pipecat sends after a reset
        return FORECAST
    if last.endswith(ASKS_FOR_WEATHER.text):
        return '<tool_call>{"name": "get_weather", "arguments": {"city": "Boston"}}</tool_call>'
    return STORY if last.endswith(ASKS_FOR_STORY.text) else GREETING


@dataclass
class Server:
    url: str = ""
    model: FakeModel = field(default_factory=lambda: FakeModel(_answer, first_delay=0.02, step=0))
    events: list = field(default_factory=list)  # of both sides
    hang_up: Callable | None = None  # closes the newest socket

    def of(self, kind):
        return [event for event in self.events if event["type"] == kind]

    async def until(self, kind, count=1):
        await eventually(lambda: len(self.of(kind)) >= count)
        return self.of(kind)[count - 1]

    @property
    def said(self):
        return [event["transcript"] for event in self.of("response.output_audio_transcript.done")]

    @property
    def errors(self):
        """But for a cancel that came just after the server's own, which OpenAI refuses too."""
        errors = [event["error"] for event in self.of("error")]
        return [error for error in errors if error["code"] != "response_cancel_not_active"]


@contextlib.asynccontextmanager
async def watched_server():
    server = Server()
    app = create_app(fake_models(server.model, ClipRecognizer()), api_keys=[KEY])

    def note(message):
        if message.get("text"):
            server.events.append(json.loads(message["text"]))
        return message

    async def watched(scope, receive, send):
        async def noting_receive():
            return note(await receive())

        server.hang_up = lambda: send({"type": "websocket.close", "code": 1012})
        await app(scope, noting_receive, lambda message: send(note(message)))

    async with app, hosting(watched) as address:
        server.url = f"{address}/v1"
        yield server
