"""Calls from an aiortc peer, on loopback."""

import asyncio
import gc
import io
import itertools
import threading

import aiohttp
import av
import numpy as np
import psutil
import pytest
from aiortc import RTCConfiguration, RTCPeerConnection
from openai import AsyncOpenAI, NotFoundError
from PIL import Image

from benchmarks.callers import Camera, RtcCaller, by_webrtc
from benchmarks.clips import load_clips
from duplex import Frame
from duplex.engines.content import media_of
from duplex.server.run import serving
from duplex.transports.webrtc import camera as webrtc_camera
from duplex.transports.webrtc import peer as webrtc_peer
from duplex_adapters.cascade import CascadeAdapter
from tests.support.fakes import STORY, FakeModel, FakeRecognizer, fake_models
from tests.support.hosting import eventually
from tests.support.wire import SERVER_EVENT, b64, message, text_message


def udp_sockets():
    return len(psutil.Process().net_connections("udp"))


async def ask(caller, text="Hello."):
    count = len(caller.of("response.done"))
    caller.send("conversation.item.create", item=text_message(text))
    caller.send("response.create")
    return await caller.until("response.done", count + 1)


async def test_the_openai_sdk_starts_and_ends_a_spoken_call():
    model, caller, threads = FakeModel(), RtcCaller(), set(threading.enumerate())
    async with serving(fake_models(model), "127.0.0.1", 0) as address:
        calls = AsyncOpenAI(api_key="unused", base_url=f"{address}/v1").realtime.calls
        created = await calls.create(
            sdp=await caller.offer(), session={"type": "realtime", "instructions": "Sé breve."}
        )
        await caller.accept(created.text)
        await caller.say(load_clips()["turn_00"])
        await caller.until("output_audio_buffer.stopped")

        prefix, call_id = created.response.headers["Location"].rsplit("/", 1)
        await calls.hangup(call_id)
        await eventually(lambda: caller.peer.connectionState == "closed")
        with pytest.raises(NotFoundError):
            await calls.hangup(call_id)
    await caller.peer.close()

    assert (created.response.status_code, prefix) == (201, "/v1/realtime/calls")
    assert model.last_prompt == [("system", "Sé breve."), ("user", "Thank you.")]
    assert caller.events[0]["session"]["instructions"] == "Sé breve."
    assert len(caller.sounds()) * 0.02 == pytest.approx(1.2, abs=0.1)
    kinds = [SERVER_EVENT.validate_python(event).type for event in caller.events]
    marks = ["response.content_part.added", "output_audio_buffer.started", "response.done", kinds[-1]]
    assert sorted(marks, key=kinds.index) == marks and "response.output_audio.delta" not in kinds
    assert udp_sockets() == 0 and not [t for t in set(threading.enumerate()) - threads if "decoder" in t.name]


@pytest.mark.parametrize("by", ["speech", "response.cancel", "output_audio_buffer.clear"])
async def test_a_cut_reply_is_cleared_and_truncated(by):
    model = FakeModel(lambda request: STORY * 3 if len(request.messages) == 2 else "")
    async with serving(fake_models(model), "127.0.0.1", 0) as address, by_webrtc(address) as caller:
        caller.send("response.create")
        await eventually(lambda: len(caller.sounds()) > 40)
        await caller.say(load_clips()["barge_02"]) if by == "speech" else caller.send(by)
        cleared = await caller.until("output_audio_buffer.cleared")
        truncated = await caller.until("conversation.item.truncated")
        received = len(caller.arrivals)
        await eventually(lambda: len(caller.arrivals) > received + 25)
    response = caller.of("response.done")[0]["response"]
    assert (response["status"], response["id"]) == ("cancelled", cleared["response_id"])
    assert len(caller.sounds()) * 20 == pytest.approx(truncated["audio_end_ms"], abs=250)
    heard, unheard = (
        response["output"][0]["content"][0]["transcript"],
        caller.of("duplex.response.unheard")[0],
    )
    assert STORY.startswith(heard + unheard["text"][:20]) and not caller.of("error")


@pytest.mark.parametrize("codec", ["VP8", "H264"])
async def test_the_model_sees_the_camera_until_it_goes_off(codec, picture, monkeypatch):
    monkeypatch.setattr(webrtc_camera, "OFF_AFTER_S", 1.0)
    model, camera = FakeModel("Yes."), Camera(picture.image, codec)

    async def shown(wanted):
        async with asyncio.timeout(60):
            while not model.requests or bool(frames := media_of(model.requests[-1].messages)) != wanted:
                await ask(caller)
        return frames

    async with serving(fake_models(model), "127.0.0.1", 0) as address, by_webrtc(address, camera) as caller:
        (frame,) = await shown(True)
        assert frame.image.getpixel((170, 120)) == pytest.approx((255, 0, 0), abs=25)
        camera.filming = False
        await shown(False)
        camera.filming = True
        assert (await shown(True))[0].time > frame.time + 1


