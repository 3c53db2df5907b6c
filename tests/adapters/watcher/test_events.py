"""Movements, counts, durations and postures."""

import asyncio

import numpy as np
import pytest

from duplex import ModelError, events
from tests.support.scenes import film, frames_of, is_plan, seer
from tests.support.street import (
    ColorDetector,
    alerts_in,
    boxes_of,
    play,
    shows,
    street,
    street_seer,
    watching,
)
from tests.support.virtual_time import in_virtual_time


async def alert_times(plan, scene, seconds, **options):
    async with watching(plan, **options) as session:
        return [alert.time for alert in alerts_in(await play(session, scene, np.arange(0, seconds, 0.25)))]


def crossing(name):
    return lambda t: street(("door", 200, 130, 30, 90), (name, 20 + 25 * t))


def nearing(t):
    return street(("person", 110 - 2 * t, 80 + 12 * t, 14 + 4 * t, 40 + 10 * t))


def entering(t):
    return street(t >= 2 and ("person", 20 * (t - 2)))


def sitting_down(t):
    return street(("person", 100, 120, *((16, 48) if t < 3 else (26, 32))))


@pytest.mark.parametrize(
    ("forward", "backward", "scene"),
    [
        ("1 person; walks to the right", "1 person; goes from right to left", crossing("person")),
        ("1 blue car; drives from left to right", "1 car; is moving left", crossing("blue car")),
        ("1 person; walks towards the door", "1 person; goes away from door", crossing("person")),
        ("1 person; goes to the door", "1 person; comes out of the door", crossing("person")),
        ("1 person; approaches camera", "1 person; is walking away from the camera", nearing),
        ("1 person; comes in", "1 person; leaves the room", entering),
        ("1 person; sits down", "1 person; starts standing", sitting_down),
    ],
)
@in_virtual_time
async def test_a_movement_is_told_from_the_same_played_backwards(forward, backward, scene):
    for played, (due, undue) in ((scene, (forward, backward)), (lambda t: scene(5 - t), (backward, forward))):
        async with watching(due, undue) as session:
            alerts = alerts_in(await play(session, played, np.arange(0, 5.1, 0.25)))
        assert [alert.watch for alert in alerts] == ["1"], (due, [alert.text for alert in alerts])


@pytest.mark.parametrize(
    ("plan", "scene"),
    [
        ("1 green car; goes right", crossing("blue car")),
        ("1 person; goes right", lambda t: street(("person", 100, 120, 16 + 10 * t, 60))),
        ("1 person; comes toward camera", lambda t: sitting_down(5 - t)),
        ("1 person; stands up", entering),
        ("1 person; comes in", lambda t: street(not 2 <= t < 4 and ("person", 100))),
    ],
    ids=["another color", "an arm put out", "standing up", "walking in", "hidden for a while"],
)
@in_virtual_time
async def test_what_only_looks_like_it_raises_no_alert(plan, scene):
    assert await alert_times(plan, scene, 5) == []


def two_visitors(t):
    return street(t >= 1 and ("person", min(100, 30 * (t - 1))), t >= 6 and ("person", 224 - 20 * (t - 6)))


@pytest.mark.parametrize(
    ("plan", "times"),
    [
        ("2 person; comes in", [6]),
        ("3 person; is there", []),
        ("1 person; comes in", [1, 6]),
        ("1 person; is there; 4 seconds", [5]),
        ("2 person; is there; 2 seconds", [8]),
        ("1 person; is there; 1 minute", []),
        ("0 person; is there; 3 seconds", []),
        ("0 person; is not in view; 3 seconds", []),
        ("2 or more person; is there", [6]),
        ("1 person; comes into my bedroom", [1, 6]),
        ("2 person; walks into the kitchen", [6]),
        ("1 person; stays in the living room; 4 seconds", [5]),
        ("nobody; comes in; three seconds", [4.3, 9.3]),
    ],
)
@in_virtual_time
async def test_counts_and_durations(plan, times):
    assert await alert_times(plan, two_visitors, 10) == pytest.approx(times, abs=0.6)


