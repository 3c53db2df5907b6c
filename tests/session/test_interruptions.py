"""What happens when the user speaks, types or cancels over a reply."""

import asyncio
import itertools
import random
import re

import numpy as np
import pytest

from benchmarks.clips import load_clips
from duplex import InputError, Item, SessionConfig, TurnDetection, events
from tests.support.call import RATE, Call, voiced_samples
from tests.support.fakes import STORY, FakeModel, FakeRecognizer, FakeVoice
from tests.support.virtual_time import in_virtual_time, now


async def start_story(call, listen=1.0):
    call.session.push_text("Tell me a story.")
    await call.until(events.ReplyAudio)
    await asyncio.sleep(listen)


@in_virtual_time
async def test_unbroken_speech_silences_a_reply_from_its_start():
    speech = np.concatenate([voiced_samples(load_clips()[name]) for name in ("turn_05", "turn_07")])
    assert len(speech) >= 4 * RATE
    async with Call(STORY, stt=FakeRecognizer("My internet has been")) as call:
        await start_story(call)
        began = now()
        await call.play(speech)
        assert call.times(events.ReplyAudio)[-1] < began + 0.15
        assert call.statuses == ["interrupted"]


@pytest.mark.parametrize("clip", [f"barge_0{number}" for number in (0, 1, 2, 3, 4, 6)])
@in_virtual_time
async def test_an_interruption_ends_the_reply_and_is_answered_with_what_was_heard(clip):
    async with Call(STORY) as call:
        await start_story(call, 2.5)
        began, _ = await call.say(clip)
        await call.until(events.ReplyStarted, 2)
        cut = call.of(events.ReplyEnded)[0]
    sent = sum(chunk.reply_id == cut.reply_id for chunk in call.of(events.ReplyAudio))
    assert cut.status == "interrupted"
    assert call.times(events.ReplyAudio)[sent - 1] < began + 0.25
    assert STORY.startswith(cut.item.text)
    assert FakeVoice.seconds(cut.item.text) == pytest.approx(cut.item.content[0].seconds, abs=0.4)
    assert call.model.last_prompt[2:] == [("assistant", cut.item.text), ("user", load_clips()[clip].text)]


@pytest.mark.parametrize("clip", ["back_00", "back_01", "back_04"])
@in_virtual_time
async def test_a_reply_resumes_after_an_acknowledgment_with_nothing_lost(clip):
    async with Call(STORY) as call:
        await start_story(call)
        await call.say(clip)
        await call.until(events.ReplyEnded)
    assert max(b - a for a, b in itertools.pairwise(call.times(events.ReplyAudio))) > 0.2, "it paused"
    assert sum(chunk.audio.seconds for chunk in call.of(events.ReplyAudio)) == pytest.approx(
        FakeVoice.seconds(STORY), abs=0.01
    )
    assert call.history == [("user", "Tell me a story."), ("assistant", STORY)]
    assert not call.of(events.SpeechStarted), "a stock client would drop its buffer"


@pytest.mark.parametrize("early", [0.15, 0.3, 0.5])
@in_virtual_time
async def test_a_yes_over_the_end_of_a_question_is_answered(early):
    async with Call(question := "Shall I book the table for you?") as call:
        await start_story(call, FakeVoice.seconds(question) - early)
        await call.say("back_00")
        await call.until(events.ReplyEnded, 2)
    assert call.model.last_prompt[2:] == [("assistant", question), ("user", "Yeah.")]


@in_virtual_time
async def test_a_refused_truncation_stops_nothing():
    async with Call(FakeModel(STORY, step=0.1), tts=None) as call:
        call.session.push_text("Go.")
        await call.until(events.ReplyText)
        with pytest.raises(InputError, match="spoken"):
            call.session.truncate(call.session.items[-1].id, 0)
        assert (await call.until(events.ReplyEnded)).status == "completed"


@in_virtual_time
async def test_with_interruptions_off_the_words_are_answered_after_the_reply():
    async with Call(STORY, config=SessionConfig(turn_detection=TurnDetection(interrupt=False))) as call:
        await start_story(call)
        await call.say("barge_02")
        await call.until(events.ReplyEnded, 2)
    assert call.statuses == ["completed", "completed"]
    assert call.model.last_prompt[-1] == ("user", load_clips()["barge_02"].text)


