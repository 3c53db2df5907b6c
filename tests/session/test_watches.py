"""Several standing instructions, by Python, wire and tool; their state, and their clips."""

import asyncio
import base64
import io

import av
import numpy as np
import pytest

from duplex import Delta, Frame, InputError, ModelError, as_engine, events, tool_call
from duplex.media.mp4 import to_mp4
from duplex_adapters.cascade import CascadeAdapter
from duplex_adapters.cascade.prompt import NO_VIEW
from tests.support.call import Call
from tests.support.fakes import FakeModel
from tests.support.scenes import ENTERS, film, frames_of, has_visitor, is_look, lookout, room
from tests.support.virtual_time import in_virtual_time, now
from tests.support.wire import Wire, b64

LEAVES = "Tell me when someone leaves"


def names(session):
    return [watch.name for watch in session.watches]


def caller(**calls):
    """An adapter whose model answers a turn of one of these words with that call."""
    model = lookout()

    async def generate(request):
        if request.tools and (call := calls.get(request.messages[-1].parts[-1])):
            assert call.name in [tool.name for tool in request.tools]
            yield Delta(call=call)
        else:
            async for delta in model(request):
                yield delta

    return CascadeAdapter(generate)


async def said_to(call, text):
    call.session.push_text(text)
    await asyncio.sleep(12)
    return [words for role, words in call.history if role == "assistant" and words][-1]


@in_virtual_time
async def test_each_is_named_alerts_by_its_name_and_is_cancelled_alone():
    async with Call(lookout()) as call:
        session = call.session
        assert (session.add_watch(ENTERS), session.add_watch(LEAVES, "out"), session.add_watch(ENTERS)) == (
            "1",
            "out",
            "1",
        )
        camera = asyncio.create_task(film(session, lambda t: room(t % 10 >= 5), 22))
        await asyncio.sleep(13)
        session.cancel_watch("1")
        await camera
    assert [(alert.watch, alert.time) for alert in call.of(events.Alert)] == [
        ("1", 5),
        ("out", 10),
        ("out", 20),
    ]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda session: session.add_watch("one more"), "the most"),
        (lambda session: session.add_watch(" ", "1"), "needs words"),
        (lambda session: session.add_watch("x" * 2001, "1"), "2,000"),
        (lambda session: session.set_watch("x" * 2001), "2,000"),
        (lambda session: session.cancel_watch("9"), "no standing instruction is named '9'"),
    ],
)
@in_virtual_time
async def test_a_refusal_changes_nothing(change, cause):
    async with Call() as call:
        for number in range(8):
            call.session.add_watch(f"instruction {number}")
        before = call.session.watches
        with pytest.raises(InputError, match=cause):
            change(call.session)
        assert call.session.watches == before


@in_virtual_time
async def test_the_wire_adds_lists_and_cancels_and_gets_a_clip_of_each_alert():
    async with Wire(lookout(), extensions=True) as wire:
        await wire.send("duplex.watch.add", instruction=ENTERS, name="in")
        await wire.send("duplex.watch.add", instruction=LEAVES)
        for second in range(12):
            await wire.send("duplex.video.append", image=b64(Frame(room(second >= 6)).jpeg), time=second)
            await asyncio.sleep(1)
        await wire.send("duplex.watch.cancel", name="in")
        await asyncio.sleep(1)
    listed = [
        [(each["name"], each["state"]) for each in event["watches"]]
        for event in wire.of("duplex.watch.updated")
    ]
    assert listed[0] == [("in", "waiting_for_video")] and listed[2:] == [
        [("in", "on"), ("1", "on")],
        [("1", "on")],
    ]
    (alert,), (clip,) = wire.of("duplex.alert"), wire.of("duplex.alert.clip")
    assert (alert["watch"], alert["alert_id"]) == ("in", clip["alert_id"])
    with av.open(io.BytesIO(base64.b64decode(clip["video"].removeprefix("data:video/mp4;base64,")))) as video:
        shown = [(picture.time, has_visitor(Frame(picture))) for picture in video.decode()]
    assert shown == [(second, second >= 4) for second in range(8)]


