"""From a turn to the sound of its reply. Times here are virtual, so they are exact."""

import asyncio
import itertools

import pytest

from benchmarks.clips import load_clips
from duplex import (
    Delta,
    DuplexAdapter,
    InputError,
    ModelError,
    OutputChunk,
    ReplyOptions,
    SessionConfig,
    TurnDetection,
    events,
)
from duplex_adapters.cascade import CascadeAdapter
from tests.support.call import Call
from tests.support.fakes import STORY, FakeModel, FakeVoice
from tests.support.virtual_time import in_virtual_time


@pytest.mark.parametrize("clip", ["turn_00", "turn_07", "turn_08", "quiz_00", "quiz_03"])
@in_virtual_time
async def test_the_models_work_while_the_silence_is_waited_out(clip):
    async with Call() as call:
        _, ended = await call.say(clip)
        await call.until(events.ReplyEnded)
    model_time = 0.1 + 0.15 + 3 * 0.02 + 0.05
    delay = call.times(events.ReplyAudio)[0] - ended
    assert TurnDetection().silence - 0.05 < delay < model_time + 0.2
    assert sum(call.of(events.ReplyTimed)[0].stages.values()) == pytest.approx(delay, abs=0.08)
    assert call.history == [("user", load_clips()[clip].text), ("assistant", "Here is the answer.")]


@in_virtual_time
async def test_a_reply_to_half_a_sentence_leaves_no_trace():
    async with Call(FakeModel(lambda request: request.messages[-1].text)) as call:
        await call.say("unfinished_00")
        await asyncio.sleep(0.8)
        assert call.tts.texts == ["I want to fly to"], "it was ready, and held"
        await call.say("rest_00")
        await call.until(events.ReplyEnded)
    assert call.history == [("user", "I want to fly to Boston."), ("assistant", "I want to fly to Boston.")]
    assert len(call.of(events.SpeechStarted)) == len(call.of(events.ReplyStarted)) == 1


@in_virtual_time
async def test_a_user_who_goes_on_after_the_reply_began_is_answered_for_both_parts():
    async with Call(STORY) as call:
        await call.say("turn_04")
        await call.until(events.ReplyAudio)
        await call.say("turn_09")
        await call.until(events.ReplyStarted, 2)
    asked = " ".join(text for role, text in call.model.last_prompt if role == "user")
    assert asked.split() == f"{load_clips()['turn_04'].text} {load_clips()['turn_09'].text}".split()


@pytest.mark.parametrize("lead", [0.04, 0.08, 0.5])
@in_virtual_time
async def test_audio_is_sent_just_ahead_of_real_time_with_no_gap(lead):
    async with Call(STORY, config=SessionConfig(lead=lead)) as call:
        call.session.push_text("Tell me a story.")
        await call.until(events.ReplyEnded)
    times = call.times(events.ReplyAudio)
    sent = list(itertools.accumulate(chunk.audio.seconds for chunk in call.of(events.ReplyAudio)))
    assert all(total - (time - times[0]) <= lead + 1e-3 for time, total in zip(times, sent, strict=True))
    assert all(before >= time - times[0] for time, before in zip(times[1:], sent, strict=False))
    assert sent[-1] == pytest.approx(FakeVoice.seconds(STORY), abs=0.01)


@in_virtual_time
async def test_markup_streamed_by_the_character_is_not_voiced_and_no_word_is_lost():
    answer = "**Bold** plan:\n- read [the guide](https://example.com/a_b)\n- set `snake_case` 🎉\n\nDone."
    async with Call(FakeModel(answer, pieces=".")) as call:
        call.session.push_text("Plan it.")
        await call.until(events.ReplyEnded)
    assert " ".join(call.tts.texts) == "Bold plan: read the guide set snake case Done."


@in_virtual_time
async def test_a_text_reply_keeps_its_markup():
    async with Call("**Bold** plan:\n- one", tts=None) as call:
        call.session.push_text("Plan it.")
        assert (await call.until(events.ReplyEnded)).item.text == "**Bold** plan:\n- one"


@pytest.mark.parametrize("step", [0.001, 0.2])
@in_virtual_time
async def test_no_clause_ends_inside_a_number_or_after_a_title(step):
    answer = "Dr. Lee paid $1,000.50 at 3 p.m. It was 37,0 °C."
    async with Call(FakeModel(answer, pieces=".", step=step)) as call:
        call.session.push_text("What happened?")
        await call.until(events.ReplyEnded)
    assert call.history[-1] == ("assistant", answer)
    for unit in ("Doctor Lee", "one thousand dollars and fifty cents", "three PM", "37,0 °C"):
        assert any(unit in text for text in call.tts.texts)


