"""When a reply's tools start, and how their results come back."""

import asyncio
import contextlib
import json
from dataclasses import replace

import pytest

from benchmarks.clips import load_clips
from duplex import (
    BridgeError,
    Delta,
    DuplexAdapter,
    DuplexSession,
    ModelError,
    OutputChunk,
    ReplyOptions,
    SessionConfig,
    SetupError,
    Tool,
    ToolCall,
    ToolContext,
    Toolset,
    TurnDetection,
    Usage,
    events,
)
from duplex_adapters.cascade import CascadeAdapter
from duplex_bridges import FunctionBridge, read_only
from tests.session.test_toolbox import RESULT, Slow, calling, spoken, states
from tests.support.call import Call
from tests.support.fakes import STORY, FakeModel, FakeRecognizer
from tests.support.virtual_time import in_virtual_time, now
from tests.support.wire import Wire


def weather_taking(seconds, runs=None):
    async def weather(city: str):
        if runs is not None:
            runs.append(city)
        await asyncio.sleep(seconds)
        return "rain"

    return FunctionBridge(weather)


@pytest.mark.parametrize("note", ["", "One moment."])
@in_virtual_time
async def test_a_quick_tool_finishes_inside_its_reply(note):
    async with Call(model := calling("weather", note=note), bridge=weather_taking(0.3)) as call:
        call.session.push_text("Call.")
        await asyncio.sleep(10)
    assert spoken(call) == [f"{note} Got rain".strip()] and not states(call)
    assert [item.role for item in call.session.items] == ["user", "assistant", "tool", "assistant"]
    assert [(each.role, each.text) for each in model.requests[-1].messages[2:]] == [
        ("assistant", note),
        ("tool", "rain"),
    ]


@in_virtual_time
async def test_a_reply_reports_the_tokens_of_all_its_rounds():
    async def model(request):
        is_first = request.messages[-1].role == "user"
        yield Delta(call=ToolCall("weather", '{"city": "Oslo"}')) if is_first else Delta("Rain.")
        yield Delta(usage=Usage(prompt_tokens=10, output_tokens=2))

    async with Wire(model, bridge=weather_taking(0)) as wire:
        await wire.ask()
        assert (await wire.until("response.done"))["response"]["usage"]["total_tokens"] == 24


@pytest.mark.parametrize(("seconds", "cut_after"), [(3, None), (0.8, 0.4)], ids=["slow", "its reply is cut"])
@in_virtual_time
async def test_a_tool_that_outlasts_its_reply_becomes_a_task(seconds, cut_after):
    async with Call(calling("weather"), bridge=weather_taking(seconds)) as call:
        call.session.push_text("Call.")
        if cut_after:
            await asyncio.sleep(cut_after)
            call.session.interrupt()
        await asyncio.sleep(10)
    assert (states(call), spoken(call)) == (["running", "done"], ["Got rain"])


@in_virtual_time
async def test_an_answer_that_is_lost_is_made_again_from_its_tools_result():
    async with Wire(calling("weather"), extensions=True, bridge=weather_taking(0, runs := [])) as wire:
        await wire.ask("Call.", tool_choice="required")
        await wire.drop(unnoticed=5)
        await asyncio.sleep(5)
    assert runs == ["Oslo"] and wire.sound
    assert [event["transcript"] for event in wire.of("response.output_audio_transcript.done")] == ["Got rain"]


@pytest.mark.parametrize(
    ("first_half", "pause", "is_read_only"),
    [
        ("Can you remind me about", 1.3, False),
        ("Can you remind me about", 2.0, False),
        ("Can you remind me about", 1.3, True),
        ("Can you set a reminder?", 0.6, False),
        ("Can you set a reminder?", 1.2, False),
    ],
)
@pytest.mark.parametrize("rules", [{}, {"interrupt": False}, {"overlap": "never"}])
@pytest.mark.parametrize("note", ["", "Okay."])
@pytest.mark.parametrize("runner", ["server", "client"])
@in_virtual_time
async def test_a_tool_runs_once_and_on_the_whole_request(
    runner, note, rules, first_half, pause, is_read_only
):
    async def remind(about: str):
        runs.append(about)

    async def model(request):
        if request.messages[-1].role == "user":
            about = " ".join(message.text for message in request.messages if message.role == "user")
            yield Delta(note, call=ToolCall("remind", json.dumps({"about": about})))

    runs = []
    bridge = FunctionBridge(read_only(remind) if is_read_only else remind)
    config = SessionConfig(turn_detection=TurnDetection(**rules), tools=bridge.tools * (runner == "client"))
    async with Call(model, stt=FakeRecognizer(""), config=config, bridge=bridge) as call:
        await call.say(replace(load_clips()["turn_03"], text=first_half))
        await asyncio.sleep(pause)
        await call.say(replace(load_clips()["turn_03"], text="the meeting on Friday?"))
        await asyncio.sleep(10)
    runs += [
        json.loads(each.arguments)["about"] for ended in call.of(events.ReplyEnded) for each in ended.calls
    ]
    assert [run.split() for run in runs] == [f"{first_half} the meeting on Friday?".split()]