@pytest.mark.parametrize("max_images", [0, 4], ids=["an adapter that cannot see", "one that never looks"])
async def test_720p_video_that_nothing_reads_does_not_pile_up(max_images):
    def held():
        gc.collect()
        return sum(type(each) is av.VideoFrame for each in gc.get_objects())

    camera, before = Camera(Image.linear_gradient("L").resize((1280, 720)).convert("RGB")), held()
    models = fake_models(adapter=lambda engine: CascadeAdapter(engine, max_images=max_images))
    async with serving(models, "127.0.0.1", 0) as address, by_webrtc(address, camera) as caller:
        for camera.filming in (True, False, True):
            await asyncio.sleep(1.5)
            assert held() - before < 10
        assert (await ask(caller))["response"]["status"] == "completed"
    assert (camera.sent > 30) == bool(max_images), "the answer tells the caller whether to send"


async def test_bad_and_oversized_events_get_errors_and_the_call_goes_on():
    noise = Frame(np.random.default_rng(0).integers(0, 2, (900, 900), np.uint8) * 255)
    noise.image.convert("1").save(png := io.BytesIO(), "PNG")
    image = {"type": "input_image", "image_url": f"data:image/png;base64,{b64(png.getvalue())}"}
    async with serving(fake_models(), "127.0.0.1", 0) as address, by_webrtc(address) as caller:
        caller.channel.send(b"\xff")
        caller.send("conversation.item.create", item=message("user", image, id="big"))
        caller.send("conversation.item.retrieve", item_id="big")
        assert (await ask(caller))["response"]["status"] == "completed"
    assert [event["error"]["code"] for event in caller.of("error")] == ["invalid_json", "event_too_large"]


async def test_a_call_with_no_data_channel_still_talks():
    caller = RtcCaller()
    async with serving(fake_models(), "127.0.0.1", 0) as address:
        caller.peer._RTCPeerConnection__sctp = None
        async with aiohttp.request(
            "POST", f"{address}/v1/realtime/calls", data=await caller.offer()
        ) as reply:
            accepting = asyncio.create_task(caller.accept(answer := await reply.text()))
        await caller.say(load_clips()["turn_00"])
        await eventually(caller.sounds)
        accepting.cancel()
    await caller.peer.close()
    assert "m=application" not in answer


async def test_a_call_with_only_a_data_channel_stays_up(monkeypatch):
    monkeypatch.setattr(webrtc_peer, "PATIENCE_S", 3)
    caller = RtcCaller()
    caller.peer = RTCPeerConnection(RTCConfiguration([]))
    caller.open_channel()
    async with serving(fake_models(), "127.0.0.1", 0) as address:
        async with aiohttp.request(
            "POST", f"{address}/v1/realtime/calls", data=await caller.offer()
        ) as reply:
            await caller.accept(await reply.text())
        for _ in range(4):
            assert (await ask(caller))["response"]["status"] == "completed"
    await caller.peer.close()


@pytest.mark.parametrize("fate", ["abandoned", "dead", "closed"])
async def test_a_peer_that_is_gone_leaves_nothing_behind(fate, monkeypatch, caplog):
    caplog.set_level("INFO", "duplex")
    monkeypatch.setattr(webrtc_peer, "PATIENCE_S", 3600 if fate == "closed" else 3)
    model, caller = FakeModel(STORY * 99, step=0.2), RtcCaller()
    async with serving(fake_models(model), "127.0.0.1", 0) as address:
        async with aiohttp.request(
            "POST", f"{address}/v1/realtime/calls", data=await caller.offer()
        ) as reply:
            answer, own = await reply.text(), udp_sockets() - 1
        if fate != "abandoned":
            await caller.accept(answer)
            caller.send("response.create")
            await eventually(lambda: len(caller.sounds()) > 200)  # a live one outlasts the limit
            own = udp_sockets() - 1
        if fate == "dead":
            for protocol in caller.voice.sender.transport.transport._connection._protocols:
                protocol.transport.sendto = lambda *_: None
        elif fate == "closed":
            await caller.peer.close()
            own = 0
        await eventually(lambda: udp_sockets() <= own and not model.open_streams)
    await caller.peer.close()
    assert {"abandoned": "never_connected", "dead": "lost", "closed": "hung_up"}[fate] in caplog.text


async def test_clearing_the_output_cancels_a_reply_that_has_made_no_sound():
    async with (
        serving(fake_models(model := FakeModel()), "127.0.0.1", 0) as address,
        by_webrtc(address) as caller,
    ):
        model.first_delay = 600
        caller.send("response.create")
        caller.send("output_audio_buffer.clear")
        await caller.until("output_audio_buffer.cleared")
    assert caller.of("response.done")[0]["response"]["status"] == "cancelled"


async def test_a_pushed_turn_does_not_hold_the_time_in_which_nothing_was_sent():
    stt = FakeRecognizer()
    async with serving(fake_models(stt=stt), "127.0.0.1", 0) as address, by_webrtc(address) as caller:
        caller.send("session.update", session={"audio": {"input": {"turn_detection": None}}})
        await caller.until("session.updated")
        caller.send("input_audio_buffer.clear")
        caller.voice.sender.track.starts = itertools.count(
            next(caller.voice.sender.track.starts) + 12 * 24_000, 480
        )
        await caller.say(load_clips()["turn_08"])
        caller.send("input_audio_buffer.commit")
        await caller.until("conversation.item.input_audio_transcription.completed")
    assert 1 < stt.clips[-1].seconds < 10
