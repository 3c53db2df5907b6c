"""What a vision model finds by itself, in single frames."""

import asyncio
import math

import numpy as np
import pytest

from duplex import Delta, DuplexError, Frame, InputError, ModelError, events
from duplex_adapters.cascade import CascadeAdapter
from tests.support.call import Call
from tests.support.fakes import STORY, FakeModel
from tests.support.scenes import ENTERS, film, frames_of, has_visitor, is_look, is_plan, lookout, room, seer
from tests.support.virtual_time import in_virtual_time, now
from tests.support.wire import Wire, b64


def alert_times(call):
    return [alert.time for alert in call.of(events.Alert)]


async def watch(scene, seconds, model=None, instruction=ENTERS, rate=1):
    async with Call(model or lookout()) as call:
        call.session.set_watch(instruction)
        await film(call.session, scene, seconds, rate)
        await asyncio.sleep(3)
    return call


@pytest.mark.parametrize("rate", [1, 15])
@in_virtual_time
async def test_it_alerts_once_for_each_entry_and_says_so(rate):
    call = await watch(lambda t: room(5 <= t < 20 or 22 <= t < 40, at=20 + 3 * int(t)), 45, rate=rate)
    assert alert_times(call) == pytest.approx([5, 22], abs=0.5)
    assert call.history == [("assistant", "Someone comes in.")] * 2
    assert all(has_visitor(alert.frame) for alert in call.of(events.Alert))
    assert len(call.model.requests) <= 0.4 * 45


@in_virtual_time
async def test_a_still_picture_is_asked_about_only_at_the_heartbeat_and_makes_no_reply():
    noise = np.random.default_rng(1)
    call = await watch(lambda t: room() + noise.integers(0, 12, (144, 192, 3), np.uint8), 60)
    assert [looked.time for looked in call.of(events.Looked)] == [0, 10, 20, 30, 40, 50]
    assert {type(event) for _, event in call.log} == {events.WatchChanged, events.Looked}


@pytest.mark.parametrize(
    "shift",
    [
        lambda pixels, amount: pixels * (1 + 0.4 * amount),
        lambda pixels, amount: pixels + 35 * amount,
        lambda pixels, amount: 255 * (pixels / 255) ** (1 + 0.4 * amount),
        lambda pixels, amount: pixels * (1 + amount * np.array([0.1, 0, -0.1])),
    ],
    ids=["gain", "brightness", "gamma", "white balance"],
)
@in_virtual_time
async def test_an_exposure_shift_costs_no_look_and_hides_no_entry(shift):
    call = await watch(
        lambda t: np.clip(shift(room(t >= 25) * 1.0, math.sin(t)), 0, 255).astype(np.uint8), 28
    )
    assert [looked.time for looked in call.of(events.Looked)] == [0, 10, 20, 25]
    assert alert_times(call) == [25]


@in_virtual_time
async def test_a_change_too_slow_to_see_between_frames_adds_up():
    def scene(time):
        return room(time / 60)

    due = next(time for time in range(60) if has_visitor(Frame(scene(time))))
    (time,) = alert_times(await watch(scene, 60))
    assert due <= time <= due + 7


@pytest.mark.parametrize("after", [(20, 20, 20), (30, 160, 30)], ids=["lamp off", "only the color"])
@in_virtual_time
async def test_a_change_of_the_whole_picture_is_no_exposure_shift(after):
    call = await watch(lambda t: np.full((90, 120, 3), after if t >= 3 else (160, 90, 90), np.uint8), 5)
    assert [looked.time for looked in call.of(events.Looked)] == [0, 3]


@in_virtual_time
async def test_the_heartbeat_sees_what_is_too_small_to_measure():
    def scene(time):
        pixels = room()
        pixels[0, 0] = 255 * (time >= 4)
        return pixels

    model = seer(lambda request: "Yes." if frames_of(request)[0].image.getpixel((0, 0))[0] else "No.")
    assert alert_times(await watch(scene, 40, model)) == [11]


