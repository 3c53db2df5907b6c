"""Calls to a Duplex server whose chat model is on real Ollama or llama.cpp."""

import asyncio
import contextlib

import pytest

from benchmarks.clips import load_clips
from duplex import Models
from duplex.client import RealtimeClient
from duplex.server.run import serving
from tests.e2e.servers.running import CONTEXT

pytestmark = pytest.mark.servers


@pytest.fixture(params=["ollama", "llama_cpp"])
def server(request):
    return request.getfixturevalue(request.param)


@contextlib.asynccontextmanager
async def calling(server, **models):
    async with (
        serving(Models(llm=server.url, timeout=300, **models), "127.0.0.1", 0) as url,
        RealtimeClient(url) as client,
        asyncio.timeout(600),
    ):
        yield client


async def test_a_spoken_question_is_answered_with_the_camera_on_though_the_model_cannot_see(server, picture):
    async with calling(server) as client:
        await client.update_session(max_output_tokens=16)
        await client.send_frame(picture)
        await client.send_audio(load_clips()["quiz_04"].audio)
        reply = await client.reply()
    assert "Tokyo" in reply.text and reply.audio.seconds > 0.3


async def test_an_interruption_aborts_the_request(server):
    async with calling(server, stt=None) as client:
        await client.update_session(instructions="You count without end.")
        await client.send_text("Go on counting, up to 5000: " + ", ".join(map(str, range(1, 30))) + ",")
        await client.send("response.create")
        async for event in client:
            if event["type"] == "response.output_audio.delta":
                break
        assert await server.is_busy()
        await client.send_text("Never mind.")
        assert (await client.reply()).status == "cancelled"
        async with asyncio.timeout(15):  # left alone, it would count to the end of its context
            while await server.is_busy():
                pass


async def test_a_call_goes_on_past_the_context_and_no_prompt_is_cut_by_the_server(server):
    prompts, logged = [], len(server.log)
    async with calling(server, stt=None, tts=None) as client:
        await client.update_session(max_output_tokens=8)
        for number in range(12):
            await client.send_text(f"Here is note {number}. " + "Apples, pears and plums. " * 30)
            await client.send("response.create")
            async for event in client:
                assert event["type"] != "error", event
                if event["type"] == "response.done":
                    prompts.append(event["response"]["usage"]["input_tokens"])
                    break
        await client.send_text("What is the capital of France?")
        assert "Paris" in (await client.ask()).text
    assert 12 * (prompts[1] - prompts[0]) > CONTEXT > max(prompts) and prompts != sorted(prompts)
    assert "truncating input" not in server.log[logged:]