def test_a_preview_of_the_busiest_picture_fits_its_limit():
    rng = np.random.default_rng(0)
    frames = [Frame(rng.integers(0, 255, (361, 641, 3), np.uint8), n / 5) for n in range(35)]
    assert len(to_mp4(frames, 45_000)) <= 45_000


@in_virtual_time
async def test_a_request_with_the_video_off_is_kept_and_the_agent_says_so():
    async with Call(adapter=caller(watch=tool_call("watch", instruction=ENTERS))) as call:
        call.session.clear_frame()
        assert "no video now" in await said_to(call, "watch")
        await film(call.session, lambda t: room(t >= 3), 6)
    assert [event.state for event in call.of(events.WatchChanged)] == ["waiting_for_video", "on"]
    assert [alert.time for alert in call.of(events.Alert)] == [3]


@in_virtual_time
async def test_the_model_lists_and_cancels_them_and_asks_about_the_past():
    calls = {
        which: tool_call("stop_watching", which=which)
        for which in ("the dogs", "someone", "2", "when a cat comes in", "2 people")
    }
    calls |= {"list": tool_call("list_alerts"), "past": tool_call("recall", question="when; person")}
    async with Call(adapter=caller(**calls)) as call:
        await film(call.session, lambda t: room(2 <= t < 4), 6)
        assert "I saw someone 2 seconds into the video" in await said_to(call, "past")
        for instruction in (ENTERS, LEAVES, "Tell me if a dog comes in"):
            call.session.add_watch(instruction)
        assert "2: Tell me when someone leaves. 3: Tell" in await said_to(call, "list")
        for unclear in ("someone", "when a cat comes in", "2 people"):
            assert "Which one" in await said_to(call, unclear) and names(call.session) == ["1", "2", "3"]
        assert "a dog" in await said_to(call, "the dogs") and names(call.session) == ["1", "2"]
        assert "leaves" in await said_to(call, "2") and names(call.session) == ["1"]
    assert has_visitor(call.of(events.Recalled)[0].answer.frame)


@in_virtual_time
async def test_a_call_that_has_had_no_camera_gets_no_tool_and_no_note():
    async with Call() as call:
        await said_to(call, "Tell me when someone comes in.")
    assert not call.model.requests[-1].tools and NO_VIEW not in call.model.requests[-1].messages[-1].text


@pytest.mark.parametrize("how", ["cleared", "stalled"])
@pytest.mark.parametrize("has_eyes", [False, True])
@in_virtual_time
async def test_an_old_frame_is_not_the_present(how, has_eyes):
    model, eyes = FakeModel(), lookout()
    async with Call(model, adapter=CascadeAdapter(model, eyes=as_engine(eyes) if has_eyes else None)) as call:
        call.session.push_frame(room(1))
        await said_to(call, "What do you see?")
        call.session.clear_frame() if how == "cleared" else await asyncio.sleep(60)
        model.requests.clear()
        said = await said_to(call, "What is in front of me?")
    if has_eyes:
        assert said == "I can't see anything just now." and not model.requests
    else:
        assert NO_VIEW in model.requests[-1].messages[-1].text and not frames_of(model.requests[-1])


@pytest.mark.parametrize(("text", "is_blind"), [("What do you see?", True), ("What color is it?", False)])
@in_virtual_time
async def test_with_no_picture_ever_it_says_so_unless_the_question_may_be_about_the_talk(text, is_blind):
    model = FakeModel()
    async with Call(model, adapter=CascadeAdapter(model, eyes=as_engine(lookout()))) as call:
        assert ("can't see" in await said_to(call, text)) == is_blind


@in_virtual_time
async def test_the_state_tells_when_looks_fail_and_when_the_video_stalls():
    model = lookout()
    usual = model.answer

    def answer(request):
        if is_look(request) and 3 < now() < 10:
            raise ModelError("down")
        return usual(request)

    model.answer = answer
    async with Call(model) as call:
        call.session.set_watch(ENTERS)
        await film(call.session, lambda t: room(t >= 5), 15, rate=5)
        await asyncio.sleep(20)
    states = [event.state for event in call.of(events.WatchChanged)]
    assert states == ["waiting_for_video", "on", "failing", "on", "waiting_for_video"]
