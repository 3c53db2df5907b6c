"""A stand-in for a server of all three models, on loopback, that can misbehave in set ways."""

import asyncio
import json

from aiohttp import web

from duplex import Audio
from tests.support.fakes import tone

STALL, DROP = "stall", "drop"


def sse(chunk):
    return f"data: {chunk if isinstance(chunk, str) else json.dumps(chunk)}\n\n".encode()


def says(text, finish=None):
    return sse({"choices": [{"delta": {"content": text}, "finish_reason": finish}]})


def chat_answer(text):
    return 200, "text/event-stream", [says(text, "stop")]


def call_answer(*pieces, text=None):
    steps = [sse({"choices": [{"delta": {"tool_calls": [piece]}}]}) for piece in pieces]
    return 200, "text/event-stream", [says(text), *steps, says(None, "tool_calls")]


def json_answer(body, status=200):
    return status, "application/json", [json.dumps(body).encode()]


class ModelServer:
    """`script[path]` is (status, content type, steps). A step is bytes to send, STALL or DROP.

    Headers may follow the steps. It may also be a function that gives those from the request's body.
    """

    def __init__(self, port=0):
        self._port = port
        models = {"data": [{"id": "chat", "max_model_len": 4096}, {"id": "whisper-1"}, {"id": "tts-1"}]}
        self.script = {
            "models": (200, "application/json", [json.dumps(models).encode()]),
            "chat/completions": (
                200,
                "text/event-stream",
                [says("Hello"), says(" there.", "stop"), sse("[DONE]")],
            ),
            "audio/transcriptions": (200, "application/json", [b'{"text": " Good morning. "}']),
            "audio/speech": (200, "audio/wav", [Audio(tone(0.3, 22_050), 22_050).wav()]),
        }
        self.requests = []
        self.hung_up = asyncio.Event()

    async def __aenter__(self):
        app = web.Application(client_max_size=1 << 26)
        app.router.add_route("*", "/{path:.*}", self._answer)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self._port).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    @property
    def chats(self):
        return [request["body"] for request in self.requests if request["path"] == "chat/completions"]

    @property
    def connections(self):
        return len(self._runner.server.connections)

    async def _answer(self, request):
        body = await request.json() if request.content_type == "application/json" else await request.post()
        fields = {name: v.file.read() if isinstance(v, web.FileField) else v for name, v in body.items()}
        path = request.path.removeprefix("/v1/")  # any other keeps its slash
        peer = request.transport.get_extra_info("peername")
        self.requests.append({"path": path, "headers": request.headers, "body": fields, "peer": peer})
        answer = self.script.get(path, (404, "text/plain", []))
        status, content_type, steps, *headers = answer(fields) if callable(answer) else answer
        response = web.StreamResponse(status=status, headers={"Content-Type": content_type, **dict(*headers)})
        await response.prepare(request)
        for step in steps:
            if step == STALL:
                try:
                    await asyncio.sleep(60)
                finally:
                    self.hung_up.set()
            elif step == DROP:
                request.transport.abort()
            else:
                await response.write(step)
                await asyncio.sleep(0.002)
        return response
