"""Questions about the past."""

import numpy as np
import pytest

from duplex import InputError, events
from duplex_adapters.watcher import memory
from tests.support.scenes import is_plan
from tests.support.street import ColorDetector, play, shows, street, street_seer, watching
from tests.support.virtual_time import in_virtual_time


def passing(name, t, start):
    return start <= t < start + 4 and (
        name,
        55 * (t - start),
        120,
        *((16, 48) if name == "person" else (40, 24)),
    )


def afternoon(t):
    cars = (passing("blue car", t, 3), passing("green car", t, 12), passing("green car", t, 20))
    return street(
        *cars, passing("person", t, 30), passing("person", t, 40), 33 <= t < 45 and ("keys", 50, 40, 14, 14)
    )


@in_virtual_time
async def test_each_kind_of_question_gets_its_time_and_frame():
    cases = [
        ("when; blue car", "I saw a blue car", (3, 7), "blue car"),
        ("when; green car", "Before that, at 1", (20, 24), "green car"),
        ("when; person; leaving", "I saw someone leave", (43, 44), "person"),
        ("how many; person; coming in", "I saw 2 people come in", (40, 41), "person"),
        ("how many; cars", "I saw 3 cars", (20, 24), "car"),
        ("how many; green car", "I saw 2 green cars", (20, 24), "green car"),
        ("how many; person; falling", "I cannot count them by what they did", (40, 41), "person"),
        ("how many; person; coming in; 18 seconds", "I saw 1 person", (40, 41), "person"),
        ("where; keys", "keys", (33, 45), "keys"),
        ("when; keys", "I saw keys", (33, 34), "keys"),
        ("ago; 45 seconds", "There is blue car. That was", (4, 6), "blue car"),
        ("at; 13 seconds", "There is green car", (12, 14), "green car"),
    ]
    async with watching() as session:
        await play(session, afternoon, np.arange(0, 50, 0.25))
        for question, words, (earliest, latest), thing in cases:
            answer = await session.recall(question)
            assert (
                words in answer.text and earliest <= answer.time <= latest and shows(answer.frame, thing)
            ), question
        for question in (
            "when; red car",
            "when; dog",
            "where; wallet",
            "ago; 10 minutes",
            "how many; person; 2 seconds",
        ):
            answer = await session.recall(question)
            assert answer.text.startswith("I did not see that") and answer.time is answer.frame is None, (
                question
            )
        told = [event.answer for event in session.poll() if isinstance(event, events.Recalled)]
    assert len(told) == 17 and told[0].frame.data_url


@in_virtual_time
async def test_a_full_memory_stays_the_same_size_and_keeps_the_first_minute(monkeypatch):
    def scene(t):
        return street(passing("blue car", t, 3), t >= 20 and ("person", 100 + 60 * np.sin(t / 3)))

    monkeypatch.setattr(memory, "_MOST_MOMENTS", 30)
    async with watching() as session:
        await play(session, scene, [*np.arange(0, 10, 0.25), *range(10, 300)])
        answer = await session.recall("when; blue car")
        assert len(session._adapter._watcher._memory.moments) == 30
    assert 3 <= answer.time <= 7


@in_virtual_time
async def test_with_no_embedder_it_checks_a_bounded_number_of_frames_and_says_so():
    model = street_seer()
    async with watching(model=model, detector=None, embedder=None) as session:
        await play(session, lambda t: street(("person", 100 + 60 * np.sin(t))), range(60))
        answer = await session.recall("when; dog")
    assert answer.text == "I did not see that, but I could not check everything."
    assert sum(not is_plan(request) for request in model.requests) == 20


@in_virtual_time
async def test_with_no_video_or_no_words_no_model_is_asked():
    model = street_seer()
    async with watching(model=model) as session:
        assert (await session.recall("When did he come?")).text == "I have seen no video yet."
        with pytest.raises(InputError, match="needs words"):
            await session.recall(" ")
    assert not model.requests


@in_virtual_time
async def test_the_last_place_is_given_though_a_thing_looked_more_like_itself_before():
    def scene(t):
        keys = ("keys", 20, 40, 20, 20) if t < 15 else ("keys", 200, 40, 14, 14)
        return street(keys, ("person", 100 + 60 * np.sin(t)))

    async with watching() as session:
        await play(session, scene, range(30))
        assert (await session.recall("where; keys")).time == 29


class _Overlooking(ColorDetector):
    async def detect(self, frame):
        return []


@pytest.mark.parametrize(("seconds", "is_told"), [(1, False), (3, True)])
@in_virtual_time
async def test_what_the_detector_should_have_found_takes_two_frames(seconds, is_told):
    async with watching(detector=_Overlooking()) as session:
        await play(session, lambda t: street(3 <= t < 3 + seconds and ("blue car", 40 * t)), range(9))
        assert ((await session.recall("when; car")).time is not None) == is_told
