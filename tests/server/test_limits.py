"""The limits on calls, and on what one call may cost the others."""

import asyncio
import gc
import itertools
import json

import psutil
import pytest
from websockets.asyncio.client import connect
from websockets.exceptions import InvalidStatus

from benchmarks.callers import RtcCaller, by_webrtc
from duplex import Item, SetupError
from duplex.server import CallLimits, create_app
from duplex.server.run import serving
from duplex_adapters.cascade import CascadeAdapter
from tests.support import command
from tests.support.fakes import STORY, fake_models
from tests.support.hosting import eventually, hosting
from tests.support.network import Line, Relay, fetch, metrics, refusal_in, until_metric
from tests.support.virtual_time import in_virtual_time, now
from tests.support.wire import Wire, b64, message, text_message


def server(**limits):
    return serving(fake_models(), "127.0.0.1", 0, limits=CallLimits(**limits))


async def test_a_full_server_refuses_both_transports_and_its_calls_go_on():
    async with server(max_calls=2) as address, Line(address) as call:
        async with by_webrtc(address):
            with pytest.raises(InvalidStatus) as caught:
                await Line(address).__aenter__()
            assert refusal_in(caught) == (503, "too_many_calls")
            caller = RtcCaller()
            status, body = await fetch("POST", f"{address}/v1/realtime/calls", data=await caller.offer())
            await caller.peer.close()
            assert (status, body["error"]["code"]) == (503, "too_many_calls")
            assert await call.ask() == "Here is the answer."
        await until_metric(address, "duplex_calls", 1)
        async with Line(address) as next_call:
            assert next_call.of("session.created")


async def test_calls_that_come_at_once_do_not_pass_the_limit():
    async with server(max_calls=3) as address:
        url = f"ws{address[4:]}/v1/realtime"
        outcomes = await asyncio.gather(
            *(connect(url, proxy=None) for _ in range(20)), return_exceptions=True
        )
        admitted = [outcome for outcome in outcomes if not isinstance(outcome, InvalidStatus)]
        await asyncio.gather(*(call.close() for call in admitted))
    assert len(admitted) == 3


async def test_an_adapter_that_cannot_be_made_refuses_that_call_and_takes_no_place():
    def factory(engine):
        if made:
            raise ValueError(made.pop())
        return CascadeAdapter(engine)

    made = []
    async with serving(
        fake_models(adapter=factory), "127.0.0.1", 0, limits=CallLimits(max_calls=1)
    ) as address:
        made.append("no database")
        with pytest.raises(InvalidStatus) as caught:
            await Line(address).__aenter__()
        assert refusal_in(caught) == (503, "internal_error")
        async with Line(address) as call:
            assert await call.ask()


