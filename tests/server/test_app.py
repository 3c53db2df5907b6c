"""The server and the client, over real sockets."""

import asyncio
import contextlib
import time

import aiohttp
import pytest
import uvloop
from openai import AsyncOpenAI
from starlette.applications import Starlette
from starlette.routing import Mount
from websockets.asyncio.client import connect
from websockets.exceptions import InvalidStatus

from benchmarks.clips import load_clips
from duplex import DuplexError, Models, SetupError
from duplex.client import RealtimeClient
from duplex.engines.content import media_of
from duplex.server import create_app
from duplex.server.run import serving
from duplex.session import tick
from tests.support.fakes import STORY, FakeModel, FakeRecognizer, fake_models
from tests.support.hosting import eventually, hosting
from tests.support.wire import b64


async def health(address):
    async with aiohttp.request("GET", f"{address}/health") as response:
        return response.status, await response.json()


async def test_the_openai_sdk_talks_through_three_models_at_a_url(model_server):
    models = Models(llm=model_server.url, stt=model_server.url, tts=model_server.url)
    async with serving(models, "127.0.0.1", 0) as url:
        sdk = AsyncOpenAI(api_key="unused", base_url=f"{url}/v1")
        async with sdk.realtime.connect(model="any") as connection:
            await connection.input_audio_buffer.append(audio=b64(load_clips()["turn_00"].audio.pcm16()))
            done = await anext(event async for event in connection if event.type == "response.done")
    assert done.response.output[0].content[0].transcript == "Hello there."


async def test_health_says_loading_until_the_models_are_warm():
    class Slow(FakeRecognizer):
        async def start(self):
            await loaded.wait()

    loaded, stt = asyncio.Event(), Slow()
    async with hosting(create_app(fake_models(stt=stt))) as address:
        assert await health(address) == (503, {"status": "loading"})
        loaded.set()
        async with RealtimeClient(address):
            assert await health(address) == (200, {"status": "ok"}) and stt.clips


async def test_models_that_fail_to_start_are_reported_to_health_and_to_callers():
    class Broken(FakeRecognizer):
        async def start(self):
            raise SetupError("no such model")

    async with hosting(create_app(fake_models(stt=Broken()))) as address, RealtimeClient(address) as client:
        with pytest.raises(DuplexError, match="did not start"):
            await client.reply()
        assert await health(address) == (503, {"status": "failed", "error": "no such model"})


async def test_the_app_works_when_mounted_in_another():
    host = Starlette(routes=[Mount("/voice", create_app(fake_models()))])
    async with hosting(host) as address, RealtimeClient(f"{address}/voice") as client:
        await client.send_text("Hello.")
        reply = await client.ask()
    assert reply.text == "Here is the answer." and reply.audio.seconds > 1


async def test_calls_keep_their_own_history_and_outlive_one_that_drops():
    model = FakeModel(lambda request: request.messages[-1].text)

    async def call(text):
        async with RealtimeClient(url) as client:
            await client.send_text(text)
            return (await client.ask()).text

    async with serving(fake_models(model), "127.0.0.1", 0) as url:
        calls = asyncio.gather(call("One."), call("Two."))
        dropping = await connect(f"ws{url[4:]}/v1/realtime", proxy=None)
        await dropping.send(b"\xff not an event")
        dropping.transport.abort()
        assert await calls == ["One.", "Two."]


async def test_hanging_up_aborts_the_model():
    async with serving(fake_models(model := FakeModel(STORY * 9, step=0.2)), "127.0.0.1", 0) as url:
        async with RealtimeClient(url) as client:
            await client.send("response.create")
            await anext(event async for event in client if event["type"] == "response.output_audio.delta")
        await eventually(lambda: not model.open_streams)


async def test_an_append_of_15_mib_is_taken():
    async with serving(fake_models(), "127.0.0.1", 0) as url, RealtimeClient(url) as client:
        await client.update_session(audio={"input": {"turn_detection": None}})
        await client.send("input_audio_buffer.append", audio=b64(bytes(15 << 20)))
        await client.send("input_audio_buffer.commit")
        assert (await client.ask()).heard == "Thank you."


async def test_a_browser_gets_the_subprotocol_that_it_needs():
    async with serving(fake_models(), "127.0.0.1", 0) as url:
        offered = ["realtime", "openai-insecure-api-key.none"]
        async with connect(f"ws{url[4:]}/v1/realtime", subprotocols=offered, proxy=None) as browser:
            assert browser.subprotocol == "realtime"


@pytest.mark.parametrize(
    ("origin", "allowed", "admitted"),
    [
        ("own", [], True),
        ("https://other.test", [], False),
        ("http://127.0.0.1:1", [], False),
        ("null", ["https://other.test"], False),
        ("https://other.test", ["https://Other.test:443/"], True),
        ("https://other.test", ["*"], True),
    ],
)
async def test_a_page_of_another_origin_calls_only_if_it_is_allowed(origin, allowed, admitted):
    async with serving(fake_models(), "127.0.0.1", 0, allowed_origins=allowed) as url:
        origin = url if origin == "own" else origin
        async with aiohttp.request("POST", f"{url}/v1/realtime/calls", headers={"Origin": origin}) as reply:
            assert reply.status == (400 if admitted else 403)
            assert ("Access-Control-Allow-Origin" in reply.headers) == (admitted and bool(allowed))
        with contextlib.nullcontext() if admitted else pytest.raises(InvalidStatus, match="403"):
            async with connect(f"ws{url[4:]}/v1/realtime", origin=origin, proxy=None) as call:
                assert "session.created" in await call.recv()


@pytest.mark.parametrize("new_loop", [asyncio.new_event_loop, uvloop.new_event_loop])
def test_the_tick_goes_on_after_it_ran_late(new_loop):
    async def five_ticks():
        ticks = asyncio.Queue()
        stop = tick.subscribe(lambda: ticks.put_nowait(time.sleep(3 * tick.TICK_S)))
        try:
            return [await asyncio.wait_for(ticks.get(), 10) for _ in range(5)]
        finally:
            stop()

    with asyncio.Runner(loop_factory=new_loop) as runner:
        assert len(runner.run(five_ticks())) == 5


async def test_the_clients_frame_reaches_the_model(picture):
    async with (
        serving(fake_models(model := FakeModel()), "127.0.0.1", 0) as url,
        RealtimeClient(url) as client,
    ):
        await client.send_frame(picture)
        await client.send_text("What is this?")
        await client.ask()
    assert [frame.image.size for frame in media_of(model.requests[-1].messages)] == [picture.image.size]