@in_virtual_time
async def test_things_that_pass_one_by_one_are_added_up():
    def scene(t):
        return street(t % 5 < 4 and ("blue car", 60 * (t % 5), 120, 40, 24))

    assert await alert_times("3 car; passes", lambda t: scene(t + 4), 22) == pytest.approx([11.5], abs=0.6)


@in_virtual_time
async def test_one_who_is_already_on_their_way_counts_among_those_who_pass():
    def scene(t):
        return street(t % 5 < 4 and ("person", 55 * (t % 5)))

    assert await alert_times("2 person; walks past", scene, 9) == pytest.approx([5], abs=0.6)


@pytest.mark.parametrize(
    ("plan", "is_parked", "times"),
    [
        ("1 car; stops", True, [4.5]),
        ("1 car; is parked; 5 seconds", False, [8]),
        ("1 car; is parked; 9 s", False, []),
    ],
)
@in_virtual_time
async def test_tracks_tell_what_has_stopped_and_for_how_long(plan, is_parked, times):
    def scene(t):
        return street(is_parked and ("green car", 190, 40, 40, 24), ("blue car", 40 * min(t, 3), 120, 40, 24))

    assert await alert_times(plan, scene, 10) == pytest.approx(times, abs=1)


@pytest.mark.parametrize("words", ["delivery driver", "postman", "cyclist"])
@in_virtual_time
async def test_a_person_is_tracked_by_any_usual_name(words):
    model = seer(lambda request: "Yes" if len(frames_of(request)) == 1 else "No", first_delay=0)
    assert len(await alert_times(f"1 {words}; goes right", crossing("person"), 5, model=model)) == 1


@in_virtual_time
async def test_someone_whom_the_picture_cuts_off_has_fallen_only_if_the_vision_model_agrees():
    for answer, count in (("No", 0), ("Yes", 1)):
        model = seer(lambda request, answer=answer: answer, first_delay=0)
        scene = lambda t: street(("person", 100, 160, 48, 16))  # noqa: E731
        assert len(await alert_times("1 person; is falling", scene, 4, model=model)) == count


@in_virtual_time
async def test_a_wait_starts_over_when_someone_comes_and_does_not_count_while_the_video_is_off():
    async with watching("0 person; is there; 10 minutes") as session:
        before = await play(session, lambda t: street(300 <= t < 320 and ("person", 0)), range(0, 800, 2))
        session.clear_frame()
        after = await play(session, lambda t: street(), range(0, 700, 2))
    assert alerts_in(before) == [] and [round(alert.time) for alert in alerts_in(after)] == [798 + 600]


@in_virtual_time
async def test_a_state_is_timed_and_weighed_against_its_opposite():
    def look(request):
        is_open = bool(list(boxes_of(frames_of(request)[0], "door")))
        return "Yes" if is_open == ("open" in request.messages[-1].text) else "No"

    def scene(t):
        return street((2 <= t < 20 or t >= 25) and ("door", 100, 130, 30, 90))

    times = await alert_times("1 door; is open; 30 seconds", scene, 60, model=seer(look, first_delay=0))
    assert times == pytest.approx([55], abs=1)


class Shortsighted(ColorDetector):
    async def detect(self, frame):
        return [each for each in await super().detect(frame) if each.box.height > each.box.width]


@pytest.mark.parametrize("detector", [ColorDetector, Shortsighted])
@in_virtual_time
async def test_a_fall_is_seen_even_if_the_detector_loses_them_and_sitting_down_is_not_one(detector):
    def scene(t):
        return sitting_down(t) if t < 6 else street(("person", 100, 120, 48, 16))

    assert await alert_times("1 person; is falling", scene, 20, detector=detector()) == pytest.approx(
        [6.5], abs=1
    )


@in_virtual_time
async def test_a_coat_that_scores_as_a_person_is_nobody_until_it_moves():
    def scene(t):
        return street(("person", 100 + 20 * max(0, t - 30)))

    assert await alert_times("1 person; is there", scene, 34, detector=ColorDetector(0.95)) == pytest.approx(
        [31.5], abs=1
    )


