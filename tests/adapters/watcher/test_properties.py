"""Whatever a model writes, and whatever a detector finds."""

import random

import numpy as np
import pytest

from duplex import as_engine
from duplex.vision import Box, Detection
from duplex_adapters.watcher.plan import COMMENTARY, Plan, Planner, read_plan
from duplex_adapters.watcher.tracks import Tracker
from tests.support.fakes import FakeModel
from tests.support.scenes import is_plan
from tests.support.street import play, street, street_seer, watching
from tests.support.virtual_time import in_virtual_time

PIECES = """0,1,2,99999,person,the,a,my,car,door,with,in,is,starts,leaves,toward,away from,left
,when,where,ago,at,how many,5 seconds,0 s,comes in,sits,is falling,<|im_end|>,é,`,.""".split(",")


@pytest.mark.parametrize(
    ("answer", "plan"),
    [
        ("1 door; is open; 1 minute 30 s", Plan("door", "is open", 1, 90)),
        ("`2 Person; sits for 5 seconds.`\nMore", Plan("person", "sits", 2, 5)),
        ("person; leaves", Plan("person", "leaves")),
        ("no one; comes in; ten minutes", Plan("person", "comes in", 0, 600)),
        ("no car; is there; half a minute", Plan("car", "is there", 0, 30)),
        ("1 gate; is open for 2 days", Plan("gate", "is open", 1, 172_800)),
        ("1 person; meets a second person", Plan("person", "meets a second person")),
        ("Commentary", COMMENTARY),
        ("Sure, I will!", None),
        ("30 second; is open", None),
    ],
)
def test_a_restatement_is_read(answer, plan):
    assert read_plan(answer) == plan


@pytest.mark.parametrize(
    ("instruction", "count", "seconds"),
    [
        ("when a crowd is there", 5, 0),
        ("more than five people", 6, 0),
        ("five people for more than 5 s", 5, 9),
    ],
)
@in_virtual_time
async def test_a_plan_keeps_to_the_instructions_own_numbers(instruction, count, seconds):
    plan = await Planner(as_engine(FakeModel("5 person; is there; 9 seconds"))).plan(instruction, 0)
    assert (plan.count, plan.seconds) == (count, seconds)


@in_virtual_time
async def test_a_dropped_count_and_a_swapped_way_are_put_right():
    planner = Planner(as_engine(FakeModel("1 car; goes right to left")))
    assert await planner.plan("if there are 3 cars going left to right", 0) == Plan(
        "car", "goes left to right", 3
    )
    counts = [
        (await planner.plan(words, 0)).count for words in ("the third car", "a car on the second floor")
    ]
    assert counts == [3, 1]


@pytest.mark.parametrize(
    ("instruction", "thing"),
    [
        ("Notify me if the gate stays open", "gate"),
        ("if nobody is there", "person"),
        ("si la sala está vacía", "person"),
    ],
)
@in_virtual_time
async def test_a_plan_for_nobody_is_asked_again_if_the_instruction_denies_nothing(instruction, thing):
    def answer(request):
        has_example = any(message.text.startswith("0 person") for message in request.messages)
        return "0 person; is there" if has_example else "1 gate; is open"

    assert (await Planner(as_engine(FakeModel(answer))).plan(instruction, 0)).thing == thing


@pytest.mark.parametrize("seed", range(4))
@in_virtual_time
async def test_no_restatement_stops_the_watching(seed):
    rng, model = random.Random(seed), street_seer()
    usual = model.answer

    def answer(request):
        if is_plan(request):
            return "; ".join(
                " ".join(rng.choices(PIECES, k=rng.randint(0, 3))) for _ in range(rng.randint(1, 3))
            )
        assert "<|im_end|>" not in request.messages[-1].text
        return (
            usual(request) if request.messages[-1].text.startswith("Is there") else rng.choice(["Yes", "No"])
        )

    model.answer = answer
    async with watching(model=model) as session:
        for start in range(0, 24, 2):
            for name in "abcd":
                session.add_watch("Tell me when", name)
            await play(session, lambda t: street(("person", 8 * t)), [start, start + 1])
            assert all([(await session.recall("What?")).text for _ in range(4)])


@pytest.mark.parametrize("seed", range(20))
def test_people_in_their_own_lanes_keep_one_track_each_through_jitter_and_misses(seed):
    rng, tracker, ids = np.random.default_rng(seed), Tracker(), {}
    lanes = [
        (0.05 + 0.3 * n, rng.uniform(0.3, 0.6), rng.uniform(-0.03, 0.03), np.eye(3)[n]) for n in range(3)
    ]
    for step in range(20):
        found = []
        for top, start, speed, colors in lanes:
            left = start + speed * step / 2 + rng.normal(0, 0.005)
            if step % 2 == 0 or rng.random() > 0.3:
                found.append((Detection("person", 1.0, Box(left, top, left + 0.08, top + 0.25)), colors))
        tracker.update(step / 2, [found[n] for n in rng.permutation(len(found))])
        assert len(tracker.present) == 3
        assert all(ids.setdefault(track.box.top, track.id) == track.id for track in tracker.present)