@pytest.mark.parametrize(
    ("visitors", "scores", "alerts"),
    [
        ([0, 1, 1, 1, 1], [-1, 2, 0.2, 2, 0.4], [1]),
        ([0, 1, 0, 0, 1], [0.7, 2.4, 0.8, 0.9, 2.4], [1, 4]),
        ([0, 1, 1, 0], [-2, 1.1, -1, -2], []),
        ([0, 1, 1, 0], [-2, 0.6, 0.6, -2], [2]),
    ],
    ids=["no flicker", "a scene that leans to yes", "one weak yes", "a weak yes that lasts"],
)
@in_virtual_time
async def test_an_unsure_score_counts_against_those_of_similar_pictures(visitors, scores, alerts):
    async def scoring(request):
        if is_plan(request):
            yield Delta("1 person; comes in")
            return
        yes = 1 / (1 + math.exp(-scores[round(frames_of(request)[0].time / 10)]))
        yield Delta("Yes", scores={" Yes": math.log(yes), " No": math.log(1 - yes)})

    async with Call(adapter=CascadeAdapter(scoring)) as call:
        call.session.set_watch(ENTERS)
        await film(call.session, lambda t: room(visitors[round(t / 10)]), 10 * len(scores), rate=0.1)
    assert alert_times(call) == [10 * step for step in alerts]


@in_virtual_time
async def test_a_sliver_at_the_edge_is_not_enough():
    model = seer(lambda request: "Yes" if frames_of(request)[0].time == 2 else "No")
    call = await watch(lambda t: room(t >= 2, at=190 if t == 2 else 90), 5, model)
    assert [looked.time for looked in call.of(events.Looked)] == [0, 2, 3] and alert_times(call) == []


@pytest.mark.parametrize(
    ("instruction", "texts"),
    [
        (ENTERS, ["Someone comes in."]),
        ("1 person; is there", ["I see someone."] * 2),
        ("1 person; leaves", ["Someone leaves."]),
        ("0 person; is there", ["I see nobody."]),
    ],
)
@in_virtual_time
async def test_a_departure_is_the_other_edge(instruction, texts):
    call = await watch(lambda t: room(not 6 <= t < 12), 16, instruction=instruction)
    assert [alert.text for alert in call.of(events.Alert)] == texts


@in_virtual_time
async def test_an_empty_room_at_the_start_is_no_departure():
    assert alert_times(await watch(lambda t: room(), 5, instruction="Tell me when someone leaves")) == []


@in_virtual_time
async def test_a_turn_goes_ahead_of_a_look_on_a_server_with_one_slot():
    slot, model = asyncio.Lock(), lookout(first_delay=0.1)

    async def serial(request):
        async with slot:
            await asyncio.sleep(8 if is_look(request) else 0)
            async for delta in model(request):
                yield delta

    async with Call(adapter=CascadeAdapter(serial)) as call:
        call.session.set_watch("1 person; is there")
        camera = asyncio.create_task(film(call.session, lambda t: room(1), 25))
        _, ended = await call.say("turn_08")
        await camera
    assert call.times(events.ReplyAudio)[0] - ended < 0.6
    assert len(call.of(events.Alert)) == 1, "and the look is made afterward"


@in_virtual_time
async def test_it_watches_while_it_talks_and_the_alert_waits_for_the_gap():
    seeing = lookout().answer
    async with Call(FakeModel(lambda request: seeing(request) if request.priority else STORY)) as call:
        call.session.set_watch(ENTERS)
        call.session.push_text("Tell me a story.")
        await film(call.session, lambda t: room(3 <= t < 5), 20)
    assert call.history[1:] == [("assistant", STORY), ("assistant", "Someone comes in.")]
    assert call.times(events.Alert)[0] < 4 < call.times(events.ReplyEnded)[0]


