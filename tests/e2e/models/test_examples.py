"""The programs in examples/."""

import asyncio
import re
import runpy
import sys
from pathlib import Path

import aiohttp
import pytest

from benchmarks.clips import load_clips
from duplex import Audio, Models, as_engine, events
from duplex.client import RealtimeClient
from duplex.server.run import serving
from duplex.testing import Caller
from tests.support import command
from tests.support.network import fetch

EXAMPLES = Path(__file__).parents[3] / "examples"


async def output_of(example, *arguments, cwd=None):
    process = await asyncio.create_subprocess_exec(
        sys.executable, EXAMPLES / example, *arguments, stdout=asyncio.subprocess.PIPE, cwd=cwd
    )
    try:
        out, _ = await asyncio.wait_for(process.communicate(), 600)
    finally:
        if process.returncode is None:
            process.kill()
    assert process.returncode == 0
    return out.decode()


@pytest.mark.models
async def test_embed(tmp_path):
    assert "Tokyo" in await output_of("embed.py", load_clips()["quiz_04"].path, cwd=tmp_path)
    assert Audio.read(tmp_path / "reply.wav").seconds > 0.3


@pytest.mark.models
async def test_own_adapter():
    assert await output_of("own_adapter.py") == "You said: Good morning.\n"


async def test_openai_client(model_server):
    async with serving(Models(llm=model_server.url, stt=None, tts=model_server.url), "127.0.0.1", 0) as url:
        assert await output_of("openai_client.py", f"{url}/v1") == "Hello there.\n"


@pytest.mark.parametrize(
    ("tool", "result"),
    [("current_time", r"\w+day \d\d \w+, \d\d:\d\d"), ("free_disk_space", r'gigabytes":\d+')],
)
async def test_tools(tool, result):
    async def chat(messages):
        """Calls the tool, and then says the last message, which is its result."""
        if messages[-1]["content"] == "Look it up.":
            return f'<tool_call>{{"name": "{tool}", "arguments": {{}}}}</tool_call>'
        return re.sub("<.*?>", "", messages[-1]["content"])

    models = Models(llm=as_engine(chat), stt=None, tts=None, bridge=f"function:{EXAMPLES / 'tools.py'}:TOOLS")
    async with asyncio.timeout(30), models, models.session() as session:
        session.push_text("Look it up.")
        ends = (event async for event in session if isinstance(event, events.ReplyEnded))
        said = await anext(end.item.text async for end in ends if end.item and end.item.text)
    assert re.search(result, said)


@pytest.mark.models
async def test_host_turns():
    asked, cut, _, answer = (await output_of("host_turns.py")).splitlines()
    assert asked == "user: Count to ten." and cut.startswith("assistant: One") and "six" not in cut
    assert answer == f"assistant: I had got as far as: {cut.removeprefix('assistant: ')}"


@pytest.mark.models
async def test_fastapi_app():
    server = await command.start(
        "examples.fastapi_app:app", "--port", "0", python=("-m", "uvicorn"), HF_HUB_OFFLINE="0"
    )
    try:
        await asyncio.wait_for(server.stderr.readuntil(b"running on "), 600)
        address = (await server.stderr.readline()).split()[0].decode()
        async with aiohttp.request("GET", f"{address}/talk", allow_redirects=False) as reply:
            page, _, secret = reply.headers["Location"].partition("#secret=")
        assert "<title>Duplex" in (await fetch("GET", address + page))[1]
        assert (await fetch("GET", f"{address}{page}ice-servers"))[0] == 401
        async with RealtimeClient(address + page, api_key=secret) as client:
            server.terminate()
            await client.send_text("What is the capital of Japan?")
            reply = await client.ask()
    except BaseException:
        server.kill()
        raise
    finally:
        status, _, _ = await command.finish(server)
    assert "Tokyo" in reply.text and reply.audio.seconds > 0.3 and status == 0


async def test_test_receptionist():
    status, out, _ = await command.run(EXAMPLES / "test_receptionist.py", python=("-m", "pytest"))
    assert status == 0 and "3 passed" in out


@pytest.mark.models
def test_receptionist(tmp_path, monkeypatch):
    """By voice, on the embedded models."""
    monkeypatch.setenv("BOOKINGS", str(tmp_path / "bookings.db"))
    example = runpy.run_path(str(EXAMPLES / "receptionist.py"))
    with Caller(example["agent"], Models(eyes=None)) as caller:
        for words in ("I'd like to book a table.", "Eight o'clock, for four people.", "The name is Johnson."):
            caller.speak(words)
        caller.assert_said("Shall I book it?")
        caller.assert_not_ran("book")
        caller.speak("Yes, please.")
    assert example["query"]("SELECT time, guests, name FROM bookings") == [("8 pm", 4, "Johnson")]
