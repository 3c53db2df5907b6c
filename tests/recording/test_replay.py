"""A recorded caller, and an agent that has changed since."""

import asyncio
from dataclasses import replace

import pytest

import duplex
from benchmarks.clips import load_clips
from duplex import (
    Audio,
    Delta,
    DuplexAdapter,
    DuplexSession,
    InputError,
    Item,
    SessionConfig,
    Tool,
    ToolCall,
    ToolResult,
    UserSpeech,
    events,
)
from duplex.recording import Recording
from duplex.recording.changes import compare
from duplex.recording.replay import replay
from duplex_adapters.cascade import CascadeAdapter
from duplex_bridges import FunctionBridge
from tests.session.test_toolbox import Delegator, Slow
from tests.support.call import RATE, Call, voiced_samples
from tests.support.fakes import STORY, FakeModel, FakeRecognizer, FakeVoice, fake_models
from tests.support.recorded import SAMPLE, forecaster, only_recording, recorded, weather
from tests.support.virtual_time import in_virtual_time

QUESTION = "What is the capital of France?"


async def replayed(recording, model=None, adapter=None, heard=QUESTION, **options):
    """The lines that changed, and how today's replies ended."""
    adapter = adapter or CascadeAdapter(model or FakeModel())
    async with DuplexSession(adapter, stt=FakeRecognizer(heard), tts=FakeVoice(), **options) as session:
        today = await replay(recording, session)
    lines = [line for change in compare(recording.records, today) for line in change.lines]
    return [line for line in lines if line[0] != " "], [r.status for r in today if r.type == "reply_ended"]


async def two_questions(folder, model=None):
    async with recorded(Call(model), folder) as call:
        for count in (1, 2):
            await asyncio.sleep(0.7)
            await call.say("quiz_00")
            await call.until(events.ReplyEnded, count)
    return only_recording(folder)


@pytest.mark.parametrize("first_delay", [0.01, 0.15, 6])
@in_virtual_time
async def test_the_same_words_are_no_change_however_fast_they_come(tmp_path, first_delay):
    recording, model = await two_questions(tmp_path), FakeModel(first_delay=first_delay)
    assert await replayed(recording, model, heard=QUESTION.lower()[:-1]) == ([], ["completed"] * 2)


@in_virtual_time
async def test_a_longer_winded_agent_is_heard_out(tmp_path):
    lines, statuses = await replayed(await two_questions(tmp_path), FakeModel(STORY))
    assert lines == ["- said: Here is the answer.", f"+ said: {STORY}"] * 2 and statuses == ["completed"] * 2


@in_virtual_time
async def test_what_is_heard_differently_is_shown(tmp_path):
    lines, _ = await replayed(await two_questions(tmp_path), heard="What is a cattle dance?")
    assert lines == [f"- heard: {QUESTION}", "+ heard: What is a cattle dance?"] * 2


@in_virtual_time
async def test_an_agent_that_now_stays_silent_is_not_awaited_for_ever(tmp_path):
    class Silent(CascadeAdapter):
        def should_respond(self, session):
            return False

    recording, config = await two_questions(tmp_path), SessionConfig(timeout=5)
    assert await replayed(recording, adapter=Silent(FakeModel()), config=config) == (
        ["- said: Here is the answer."] * 2,
        [],
    )


@pytest.mark.parametrize(("then", "now"), [(0.15, 0.15), (0.15, 6), (6, 0.15)])
@pytest.mark.parametrize("is_typed", [False, True])
@in_virtual_time
async def test_an_interruption_comes_as_far_into_the_reply_as_it_did(tmp_path, then, now, is_typed):
    async with recorded(Call(FakeModel(STORY, first_delay=then)), tmp_path) as call:
        await call.say("quiz_00")
        await call.until(events.ReplyAudio)
        await asyncio.sleep(3)
        if is_typed:
            call.session.push_text("Another one.")
        else:
            await call.say("quiz_00")
        await call.until(events.ReplyEnded, 2)
    adapter = CascadeAdapter(FakeModel(STORY, first_delay=now))
    async with DuplexSession(adapter, stt=FakeRecognizer(QUESTION), tts=FakeVoice()) as session:
        today = await replay(recording := only_recording(tmp_path), session)
    assert session.items[1].status == "incomplete"
    assert session.items[1].content[0].seconds == pytest.approx(
        call.session.items[1].content[0].seconds, abs=0.2
    )
    assert not any(change.differs for change in compare(recording.records, today))


@in_virtual_time
async def test_a_reply_that_the_hang_up_cut_is_no_change(tmp_path):
    async with recorded(Call(STORY), tmp_path) as call:
        call.session.push_text("Go.")
        await asyncio.sleep(2)
    assert await replayed(only_recording(tmp_path), FakeModel(STORY)) == ([], ["completed"])