@in_virtual_time
async def test_a_slow_model_skips_frames_and_sees_fresh_ones():
    ages = []
    model = seer(
        lambda request: ages.append(now() - 1.1 - frames_of(request)[0].time) or "No", first_delay=1.1
    )
    await watch(lambda t: room(1, at=int(t * 30) % 160), 60, model, rate=5)
    assert len(ages) > 30 and max(ages[2:-1]) < 0.25


@in_virtual_time
async def test_a_failing_model_is_reported_once_and_watching_goes_on():
    seeing = lookout().answer

    def answer(request):
        if now() < 12 and not is_plan(request):
            raise ModelError("down")
        return seeing(request)

    call = await watch(lambda t: room(t >= 15), 20, FakeModel(answer), rate=10)
    assert len(call.of(events.Failure)) == 1 and len(call.model.requests) < 30
    assert alert_times(call) == pytest.approx([15], abs=1)


@in_virtual_time
async def test_a_model_that_rambles_is_told_to_say_yes_or_no():
    model = seer(lambda request: "**Yes**" if "yes or no" in request.messages[0].text else "The image shows")
    assert alert_times(await watch(lambda t: room(), 2, model, "1 person; is there")) == [0]
    async with Call("It is hard to say") as call:
        call.session.set_watch(ENTERS)
        call.session.push_frame(room())
        with pytest.raises(DuplexError, match="needs a yes or a no"):
            await call.session.watched()


@in_virtual_time
async def test_a_look_for_a_replaced_instruction_raises_no_alert():
    async with Call(lookout(first_delay=2)) as call:
        call.session.set_watch("1 person; is there")
        call.session.push_frame(room(1))
        await asyncio.sleep(3)
        call.session.set_watch(None)
        await asyncio.sleep(5)
    assert call.of(events.Alert) == [] and call.history == []


@in_virtual_time
async def test_the_wire_sets_replaces_and_clears_it():
    async def show(visitor):
        await wire.send("duplex.video.append", image=b64(Frame(room(visitor)).jpeg))
        await asyncio.sleep(3)

    async with Wire(lookout(), extensions=True) as wire:
        for instruction in (ENTERS, "Tell me when someone leaves", None):
            await show(0)
            await wire.send("duplex.watch.set", instruction=instruction)
            for visitor in (0, 1, 0):
                await show(visitor)
    assert [event["instruction"] for event in wire.of("duplex.watch.updated")][::2] == [ENTERS, None]
    assert [event["text"] for event in wire.of("duplex.alert")] == ["Someone comes in.", "Someone leaves."]
    assert wire.of("duplex.alert")[0]["image"].startswith("data:image/jpeg;base64,")
    assert len(wire.of("response.done")) == 2


@pytest.mark.parametrize(
    ("plan", "question"),
    [
        ("1 apple; shows up", "Is there an apple in this image?"),
        ("1 my keys; is gone", "Are there keys in this image?"),
        ("1 lights; turns off", "Are the lights off in this image?"),
        ("1 door; opens", "Is the door open in this image?"),
        ("3 parcel; is there", "Are there at least 3 parcels in this image?"),
        ("1 person; leaves a package", "Is there a person who leaves a package in this image?"),
        ("1 person; starts holding a box", "Is the person holding a box in this image?"),
        ("1 kettle; boils", "Does this image show that a kettle boils?"),
        ("what fits no form", 'The user said: "what fits no form" Does this image show'),
    ],
)
@in_virtual_time
async def test_a_plan_becomes_a_plain_question(plan, question):
    call = await watch(lambda t: room(), 2, instruction=plan)
    assert call.model.requests[1].messages[0].text.startswith(question)


@in_virtual_time
async def test_a_model_that_cannot_see_refuses_an_instruction():
    async with Call(adapter=CascadeAdapter(FakeModel(), max_images=0)) as call:
        with pytest.raises(InputError, match="cannot watch"):
            call.session.set_watch(ENTERS)