@pytest.mark.parametrize(("how", "wait"), [("read-only", 0.35), ("typed", 0), ("changing", 1.35)])
@in_virtual_time
async def test_only_a_tool_that_may_change_things_waits_and_only_after_speech(how, wait):
    async def clock():
        started.append(now())

    async def model(request):
        yield Delta(call=ToolCall("clock")) if request.messages[-1].role == "user" else Delta("Noon.")

    started = []
    async with Call(model, bridge=FunctionBridge(read_only(clock) if how == "read-only" else clock)) as call:
        call.session.push_text("Time?") if how == "typed" else await call.say("quiz_04")
        ended = now()
        await call.until(events.ReplyEnded)
    assert started == [pytest.approx(ended + wait, abs=0.1)]


@pytest.mark.parametrize("seconds", [0, 3])
@in_virtual_time
async def test_two_like_calls_in_one_reply_both_run(seconds):
    async with Call(calling("weather", "weather"), bridge=weather_taking(seconds, runs := [])) as call:
        call.session.push_text("Call.")
        await asyncio.sleep(10)
    calls = sorted(item.call.id for item in call.session.items if item.call)  # the two end at one moment
    assert len(runs) == 2 and calls == sorted(
        item.result.call_id for item in call.session.items if item.result
    )


@pytest.mark.parametrize("name", ["weather", "delegate"])
@in_virtual_time
async def test_a_call_that_is_already_running_is_not_run_again_and_the_model_is_told(name):
    arguments = '{"city": "Oslo"}' if name == "weather" else '{"question": "When?"}'
    bridges = [weather_taking(9, runs := []), slow := Slow(9)]
    async with Call(calling(name, arguments=arguments), bridge=bridges) as call:
        for _ in range(2):
            call.session.push_text("Call.")
            await asyncio.sleep(2)
        await asyncio.sleep(15)
    told, result = spoken(call)
    assert "already running" in told and result in ("Got rain", RESULT) and len(runs + slow.asked) == 1


@pytest.mark.parametrize("seconds", [0, 3])
@pytest.mark.parametrize("kind", [RuntimeError, ModelError, OSError, BridgeError])
@in_virtual_time
async def test_a_tools_error_is_told_only_if_it_is_meant_for_them(kind, seconds):
    async def weather(city: str):
        await asyncio.sleep(seconds)
        raise kind("cannot reach postgres://ada:hunter2@db")

    async with Wire(model := calling("weather"), extensions=True, bridge=FunctionBridge(weather)) as wire:
        await wire.ask("Call.")
        await asyncio.sleep(20)
    assert "No result" in model.requests[-1].messages[-1].text
    told = [json.dumps(wire.events), model.requests[-1].messages[-1].text]
    assert ["hunter2" in text for text in told] == [kind is BridgeError] * 2


@pytest.mark.parametrize("more", ["turn_08", "turn_05"])
@in_virtual_time
async def test_a_reply_that_will_not_be_interrupted_does_not_keep_the_user_waiting_for_its_tool(more):
    class Stubborn(DuplexAdapter):
        async def respond(self, session):
            is_asked = session.items[-1].role == "user"
            yield (
                OutputChunk(call=ToolCall("weather", '{"city": "Oslo"}'))
                if is_asked
                else OutputChunk("Rain.")
            )

        def should_barge_in(self, session, overlap):
            return False

    async with Call(adapter=Stubborn(), bridge=weather_taking(0, runs := [])) as call:
        await call.say("quiz_04")
        await asyncio.sleep(0.8)
        await call.say(more)
        await asyncio.sleep(4)
        assert (runs, spoken(call)) == (["Oslo"], ["Rain."])


@in_virtual_time
async def test_the_history_shows_that_a_tool_which_was_announced_never_ran():
    async with Call(
        model := calling("weather", note=STORY[:50]), bridge=weather_taking(0, runs := [])
    ) as call:
        await call.say(replace(load_clips()["quiz_04"], text="Call."))
        await call.until(events.ReplyText)
        call.session.push_text("Well?")
        await call.until(events.ReplyEnded, 2)
    assert not runs and "not started" in model.requests[-1].messages[3].text


