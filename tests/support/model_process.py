"""The stand-in model server as a process, which can be frozen, killed, and started again on its port."""

import asyncio
import itertools
import signal
import sys
from asyncio.subprocess import PIPE
from pathlib import Path

from tests.support.model_server import STALL, ModelServer, chat_answer, json_answer, says

PATHS = {"llm": "chat/completions", "stt": "audio/transcriptions", "tts": "audio/speech"}


def repeat_the_user(body):
    return chat_answer(" ".join(m["content"] for m in body["messages"] if m["role"] == "user") or "Hello.")


class ModelProcess:
    """Its chat model repeats all that the user has said. Its `mood` is well, busy or stalling."""

    def __init__(self):
        self._port = 0
        self._process = None

    async def __aenter__(self):
        await self.start()
        return self

    async def __aexit__(self, *_):
        await self.kill()

    async def start(self, mood="well"):
        await self.kill()
        self._process = await asyncio.create_subprocess_exec(
            sys.executable, "-m", __name__, str(self._port), mood, stdout=PIPE, cwd=Path(__file__).parents[2]
        )
        self._port = int(await self._process.stdout.readline())
        self.url = f"http://127.0.0.1:{self._port}/v1"

    async def stalled(self):
        """Waits until it is halfway through an answer."""
        assert await asyncio.wait_for(self._process.stdout.readline(), 60) == b"stalled\n"

    def freeze(self):
        self._process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self._process.send_signal(signal.SIGCONT)

    async def kill(self):
        if self._process and self._process.returncode is None:
            self._process.kill()
            await self._process.communicate()


def _stalling(status, content_type, beginning):
    def announced():
        print("stalled", flush=True)
        yield STALL

    return lambda _: (status, content_type, itertools.chain([beginning], announced()))


async def _serve(port, mood):
    server = ModelServer(port)
    script, (llm, stt, tts) = server.script, PATHS.values()
    script[llm] = repeat_the_user
    if mood == "busy":
        script |= dict.fromkeys(PATHS.values(), json_answer({"error": "overloaded"}, 503))
    elif mood == "stalling":
        script[llm] = _stalling(200, "text/event-stream", says("Let me see. It"))
        script[stt] = _stalling(200, "application/json", b'{"text": "Good')
        script[tts] = _stalling(200, "audio/wav", script[tts][2][0][:4000])
    async with server:
        print(server.url.split(":")[-1].removesuffix("/v1"), flush=True)
        await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(_serve(int(sys.argv[1]), sys.argv[2]))
