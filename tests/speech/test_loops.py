"""A recognizer that repeats itself."""

import random
from dataclasses import replace

import pytest

from benchmarks.clips import load_clips
from duplex import events
from duplex.speech.loops import without_loops
from tests.support.call import Call
from tests.support.virtual_time import in_virtual_time


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("No, " + "no, " * 40 + "no.", "No."),
        ("Thank you. " * 12, "Thank you."),
        ("I said " + "stop " * 30 + "it.", "I said stop it."),
        ("Yes. " * 6, "Yes."),
        ("对" * 50, "对"),
        ("ha" * 60, "ha"),
        ("5" * 300, "5"),
    ],
)
def test_a_loop_is_cut_to_once(text, kept):
    assert without_loops(text, 1.0) == kept


@pytest.mark.parametrize(
    "text",
    [
        "No, no, no!",
        "It is " + "zero " * 8 + "one.",
        "four " + "one " * 15 + "two",
        "1000000000000",
        "Mississippi",
    ],
)
def test_what_could_have_been_said_is_kept(text):
    assert without_loops(text, 5.0) == text


@pytest.mark.parametrize("seed", range(5))
def test_it_only_ever_takes_away_repeats(seed):
    chance = random.Random(seed)
    for _ in range(200):
        said = [
            word
            for word in chance.choices(["go", "no", "up", "5"], k=5)
            for _ in range(chance.choice([1, 20]))
        ]
        assert set(without_loops(" ".join(said), chance.uniform(0, 9)).split()) == set(said)


@in_virtual_time
async def test_a_word_that_comes_back_dozens_of_times_enters_the_history_once():
    async with Call() as call:
        await call.say(replace(load_clips()["barge_06"], text="No. " * 36))
        await call.until(events.ReplyEnded)
    assert call.history[0] == ("user", "No.")
