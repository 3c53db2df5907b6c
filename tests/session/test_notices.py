"""A caller is never left in silence by a model that fails, stalls or says nothing."""

import asyncio

import pytest

from duplex import ModelError, Models, SessionConfig, as_engine, events
from duplex_bridges import FunctionBridge
from tests.support.call import Call
from tests.support.fakes import STORY, FakeModel, FakeRecognizer, FakeVoice
from tests.support.virtual_time import in_virtual_time

APOLOGY = "Sorry, something went wrong. Please try again."
LIMITED = SessionConfig(timeout=5)


def down(*_):
    raise ModelError("it is down")


def sound(call):
    return sum(event.audio.seconds for event in call.of(events.ReplyAudio))


FAULTS = {
    "error": lambda: FakeModel(down),
    "stall": lambda: FakeModel(first_delay=1e6),
    "empty": lambda: FakeModel(""),
    "blank": lambda: FakeModel(" \n ", pieces="."),
    "nothing to voice": lambda: FakeModel("... 👍"),
    "only a thought": lambda: FakeModel("<think>Hm"),
    "endless thought": lambda: FakeModel("<think>" + " hm" * 9999, step=0.2),
    "endless blanks": lambda: FakeModel(" " * 9999, pieces=".", step=0.2),
}


@pytest.mark.parametrize("fault", FAULTS)
@in_virtual_time
async def test_the_caller_hears_one_apology_that_the_model_never_sees(fault):
    async with Call(FAULTS[fault](), config=LIMITED) as call:
        await call.say("turn_00")
        await asyncio.sleep(30)
        assert call.tts.texts == [APOLOGY] and sound(call) == pytest.approx(
            FakeVoice.seconds(APOLOGY), abs=0.1
        )
        assert call.statuses == ["failed"] and len(call.of(events.Failure)) == 1
        assert [role for role, _ in call.history] == ["user"] and not call.of(events.ReplyTimed)
        vars(call.model).update(answer="Fine.", first_delay=0.1, pieces=".+")
        call.session.push_text("Again.")
        await call.until(events.ReplyEnded, 2)
    assert "Sorry" not in str(call.model.last_prompt) and call.history[-1] == ("assistant", "Fine.")


@pytest.mark.parametrize("stalls", [False, True])
@in_virtual_time
async def test_a_turn_that_the_recognizer_lost_gets_an_apology_and_one_failure(stalls):
    stt = FakeRecognizer(ModelError("it is down"), delay=1e6 if stalls else 0.1)
    async with Call(stt=stt, config=LIMITED) as call:
        await call.say("turn_00")
        await asyncio.sleep(30)
    assert call.tts.texts == [APOLOGY] and len(call.of(events.Failure)) == 1 and not call.model.requests


@pytest.mark.parametrize("stalls", [False, True])
@in_virtual_time
async def test_a_voice_that_fails_leaves_the_apology_that_it_recorded_at_the_start(stalls):
    voice = FakeVoice()
    models = Models(llm=as_engine(FakeModel()), stt=None, tts=voice, timeout=5)
    async with models, models.session() as session:
        vars(voice).update({"delay": lambda: 1e6} if stalls else {"level": down})
        session.push_text("Hello.")
        await asyncio.sleep(30)
        log = session.poll()
        assert [item.role for item in session.items] == ["user"]
    seconds = sum(event.audio.seconds for event in log if isinstance(event, events.ReplyAudio))
    assert seconds == pytest.approx(FakeVoice.seconds(APOLOGY), abs=0.1)


@in_virtual_time
async def test_with_no_recording_a_failed_voice_leaves_two_notes():
    async with Call(tts=FakeVoice(level=down)) as call:
        call.session.push_text("Hello.")
        await call.until(events.ReplyEnded)
    assert sound(call) == pytest.approx(0.5, abs=0.05) and call.history == [("user", "Hello.")]


@in_virtual_time
async def test_words_before_a_failure_are_kept_without_the_apology():
    async def generate(request):
        async for delta in FakeModel("It is sunny. And")(request):
            yield down() if delta.usage else delta

    async with Call(generate) as call:
        call.session.push_text("Hello.")
        await call.until(events.ReplyEnded)
    assert call.tts.texts == ["It is sunny.", APOLOGY] and call.history[-1] == ("assistant", "It is sunny.")


@in_virtual_time
async def test_an_apology_that_is_cut_short_still_tells_the_client():
    async with Call(FakeModel(down)) as call:
        call.session.push_text("Hello.")
        started = await call.until(events.ReplyAudio)
        call.session.interrupt()
        call.session.truncate(started.item_id, 0.01)
        await call.until(events.Failure)
    assert call.statuses == ["interrupted"]


@pytest.mark.parametrize(
    ("config", "said"),
    [
        (SessionConfig(apology="Pardon?"), ["Pardon?"]),
        (SessionConfig(apology=""), []),
        (SessionConfig(spoken=False), []),
        (SessionConfig(language="es-MX"), ["Lo siento, algo ha fallado. Inténtelo de nuevo."]),
    ],
)
@in_virtual_time
async def test_the_apology_follows_the_settings(config, said):
    async with Call(FakeModel(down), config=config) as call:
        call.session.push_text("Hello.")
        await call.until(events.Failure)
    assert call.tts.texts == said and bool(sound(call)) == bool(said)


@in_virtual_time
async def test_a_slow_model_is_covered_for_and_a_long_reply_is_not():
    async with Call(FakeModel(STORY, first_delay=12)) as call:
        call.session.push_text("Hello.")
        await call.until(events.ReplyEnded)
    assert call.times(events.ReplyAudio)[0] < 9 and call.tts.texts.count("One moment.") == 1
    assert call.history[-1] == ("assistant", STORY) and not call.of(events.Failure)


@in_virtual_time
async def test_a_model_that_leaves_a_tools_result_untold_has_failed():
    def switch_off() -> str:
        return "Done."

    def answer(request):
        is_told = request.messages[-1].role == "tool"
        return "" if is_told else 'Switching off. <tool_call>{"name": "switch_off"}</tool_call>'

    async with FunctionBridge([switch_off]) as bridge, Call(FakeModel(answer), bridge=bridge) as call:
        call.session.push_text("Lights.")
        await call.until(events.ReplyEnded)
    assert call.statuses == ["failed"] and call.tts.texts == ["Switching off.", APOLOGY]


@in_virtual_time
async def test_no_limit_on_tokens_means_none():
    async with Call(FakeModel("word " * 900, step=0), config=SessionConfig(spoken=False)) as call:
        call.session.push_text("Go on.")
        ended = await call.until(events.ReplyEnded)
    assert len(ended.item.text.split()) == 900 and ended.item.status == "completed"