@in_virtual_time
async def test_it_samples_quickly_around_motion_and_slowly_otherwise():
    detector, model = ColorDetector(), street_seer()
    scene = lambda t: street(30 <= t < 34 and ("person", 55 * (t - 30)))  # noqa: E731
    await alert_times("1 person; comes in", scene, 60, detector=detector, model=model)
    during = [time for time in detector.times if 30 <= time < 34]
    assert len(during) >= 12 and len(detector.times) - len(during) <= 10 and all(map(is_plan, model.requests))


@in_virtual_time
async def test_with_no_detector_the_model_judges_a_movement_from_a_window_of_frames():
    def look(request):
        first, *_, last = (next(boxes_of(frame, "person")).x for frame in frames_of(request))
        return "Yes" if last > first else "No"

    for scene, count in ((crossing("person"), 1), (lambda t: crossing("person")(5 - t), 0)):
        model = seer(look, first_delay=0)
        assert len(await alert_times("1 person; goes right", scene, 5, model=model, detector=None)) == count
        assert max(len(frames_of(request)) for request in model.requests) == 4


@in_virtual_time
async def test_a_commentary_tells_only_what_is_new():
    def scene(t):
        return street(t >= 10 and ("person", 20 + 5 * min(t, 30)), t >= 40 and ("blue car", 20))

    async with watching("commentary") as session:
        happened = await play(session, scene, range(70))
    assert [alert.text for alert in alerts_in(happened)] == [
        "There is nothing.",
        "There is person.",
        "There is person and blue car.",
    ]
    assert sum(isinstance(event, events.Looked) for event in happened) <= 7


@in_virtual_time
async def test_an_alert_is_put_into_the_instructions_language():
    model, french = street_seer(), "Préviens-moi dès que quelqu'un entre dans la pièce"
    usual = model.answer
    answers = {french: "1 person; comes in", "Someone comes in.": "Quelqu'un entre."}
    model.answer = lambda request: answers.get(request.messages[-1].text) or usual(request)
    async with watching(french, model=model) as session:
        (alert,) = alerts_in(await play(session, entering, range(4)))
    assert alert.text == "Quelqu'un entre." and "French" in model.requests[1].messages[0].text


@in_virtual_time
async def test_cameras_that_share_a_slow_model_get_even_turns():
    slot, model, turns = asyncio.Lock(), street_seer(first_delay=2), []

    async def serial(request):
        async with slot:
            turns.append(request.affinity)
            async for delta in model(request):
                yield delta

    async def camera(rate):
        async with watching("1 dog; is there", model=serial, detector=None) as session:
            await film(session, lambda t: street(("person", 7 * t % 200)), 60, rate)
            return f"{session.id}-watch"

    shares = [turns.count(each) for each in await asyncio.gather(*map(camera, (1, 5, 15)))]
    assert min(shares) >= 8 and max(shares) - min(shares) <= 1


@pytest.mark.parametrize("is_parked", [False, True])
@in_virtual_time
async def test_a_car_comes_and_goes_once_whether_or_not_another_is_parked(is_parked):
    def scene(t):
        return street(
            is_parked and ("green car", 190, 40, 40, 24),
            3 <= t < 6 and ("blue car", 45 * (t - 3), 120, 40, 24),
        )

    async with watching("1 car; comes in", "1 car; leaves") as session:
        alerts = alerts_in(await play(session, scene, np.arange(0, 14, 0.25)))
    assert [alert.watch for alert in alerts] == ["1", "2"]


@in_virtual_time
async def test_events_in_neighboring_looks_each_get_their_alert():
    def scene(t):
        return street(
            1 <= t < 5 and ("person", 0), t >= 1.25 and ("person", 100), t >= 5.9 and ("person", 220)
        )

    async with watching("1 person; comes in", "1 person; leaves") as session:
        alerts = alerts_in(await play(session, scene, np.arange(0, 9, 0.25)))
    assert sorted(alert.watch for alert in alerts) == ["1", "1", "1", "2"]