@in_virtual_time
async def test_pictures_are_shown_again_and_the_servers_tools_really_run():
    requests, cities = [], []

    async def model(request):
        requests.append(request)
        async for delta in forecaster("Rome")(request):
            yield delta

    async def weather(city: str):
        cities.append(city)
        return "wet"

    lines, _ = await replayed(
        Recording.read(SAMPLE), model, heard="The weather?", bridge=FunctionBridge(weather)
    )
    assert lines == ['- tool: weather {"city": "Paris"}', '+ tool: weather {"city": "Rome"}']
    assert cities == ["Rome"] and "Frame(320x240" in str(requests[-1].messages)


@in_virtual_time
async def test_an_agent_that_cannot_see_is_refused_with_the_cause():
    class Blind(DuplexAdapter):
        async def respond(self, session):
            yield

    with pytest.raises(InputError, match="cannot see images"):
        await replayed(Recording.read(SAMPLE), adapter=Blind())


@pytest.mark.parametrize("city", ["Paris", "Rome"])
@in_virtual_time
async def test_a_clients_tool_gets_its_recorded_result(tmp_path, city):
    async with recorded(Call(forecaster()), tmp_path) as call:
        call.session.configure(SessionConfig(tools=[Tool(weather.__name__)]))
        call.session.push_text("The weather?")
        (asked,) = (await call.until(events.ReplyEnded)).calls
        call.session.add_item(Item("tool", (ToolResult(asked.id, "snowing"),)))
        call.session.request_reply()
        await call.until(events.ReplyEnded, 2)
    lines, statuses = await replayed(only_recording(tmp_path), forecaster(city))
    assert [line.split()[1] for line in lines] == ["tool:"] * 2 * (city == "Rome") and len(statuses) == 2

    async def insistent(request):
        yield Delta(call=ToolCall("weather"))

    assert len((await replayed(only_recording(tmp_path), insistent))[1]) == 16


@pytest.mark.parametrize("given", [None, "The client's."])
@in_virtual_time
async def test_todays_instructions_hold_unless_the_client_gave_its_own(tmp_path, given):
    async with recorded(Call(config=SessionConfig(instructions="Old.")), tmp_path) as call:
        call.session.configure(replace(call.session.config, instructions=given or "Old."))
        call.session.push_text("Hello.")
        await call.until(events.ReplyEnded)
    await replayed(only_recording(tmp_path), model := FakeModel(), config=SessionConfig(instructions="New."))
    assert model.last_prompt[0][1].startswith(given or "New.")


@in_virtual_time
async def test_a_requested_greeting_and_turns_that_came_whole_are_replayed(tmp_path):
    speech = voiced_samples(load_clips()["quiz_00"])
    call = Call(config=SessionConfig(turn_detection=None), stt=FakeRecognizer(QUESTION))
    call.muted = True
    async with recorded(call, tmp_path):
        for count in (1, 2, 3):
            if count == 2:
                call.session.push_audio(speech, rate=RATE)
                call.session.commit_audio()
            elif count == 3:
                call.session.add_item(Item("user", (UserSpeech(Audio(speech, RATE)),)))
            call.session.request_reply()
            await call.until(events.ReplyEnded, count)
    stt = FakeRecognizer(QUESTION)
    async with DuplexSession(CascadeAdapter(FakeModel(first_delay=4)), stt=stt, tts=FakeVoice()) as session:
        today = await replay(recording := only_recording(tmp_path), session)
    assert [change.differs for change in compare(recording.records, today)] == [False] * 3
    for clip in stt.clips:
        assert (clip.seconds, clip.level) == pytest.approx(
            (len(speech) / RATE, Audio(speech, RATE).level), rel=0.05
        )


@in_virtual_time
async def test_a_slower_task_is_awaited_if_the_caller_waited_for_it(tmp_path):
    async with recorded(Call(adapter=Delegator(Slow(2))), tmp_path) as call:
        for count in (2, 4):
            call.session.push_text("Find it.")
            await call.until(events.ReplyEnded, count)
    assert await replayed(only_recording(tmp_path), adapter=Delegator(Slow(20))) == ([], ["completed"] * 4)


@pytest.mark.parametrize("is_spoken", [True, False])
@in_virtual_time
async def test_an_agent_that_now_hangs_up_ends_the_replay_and_that_is_a_change(tmp_path, is_spoken):
    async with recorded(Call(), tmp_path) as call:
        for count in (1, 2):
            await call.say("quiz_00") if is_spoken else call.session.push_text(QUESTION)
            await call.until(events.ReplyEnded, count)

    def end(call: duplex.Call):
        call.say("Here is the answer.")
        call.hang_up()

    model, recording = FakeModel(duplex.tool_call("end")), only_recording(tmp_path)
    async with (
        fake_models(model, FakeRecognizer(QUESTION), agent=duplex.Agent(tools=[end])) as models,
        models.session() as session,
    ):
        first, second = compare(recording.records, await replay(recording, session))
    assert "+ agent: hung up" in first.lines and {line[0] for line in second.lines} == {"-"}