@in_virtual_time
async def test_nothing_of_a_cancelled_reply_is_played_later():
    chance, numbers = random.Random(7), itertools.count(1)
    model = FakeModel(lambda _: f"Reply number {next(numbers)} goes on. " * 6)
    voice = FakeVoice(lambda: chance.uniform(0, 0.8), lambda text: int(re.search(r"\d+", text)[0]) / 1000)
    async with Call(model, tts=voice) as call:
        call.session.push_text("Begin.")
        for count in range(1, 51):
            await call.until(events.ReplyStarted, count)
            await asyncio.sleep(chance.uniform(0, 1.5))
            if count % 2:
                await call.say("barge_06")
            else:
                call.session.push_text("Again.")
        await call.until(events.ReplyEnded, 51)
    assert call.statuses == ["interrupted"] * 50 + ["completed"]
    levels = {}
    for chunk in call.of(events.ReplyAudio):
        steady = chunk.audio.samples[1:][np.diff(chunk.audio.samples) == 0]  # all but a pause's fade
        levels.setdefault(chunk.reply_id, set()).update(np.rint(steady * 1000))
    assert all(len(heard) == 1 for heard in levels.values())
    assert len(set().union(*levels.values())) == len(levels)


@pytest.mark.parametrize("by", ["cancel", "truncate"])
@pytest.mark.parametrize(
    "sentence",
    [
        "The old lighthouse keeper climbed all the stairs and lit his lamp before the ships came home.",
        "It is up to us to go and investigate extraordinarily complicated international situations.",
        "Unfortunately international telecommunications regulations occasionally necessitate it as we do.",
    ],
)
@in_virtual_time
async def test_history_ends_within_a_word_of_the_cut(sentence, by):
    words = sentence.split()
    seven_words = FakeVoice.seconds(" ".join(words[:7]))
    async with Call(FakeModel(sentence, step=0)) as call:
        if by == "cancel":
            await start_story(call, seven_words - call.session.config.lead)
            call.session.cancel_reply()
        else:
            await start_story(call, 20)
            call.session.truncate(call.session.items[-1].id, seven_words)
    assert call.tts.texts == [sentence]
    assert call.history[-1][1] in [" ".join(words[:count]) for count in (6, 7, 8)]


@in_virtual_time
async def test_a_typed_item_stops_the_reply_and_one_answer_follows_the_request():
    async with Call(STORY) as call:
        await start_story(call)
        call.session.add_item(Item("user", ("Something else.",)))
        call.session.request_reply()
        await asyncio.sleep(30)
    assert call.statuses == ["interrupted", "completed"] and not call.of(events.Failure)
    assert [role for role, _ in call.history] == ["user", "assistant"] * 2


@in_virtual_time
async def test_frames_pictures_notes_and_refused_items_stop_nothing(picture):
    async with Call(STORY) as call:
        await start_story(call)
        call.session.push_frame(picture)
        call.session.add_item(Item("user", (picture,)))
        call.session.add_item(Item("system", ("The user is in a hurry.",)))
        with pytest.raises(InputError, match="no item"):
            call.session.add_item(Item("user", ("Stop.",)), after="item_missing")
        await call.until(events.ReplyEnded)
    assert call.statuses == ["completed"]


@in_virtual_time
async def test_an_interruption_aborts_the_model():
    async with Call(FakeModel(STORY * 4, step=0.1)) as call:
        await start_story(call)
        assert call.model.open_streams == 1
        call.session.cancel_reply()
        await asyncio.sleep(0.01)
        assert call.model.open_streams == 0


@in_virtual_time
async def test_hanging_up_ends_the_reply_and_keeps_what_was_heard():
    async with Call(STORY) as call:
        await start_story(call)
    assert call.statuses == ["cancelled"]
    assert call.history[-1][1] in ("This is part one", "This is part one of")
    assert STORY.startswith(call.history[-1][1] + call.of(events.ReplyEnded)[0].unheard)
    assert "story" in call.of(events.ReplyEnded)[0].unheard