@in_virtual_time
async def test_an_adapter_that_only_repeats_its_question_is_not_asked_on_and_on():
    class Asking(DuplexAdapter):
        async def respond(self, session):
            yield OutputChunk(delegation="When?")

    async with Call(adapter=Asking(), bridge=Slow(60)) as call:
        for _ in range(2):
            call.session.push_text("Find it.")
            await asyncio.sleep(2)
        assert sum(bool(item.call) for item in call.session.items) == 3


@in_virtual_time
async def test_a_request_can_require_a_call_whatever_ends_the_history():
    async with Call(model := calling("weather"), bridge=weather_taking(60)) as call:
        call.session.push_text("Call.")
        call.session.cancel_task((await call.until(events.TaskChanged)).task_id)
        await asyncio.sleep(3)
        call.session.request_reply(ReplyOptions(tool_choice="required"))
        await call.until(events.ReplyEnded, 2)
    assert model.requests[-1].must_call


class Cart(Toolset):
    tools = (Tool("weather"),)

    def __init__(self, steps):
        self.steps, self.things = steps, []

    @contextlib.asynccontextmanager
    async def open(self, session_id):
        self.steps.append(("open", session_id))
        yield Cart(self.steps)
        self.steps.append(("close", session_id))

    async def run(self, tool, arguments, context):
        self.steps.append(("run", context.session_id))
        self.things.append(arguments["city"])
        return " ".join(self.things)


@in_virtual_time
async def test_a_toolset_is_opened_for_each_call_and_knows_which_it_serves():
    shop = Cart(steps := [])
    for _ in range(2):
        async with Call(calling("weather"), bridge=shop) as call:
            call.session.push_text("Call.")
            assert (await call.until(events.ReplyEnded)).item.text == "Got Oslo"
        assert steps[-3:] == [(step, call.session.id) for step in ("open", "run", "close")]


@in_virtual_time
async def test_several_bridges_serve_one_call_and_a_function_can_ask_for_its_context():
    async def whose(city: str, context: ToolContext):
        return context.session_id

    bridges = [weather_taking(0), FunctionBridge(whose), Slow()]
    async with Call(model := calling("weather", "whose"), bridge=bridges) as call:
        call.session.push_text("Call.")
        await call.until(events.ReplyEnded)
    offered = model.requests[0].tools
    assert [tool.name for tool in offered] == ["weather", "whose", "delegate"]
    assert list(offered[1].parameters["properties"]) == ["city"]
    assert [each.text for each in model.requests[-1].messages[-2:]] == ["rain", call.session.id]


@pytest.mark.parametrize("make", [Slow, lambda: weather_taking(0)])
@in_virtual_time
async def test_two_bridges_with_one_tool_are_refused(make):
    with pytest.raises(SetupError, match="two toolsets have a tool called"):
        await DuplexSession(
            CascadeAdapter(FakeModel()), stt=None, tts=None, bridge=[make(), make()]
        ).__aenter__()


@pytest.mark.parametrize(
    ("instruction", "result"),
    [("Sag, wenn es kocht", "I will tell you"), ("", "needs words"), (7, "must be text")],
)
@in_virtual_time
async def test_a_model_that_has_tools_sets_the_standing_instruction_with_one(instruction, result, picture):
    model = calling("watch", arguments=json.dumps({"instruction": instruction}))
    async with Call(model, bridge=weather_taking(0)) as call:
        call.session.push_text("Hello.")
        await call.until(events.ReplyEnded)
        call.session.push_frame(picture)
        call.session.push_text("Call.")
        assert result in (await call.until(events.ReplyEnded, 2)).item.text
        assert call.session.watch_instruction == (instruction if result == "I will tell you" else None)
    assert [[tool.name for tool in each.tools] for each in model.requests[:2]] == [
        ["weather"],
        ["watch", "stop_watching", "list_alerts", "recall", "weather"],
    ]


@pytest.mark.parametrize("name", ["weather", "delegate"])
@pytest.mark.parametrize(("seconds", "has_phrase"), [(0.5, False), (5, True)])
@in_virtual_time
async def test_only_a_slow_tool_gets_a_holding_phrase_which_stays_out_of_the_history(
    name, seconds, has_phrase
):
    model = calling(name, arguments='{"city": "Oslo"}' if name == "weather" else '{"question": "When?"}')
    async with Call(model, bridge=[weather_taking(seconds), Slow(seconds)]) as call:
        call.session.push_text("Call.")
        await asyncio.sleep(12)
    assert (call.times(events.ReplyAudio)[0] < call.times(events.ReplyText)[0] - 1) == has_phrase
    assert len(spoken(call)) == 1 and all(item.text or item.bridged for item in call.session.items)
