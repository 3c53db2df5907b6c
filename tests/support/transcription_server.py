"""Stand-ins, on loopback, for the Realtime transcription of vLLM, speaches and OpenAI."""

import asyncio
import base64

import numpy as np
from aiohttp import web
from openai.types.realtime import RealtimeClientEvent
from pydantic import TypeAdapter

from duplex import Audio
from tests.support.fakes import pitch

WORDS = {300: "one", 500: "two", 700: "three"}  # by the pitch of a tone
TRANSCRIPTION = "conversation.item.input_audio_transcription"


class TranscriptionServer:
    """`fault` is awaited with the socket in place of an answer. `gate` holds answers back while clear."""

    model, rate = "whisper-1", 24_000

    def __init__(self, key=None):
        self.key, self.fault, self.refusals = key, None, []
        self.settings, self.stretches, self.open = [], [], 0
        self.gate = asyncio.Event()
        self.gate.set()

    async def __aenter__(self):
        app = web.Application()
        app.router.add_get("/v1/{path:models|realtime}", self._answer)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"ws://127.0.0.1:{self._runner.addresses[0][1]}/v1/realtime"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    async def _answer(self, request):
        if self.key and request.headers.get("Authorization") != f"Bearer {self.key}":
            return web.json_response({"error": f"bad key {request.headers.get('Authorization')}"}, status=401)
        if request.match_info["path"] == "models":
            return web.json_response({"data": [{"id": "chat"}, {"id": self.model}]})
        if self.refusals or not self.admits(request.query):
            return web.Response(status=self.refusals.pop(0) if self.refusals else 403)
        await (socket := web.WebSocketResponse()).prepare(request)
        self.open += 1
        try:
            await self.converse(socket, request.query)
        finally:
            self.open -= 1
        return socket

    def admits(self, query):
        return True

    def words_in(self, pcm):
        samples, step = np.frombuffer(pcm, "<i2") / 32768, self.rate // 5
        parts = [Audio(samples[at : at + step], self.rate) for at in range(0, len(samples) - step + 1, step)]
        return [WORDS.get(round(pitch(part), -2), "noise") for part in parts if part.level > 0.1]

    async def conclude(self, socket, pcm, kind, field):
        self.stretches.append(len(pcm) / 2 / self.rate)
        await self.gate.wait()
        if self.fault:
            await self.fault(socket)
        else:
            await socket.send_json({"type": kind, field: " ".join(self.words_in(pcm))})

    async def add_sound(self, socket, pcm, event, delta_kind):
        more = pcm + base64.b64decode(event["audio"])
        for word in self.words_in(more)[len(self.words_in(pcm)) :] if delta_kind else ():
            await socket.send_json({"type": delta_kind, "delta": f" {word}"})
        return more


class Vllm(TranscriptionServer):
    model, rate = "Voxtral-Realtime", 16_000

    async def converse(self, socket, query):
        await socket.send_json({"type": "session.created", "id": "sess-1"})
        pcm, is_begun, ending = b"", False, None
        async for message in socket:
            event = message.json()
            if event["type"] == "session.update":
                self.settings.append(event)
                if event["model"] != self.model:
                    await socket.send_json({"type": "error", "error": "The model does not exist."})
            elif ending and not ending.done():
                continue  # until its answer, it drops sound and ignores commits
            elif event["type"] == "input_audio_buffer.append":
                assert event["audio"]
                pcm = await self.add_sound(socket, pcm, event, is_begun and "transcription.delta")
            elif not event.get("final"):
                is_begun = True
            elif is_begun:
                ending = asyncio.create_task(self.conclude(socket, pcm, "transcription.done", "text"))
                pcm, is_begun = b"", False


class OpenAi(TranscriptionServer):
    model, delta_kind = "gpt-live-transcribe", f"{TRANSCRIPTION}.delta"

    async def converse(self, socket, query):
        if not await self.greet(socket, query):
            return
        pcm = b""
        async for message in socket:
            event = message.json()
            if event["type"] == "session.update":
                self.settings.append(event)
                if await self.update(socket, event) != self.model:
                    await self.complain(socket, "The model does not exist.")
            elif event["type"] == "input_audio_buffer.append":
                pcm = await self.add_sound(socket, pcm, event, self.delta_kind)
            elif len(pcm) < self.rate // 5:
                await self.complain(socket, "The buffer is too small.")
            else:
                await socket.send_json({"type": "input_audio_buffer.committed", "item_id": "item"})
                await self.conclude(socket, pcm, f"{TRANSCRIPTION}.completed", "transcript")
                pcm = b""

    async def greet(self, socket, query):
        if "model" in query or query.get("intent") != "transcription":
            return await self.complain(socket, "A transcription session takes no model here.")
        await socket.send_json({"type": "session.created", "session": {"type": "transcription"}})
        return True

    async def update(self, socket, event):
        TypeAdapter(RealtimeClientEvent).validate_python(event)
        sound = event["session"]["audio"]["input"]
        assert sound["turn_detection"] is None
        return sound["transcription"]["model"]

    async def complain(self, socket, message):
        await socket.send_json({"type": "error", "error": {"message": message}})


class Speaches(OpenAi):
    model, delta_kind = "Systran/faster-whisper-small", None

    def admits(self, query):
        return "model" in query

    async def greet(self, socket, query):
        assert query["intent"] == "transcription"
        await socket.send_json({"type": "session.created", "session": {"speech_model": "kokoro"}})
        return True

    async def update(self, socket, event):
        detection = event["session"]["turn_detection"]
        assert detection.keys() == {
            "create_response",
            "prefix_padding_ms",
            "silence_duration_ms",
            "threshold",
        }
        assert detection["threshold"] == 1 and not detection["create_response"]
        await self.complain(socket, "`session.turn_detection.prefix_padding_ms` cannot be set.")
        return event["session"]["input_audio_transcription"]["model"]