async def test_the_one_place_frees_after_each_of_100_connections_and_nothing_piles_up(model_server):
    """Half of them drop with no close: most with a reset, and some in silence."""
    models = ("--llm", model_server.url, "--stt", "none", "--tts", model_server.url)
    limits = ("--max-calls", "1", "--peer-timeout", "1.5", "--resume-timeout", "0.1")
    process = await command.start("serve", "--port", "0", *models, *limits)
    try:
        address, gauge, levels = await command.address_of(process), psutil.Process(process.pid), []
        async with Relay(address) as relay:
            for number in range(100):
                async with Line(relay.address, duplex=number % 4 // 2) as call:
                    await call.send("response.create")
                    await call.until("response.created")
                    if number % 2:
                        relay.mute() if number % 10 == 1 else relay.cut()
                        await until_metric(address, "duplex_calls", 0)
                await until_metric(address, "duplex_calls", 0)
                levels.append((gauge.num_threads(), gauge.num_fds(), gauge.memory_info().rss >> 20))
        ended = await metrics(address)
    finally:
        process.terminate()
        await command.finish(process)
    assert (
        ended["duplex_calls_ended_total lost"] >= 50 and ended["duplex_calls_started_total websocket"] == 100
    )
    early, late = (map(min, zip(*part, strict=True)) for part in (levels[20:30], levels[-10:]))
    threads, sockets, mebibytes = (after - before for before, after in zip(early, late, strict=True))
    assert threads <= 0 and sockets <= 2 and mebibytes < 10


async def test_a_server_that_has_gone_quiet_keeps_nothing_of_its_calls(monkeypatch):
    def is_kept(text):
        return any(type(each) is Item and each.text == text for each in gc.get_objects())

    monkeypatch.setattr("duplex.server.calls.RELEASE_AFTER_S", 0.1)
    gc.disable()
    try:
        async with server() as address:
            async with Line(address) as call:
                await call.ask("Forget me.")
                assert is_kept("Forget me.")
            await eventually(lambda: not is_kept("Forget me."))
    finally:
        gc.enable()


async def test_an_idle_call_is_told_and_ended_unless_it_watches():
    async with server(idle_timeout=2) as address, Line(address, duplex=1) as watching:
        await watching.send("duplex.watch.set", instruction="Tell me when someone comes in")
        async with Line(address, duplex=1) as idle:
            while not idle.reading.done():  # an open microphone, and the page's heartbeat
                await asyncio.gather(
                    idle.send("input_audio_buffer.append", audio=b64(bytes(4800))),
                    idle.send("session.update", session={}),
                    asyncio.sleep(0.1),
                    return_exceptions=True,
                )
        assert (idle.error_codes, idle.socket.close_reason) == (["session_expired"], "idle")
        assert await watching.ask() and (await metrics(address))["duplex_calls"] == 1


async def test_a_client_that_stops_reading_is_dropped_by_any_host_and_others_go_on():
    """This host sends no pings in time, so only the app's own watch can notice."""
    app = create_app(fake_models(), limits=CallLimits(peer_timeout=1))
    async with hosting(app) as address, Line(address) as other:
        deaf = await connect(f"ws{address[4:]}/v1/realtime", proxy=None, compression=None)
        deaf.transport.pause_reading()
        await deaf.send(
            json.dumps({"type": "conversation.item.create", "item": text_message(STORY * 999, id="a")})
        )
        for _ in range(200):
            await deaf.send(json.dumps({"type": "conversation.item.retrieve", "item_id": "a"}))
        assert await other.ask()
        await until_metric(address, "duplex_calls_ended_total slow_reader", 1)
        await until_metric(address, "duplex_calls", 1)
        deaf.transport.abort()


async def test_a_message_that_is_too_large_closes_only_its_own_call():
    async with server() as address, Line(address) as other, Line(address) as call:
        await asyncio.gather(call.socket.send("x" * ((21 << 20) + 1)), return_exceptions=True)
        await until_metric(address, "duplex_calls", 1)
        assert await other.ask()


@pytest.mark.parametrize(
    "sent", [b"", b"GET /health HTTP/1.1\r\nHost", b"GET /health HTTP/1.1\r\nHost: x\r\n\r\nG"]
)
async def test_a_request_that_never_comes_whole_loses_its_connection(sent):
    async with server(peer_timeout=1) as address:
        reader, writer = await asyncio.open_connection("127.0.0.1", int(address.rpartition(":")[2]))
        writer.write(sent)
        await asyncio.sleep(0.3)
        writer.write(b"E" if sent else b"")
        await asyncio.wait_for(asyncio.gather(reader.read(), return_exceptions=True), 30)
        assert reader.at_eof() or reader.exception()
        writer.close()


async def test_a_body_that_never_comes_whole_is_refused(monkeypatch):
    monkeypatch.setattr("duplex.server.bodies.PATIENCE_S", 0.2)
    async with server() as address:
        reader, writer = await asyncio.open_connection("127.0.0.1", int(address.rpartition(":")[2]))
        writer.write(b"POST /v1/realtime/calls HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\nv=0")
        assert b"400" in await reader.readline()
        writer.close()


@in_virtual_time
async def test_a_flood_of_events_is_slowed_and_none_is_lost_and_others_get_their_turn():
    turns = 0

    async def other_call():
        nonlocal turns
        while len(wire.events) < 3000:
            turns += 1
            await asyncio.sleep(0)

    async with Wire() as wire:
        other = asyncio.create_task(other_call())
        for _ in range(9000):
            await wire.send("input_audio_buffer.clear")
        await other
        assert now() == pytest.approx(5, abs=0.1) and turns > 50
    assert len(wire.of("input_audio_buffer.cleared")) == 9000


@in_virtual_time
async def test_short_messages_that_ask_for_long_answers_are_slowed_too():
    async with Wire() as wire:
        await wire.update(instructions="x" * 100_000)
        for _ in range(100):
            await wire.update()
        assert now() > 5


@in_virtual_time
async def test_audio_far_faster_than_real_time_is_refused_until_time_has_passed():
    async def send_five_minutes():
        await wire.send("input_audio_buffer.append", audio=b64(bytes(300 * 8000)))
        await wire.send("input_audio_buffer.clear")

    async with Wire() as wire:
        await wire.update(audio={"input": {"turn_detection": None, "format": {"type": "audio/pcmu"}}})
        for _ in range(13):
            await send_five_minutes()
        await asyncio.sleep(16)
        await send_five_minutes()
    assert [error["code"] for error in wire.errors] == ["rate_limit_exceeded"]


@pytest.mark.parametrize("is_video", [False, True])
@in_virtual_time
async def test_costly_pictures_wait_and_costly_frames_are_dropped(is_video, picture, monkeypatch):
    monkeypatch.setattr("time.thread_time", itertools.count().__next__)  # each takes a second
    item = message("user", {"type": "input_image", "image_url": picture.data_url})
    async with Wire() as wire:
        for _ in range(20):
            if is_video:
                await wire.send("duplex.video.append", image=picture.data_url)
            else:
                await wire.send("conversation.item.create", item=item)
        outcome = (now() > 100, wire.call.throttle.frames_dropped, len(wire.session.items))
    assert outcome == ((False, 14, 0) if is_video else (True, 0, 20)) and not wire.errors


@pytest.mark.parametrize(
    "limit",
    [
        {"max_calls": 0},
        {"max_calls": "9"},
        {"idle_timeout": float("nan")},
        {"peer_timeout": 0},
        {"peer_timeout": float("inf")},
        {"resume_timeout": -1},
        {"drain_timeout": None},
    ],
)
def test_a_senseless_limit_is_named(limit):
    with pytest.raises(SetupError, match=next(iter(limit))):
        CallLimits(**limit)
