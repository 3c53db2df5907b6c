"""Stand-ins of fixed cost for the three models, behind the OpenAI HTTP API.

They take the models' speed out of a comparison: what is left is the framework's own.
"""

import asyncio
import contextlib
import json
import re
import time
from collections import Counter
from collections.abc import AsyncIterator
from typing import Any, Self

from aiohttp import web

from benchmarks.calls import matching, tones
from benchmarks.clips import Clip, words
from duplex import Audio
from duplex.client import RATE
from duplex.media.audio import NO_SAMPLES

RECOGNITION_S, FIRST_TOKEN_S, NEXT_TOKEN_S, SPEECH_S = 0.100, 0.150, 0.010, 0.050


class StandIns:
    """Asked for a story, they tell the `narration` in its own voice, or else the story in tones."""

    def __init__(self) -> None:
        self.url = ""
        self.known: set[Clip] = set()  # what the recognizer listens for
        self.narration: Clip | None = None
        self.requests: Counter[str] = Counter()
        self.last_chat: list[dict[str, Any]] = []

    @contextlib.asynccontextmanager
    async def serving(self, port: int = 0) -> AsyncIterator[Self]:
        app = web.Application(client_max_size=64 << 20)
        app.router.add_get("/v1/models", self._list)
        app.router.add_post("/v1/audio/transcriptions", self._transcribe)
        app.router.add_post("/v1/chat/completions", self._chat)
        app.router.add_post("/v1/audio/speech", self._speak)
        runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=1)
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", port).start()
            self.url = f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
            yield self
        finally:
            await runner.cleanup()

    def history(self, role: str) -> list[str]:
        """The words of `role` in the last chat request."""
        return words(" ".join(_text(message) for message in self.last_chat if message["role"] == role))

    async def _list(self, _: web.Request) -> web.Response:
        return web.json_response({"object": "list", "data": [{"id": "stand-in", "max_model_len": 8192}]})

    async def _transcribe(self, request: web.Request) -> web.Response:
        self.requests["recognition"] += 1
        due = time.monotonic() + RECOGNITION_S
        upload = (await request.post())["file"]
        assert isinstance(upload, web.FileField)
        text = matching.transcribe(Audio.read(upload.file.read()), self.known)
        await asyncio.sleep(due - time.monotonic())
        return web.json_response({"text": text})

    async def _chat(self, request: web.Request) -> web.StreamResponse:
        self.requests["chat"] += 1
        self.last_chat = (await request.json())["messages"]
        asked = next((_text(each) for each in reversed(self.last_chat) if each["role"] == "user"), "")
        story = self.narration.text if self.narration else tones.STORY
        reply = story if "story" in words(asked) else tones.ANSWER
        await asyncio.sleep(FIRST_TOKEN_S)
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        with contextlib.suppress(ConnectionError):
            await response.prepare(request)
            for token in [*re.findall(r" ?\w+|\S", reply), None]:
                await response.write(_chunk(token))
                await asyncio.sleep(NEXT_TOKEN_S)
            await response.write(b"data: [DONE]\n\n")
        return response

    async def _speak(self, request: web.Request) -> web.Response:
        self.requests["speech"] += 1
        body = await request.json()
        told = matching.excerpt(self.narration, body["input"]) if self.narration else NO_SAMPLES
        audio = Audio(told if len(told) else tones.voice(body["input"]), RATE)
        await asyncio.sleep(SPEECH_S)
        if body.get("response_format") == "pcm":
            return web.Response(body=audio.pcm16(), content_type="audio/pcm")
        return web.Response(body=audio.wav(), content_type="audio/wav")


def _text(message: dict[str, Any]) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else " ".join(part.get("text", "") for part in content)


def _chunk(token: str | None) -> bytes:
    choice = {
        "index": 0,
        "delta": {"content": token} if token else {},
        "finish_reason": None if token else "stop",
    }
    head = {"id": "chat", "object": "chat.completion.chunk", "created": 0, "model": "stand-in"}
    return f"data: {json.dumps({**head, 'choices': [choice]})}\n\n".encode()
