"""Coughs, laughs and hums, whatever a recognizer writes for them."""

import asyncio
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.clips import load_clips
from duplex import Phrasebook, UserSpeech, events
from duplex.turns.nonspeech import is_nonspeech
from tests.session.test_interruptions import start_story
from tests.support.call import RATE, Call, voiced_samples
from tests.support.fakes import STORY, FakeRecognizer
from tests.support.virtual_time import in_virtual_time
from tests.turns.test_ending import talk
from tests.turns.test_overlap import cough


class Cheap(FakeRecognizer):
    def stream(self, language, on_partial):
        (turn := super().stream(language, on_partial)).is_cheap = True
        return turn


def judged(text, seconds=0.4, clarity=0.9, confidence=0.9, was_asked=False):
    return is_nonspeech(UserSpeech(None, text), seconds, clarity, confidence, was_asked, Phrasebook.usual())


@pytest.mark.parametrize(
    "text",
    [
        "",
        "...",
        "Ha ha ha.",
        "Hahaha!",
        "Ahahahahaha! AHHAHHAHA!",
        "He" * 12,
        "Hmm mm hmm.",
        "Uh",
        "AHHH",
        "Ahem.",
    ],
)
@pytest.mark.parametrize("was_asked", [True, False])
def test_a_sound_that_is_written_as_one_is_no_speech(text, was_asked):
    assert judged(text, was_asked=was_asked) and judged(text, seconds=4, confidence=None, was_asked=was_asked)


@pytest.mark.parametrize("text", ["No.", "Stop.", "M.", "Uh-uh.", "AA.", "Huh?", "Ha, no.", "He is."])
def test_a_clear_word_is_speech(text):
    assert not judged(text) and not judged(text, confidence=None)


@pytest.mark.parametrize("text", ["Mm-hmm.", "Uh-huh, uh-huh.", "Mhm", "Uh uh.", "Uhum."])
def test_a_hummed_answer_counts_only_after_the_agent_has_spoken(text):
    assert judged(text) and not judged(text, was_asked=True)


def test_a_few_words_need_the_belief_of_the_detector_or_the_recognizer_and_a_sentence_neither():
    assert judged("Yeah.", clarity=0.5, confidence=0.4) and judged("I'm sorry.", clarity=0.5, confidence=None)
    assert not judged("Yeah.", clarity=0.5) and not judged("Yeah.", confidence=0.1)
    assert not judged("Wait.", clarity=0.4, confidence=None) and not judged(
        "No.", clarity=0.6, confidence=0.5
    )
    assert not judged("I need a taxi.", seconds=1.5, clarity=0.4, confidence=0.3)


@pytest.mark.parametrize("invented", ["Buh!", "Thank you.", "I'm sorry, I'm sorry."])
@pytest.mark.parametrize("over_a_reply", [True, False])
@in_virtual_time
async def test_words_invented_for_a_noise_never_reach_the_history(invented, over_a_reply):
    async with Call(STORY, stt=FakeRecognizer(invented)) as call:
        if over_a_reply:
            await start_story(call)
        for noise in (cough(), *(load_clips()[f"noise_0{number}"].audio.samples for number in range(4))):
            await call.play(noise)
            await asyncio.sleep(1)
        await asyncio.sleep(30)
    assert call.stt.clips, "the voice detector was fooled"
    assert call.statuses == ["completed"] * over_a_reply and len(call.history) == 2 * over_a_reply


@pytest.mark.parametrize(
    ("text", "status"), [("Ha ha ha ha.", "completed"), ("That is wrong.", "interrupted")]
)
@in_virtual_time
async def test_a_long_sound_over_a_reply_ends_it_only_if_it_has_words(text, status):
    unbroken = np.resize(voiced_samples(load_clips()["turn_03"]), 4 * RATE)
    async with Call(STORY, stt=Cheap(text)) as call:
        await start_story(call)
        await call.play(unbroken)
        await call.until(events.ReplyEnded)
    assert call.statuses[0] == status


@in_virtual_time
async def test_a_laugh_that_turns_into_words_ends_the_reply():
    async with Call(STORY, stt=Cheap("Ha ha.")) as call:
        await start_story(call)
        await call.play(np.resize(voiced_samples(load_clips()["turn_03"]), 2 * RATE))
        await call.say(replace(load_clips()["turn_03"], text="Ha ha. Is that true?"))
        await call.until(events.ReplyStarted, 2)
    assert call.statuses[0] == "interrupted" and call.history[2] == ("user", "Ha ha. Is that true?")


@pytest.mark.parametrize(("recognizer", "seconds"), [(Cheap, 3.5), (FakeRecognizer, 2)])
@in_virtual_time
async def test_a_slow_recognizer_does_not_keep_a_reply_alive_under_unbroken_talk(recognizer, seconds):
    async with Call(STORY, stt=recognizer("That is all wrong.", delay=1.6)) as call:
        await start_story(call)
        await call.play(talk(seconds))
        assert call.statuses == ["interrupted"]