@in_virtual_time
async def test_a_slow_model_shifts_no_time_in_a_recording():
    async with watching("1 person; comes in", model=street_seer(first_delay=40)) as session:
        happened = []
        for time in np.arange(0, 4, 0.25):
            happened += await play(session, entering, [time])
            await asyncio.sleep(0.1)
    assert [alert.time for alert in alerts_in(happened)] == [2]


async def live(session, scene, seconds):
    await film(session, scene, seconds, rate=5)
    return alerts_in(session.poll())


def visitors(t):
    return street(t % 8 >= 4 and ("person", 50 * (t % 8 - 4)))


@pytest.mark.parametrize(
    "trouble", ["its looks fail", "its plan fails", "its plan is slow", "its looks are slow"]
)
@in_virtual_time
async def test_trouble_with_one_instruction_costs_another_no_alert(trouble):
    model = street_seer()

    async def generate(request):
        if "dog" in request.messages[-1].text and is_plan(request) == ("plan" in trouble):
            await asyncio.sleep({"its plan is slow": 20, "its looks are slow": 5}.get(trouble, 0))
            if "fail" in trouble:
                raise ModelError("down")
        async for delta in model(request):
            yield delta

    async with watching("1 dog; is there", "1 person; comes in", model=generate) as session:
        alerts = await live(session, visitors, 39)
        await session.watched() if "slow" in trouble else None
        alerts += alerts_in(session.poll())
        assert "I saw 5 people" in (await session.recall("how many; person; coming in")).text
    assert [alert.time // 8 for alert in alerts] == [0, 1, 2, 3, 4] and all(
        shows(each.frame, "person") for each in alerts
    )


@pytest.mark.parametrize("part", ["plan", "look"])
@in_virtual_time
async def test_only_the_instruction_that_cannot_be_checked_is_failing(part):
    model = street_seer()

    async def generate(request):
        if "dog" in request.messages[-1].text and is_plan(request) == (part == "plan"):
            raise ModelError("down")
        async for delta in model(request):
            yield delta

    async with watching("1 person; comes in", "1 dog; is there", model=generate) as session:
        await film(session, visitors, 10, rate=5)
        session.cancel_watch("2")
        await film(session, visitors, 2, rate=5)
        changes = [
            (each.state, each.failing) for each in session.poll() if isinstance(each, events.WatchChanged)
        ]
    assert changes[2:] == [("on", set()), ("on", {"2"}), ("on", set())]


@pytest.mark.parametrize("delay", [0, 2])
@pytest.mark.parametrize("part", ["plan", "look"])
@in_virtual_time
async def test_watching_is_failing_from_the_first_failure_until_the_model_is_back(part, delay):
    model, clock = street_seer(), asyncio.get_running_loop().time
    back_at = clock() + 15

    async def generate(request):
        if clock() < back_at and is_plan(request) == (part == "plan"):
            await asyncio.sleep(delay)
            raise ModelError("down")
        async for delta in model(request):
            yield delta

    async with watching("1 dog; is there", model=generate) as session:
        await film(session, visitors, 25, rate=5)
        states = [each.state for each in session.poll() if isinstance(each, events.WatchChanged)]
    assert states == ["waiting_for_video", "on", "failing", "on"]


@pytest.mark.parametrize("plan", ["1 person; comes in", "1 keys; appears"])
@in_virtual_time
async def test_what_comes_while_the_plan_is_being_made_is_not_missed(plan):
    async with watching(plan, model=street_seer(first_delay=6)) as session:
        alerts = await live(session, lambda t: street(t >= 2 and ("person", 0), t >= 2 and ("keys", 100)), 30)
    assert len(alerts) == 1


@in_virtual_time
async def test_a_gap_in_the_video_is_no_movement_and_no_second_visit():
    async with watching("1 person; goes right") as session:
        happened = await play(session, lambda t: street(t >= 1 and ("person", 100)), range(4))
        session.clear_frame()
        await asyncio.sleep(600)
        happened += await play(session, lambda t: street(t > 0 and ("person", 125)), np.arange(0, 3, 0.5))
        assert "I saw 1 person" in (await session.recall("how many; person")).text
    assert alerts_in(happened) == []