@in_virtual_time
async def test_chinese_is_spoken_from_its_first_stop_and_cut_by_character():
    answer = (
        "今天的天气非常好呀。我们一起去公园散步。那里有很多漂亮的花。孩子们在草地上玩耍。晚上再回家吃晚饭吧。"
    )
    async with Call(FakeModel(answer, pieces=".", step=0.2)) as call:
        call.session.push_text("你好")
        await call.until(events.ReplyAudio)
        assert call.tts.texts == ["今天的天气非常好呀。"] and call.times(events.ReplyAudio)[0] < 2.2
        await asyncio.sleep(1)
        call.session.cancel_reply()
    assert call.history[-1] == ("assistant", "今天的天气")


@in_virtual_time
async def test_a_slow_model_is_voiced_before_its_sentence_ends():
    async with Call(FakeModel("Many small green dragons live beside this river.", step=0.2)) as call:
        call.session.push_text("Who lives here?")
        await call.until(events.ReplyEnded)
    assert call.tts.texts[0] == "Many small green"


@in_virtual_time
async def test_a_model_that_fails_midway_is_heard_that_far_and_the_call_goes_on():
    async def breaks_once(request):
        yield Delta("First part. Second")
        if len(request.messages) == 2:
            raise ConnectionError("gone")

    async with Call(adapter=CascadeAdapter(breaks_once)) as call:
        call.session.push_text("One.")
        failed = await call.until(events.ReplyEnded)
        call.session.push_text("Two.")
        await call.until(events.ReplyEnded, 2)
    assert isinstance(failed.error, ModelError) and "gone" in str(failed.error)
    assert failed.item.text == "First part." and failed.item.status == "incomplete"
    assert call.statuses == ["failed", "completed"]


@pytest.mark.parametrize("tts", [None, FakeVoice()])
@pytest.mark.parametrize("filler", [" ", "\n", "-", "🎉"])
@in_virtual_time
async def test_a_model_that_rambles_with_no_words_still_ends(filler, tts):
    async with Call(FakeModel(f"So {filler * 5000} there.", pieces=".{1,50}"), tts=tts) as call:
        call.session.push_text("Hello.")
        assert (await call.until(events.ReplyEnded)).item.text.endswith("there.")


@in_virtual_time
async def test_an_adapter_that_yields_nothing_is_silent_unless_a_reply_was_requested():
    class Silent(DuplexAdapter):
        async def respond(self, session):
            yield OutputChunk()

    async with Call(adapter=Silent()) as call:
        call.session.push_text("Hello.")
        await asyncio.sleep(2)
        assert not call.of(events.ReplyStarted)
        call.session.request_reply()
        ended = await call.until(events.ReplyEnded)
    assert (ended.status, ended.item) == ("completed", None)


@in_virtual_time
async def test_the_options_of_a_request_hold_for_that_reply_alone():
    async with Call(config=SessionConfig(instructions="Be brief.")) as call:
        call.session.request_reply(ReplyOptions(instructions="Greet.", spoken=False, max_output_tokens=2))
        with pytest.raises(InputError, match="already under way"):
            call.session.request_reply()
        greeting = await call.until(events.ReplyEnded)
        call.session.push_text("Hello.")
        await call.until(events.ReplyEnded, 2)
    assert (greeting.item.text, greeting.item.status) == ("Here is", "incomplete")
    assert [request.messages[0].text for request in call.model.requests] == ["Greet.", "Be brief."]
    assert [started.spoken for started in call.of(events.ReplyStarted)] == [False, True]


@in_virtual_time
async def test_a_reply_that_is_requested_during_speech_waits_for_the_turn():
    async with Call() as call:
        speaking = asyncio.create_task(call.say("turn_05"))
        await call.until(events.SpeechStarted)
        call.session.request_reply(ReplyOptions(metadata={"for": "me"}))
        await speaking
        await asyncio.sleep(5)
    assert [started.metadata for started in call.of(events.ReplyStarted)] == [{"for": "me"}]
    assert [role for role, _ in call.history] == ["user", "assistant"]
