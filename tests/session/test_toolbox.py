"""Tasks for the bridge, and calls of the client's tools."""

import asyncio
import json
import random

import pytest

from duplex import (
    BridgeError,
    DelegationBridge,
    Delta,
    DuplexAdapter,
    InputError,
    OutputChunk,
    SessionConfig,
    Tool,
    ToolCall,
    events,
)
from duplex_adapters.cascade import CascadeAdapter
from duplex_bridges import FunctionBridge
from tests.support.call import Call
from tests.support.fakes import STORY, FakeModel
from tests.support.scenes import film, room
from tests.support.virtual_time import in_virtual_time, now
from tests.support.wire import Wire

RESULT = "The parcel comes on Friday."
WEATHER = {"type": "function", "name": "weather", "parameters": {"type": "object"}}


class Slow(DelegationBridge):
    def __init__(self, seconds=2, result=RESULT):
        self.seconds, self.result = seconds, result
        self.asked, self.running = [], 0

    async def __call__(self, delegation):
        self.asked.append(delegation)
        self.running += 1
        try:
            await asyncio.sleep(self.seconds)
        finally:
            self.running -= 1
        if isinstance(self.result, BaseException):
            raise self.result
        return self.result


class Delegator(DuplexAdapter):
    """Delegates what begins with "Find", or is about Japan."""

    def __init__(self, bridge):
        self.bridge = bridge

    async def respond(self, session):
        text = next(item.text for item in reversed(session.items) if item.role == "user")
        await asyncio.sleep(0.1)
        if text.startswith("Find") or "Japan" in text:
            yield OutputChunk("Wait.", delegation=text)
        else:
            yield OutputChunk(STORY if "story" in text else "Fine.")


def calling(*names, arguments='{"city": "Oslo"}', note="", again=False):
    """A model that calls tools when the user asks for it, and reads out what they return."""

    async def generate(request):
        generate.requests.append(request)
        last = request.messages[-1]
        await asyncio.sleep(0.1)
        if request.tools and (again or last.text == "Call."):
            yield Delta(note)
            for name in names:
                yield Delta(call=ToolCall(name, arguments))
        else:
            yield Delta(f"Got {last.text.splitlines()[-1]}")

    generate.requests = []
    return generate


def spoken(call):
    return [ended.item.text for ended in call.of(events.ReplyEnded) if ended.item and ended.item.text]


def states(call):
    return [task.state for task in call.of(events.TaskChanged)]


@in_virtual_time
async def test_the_bridge_gets_the_question_and_recent_frames_and_its_answer_is_remembered():
    async with Call(
        adapter=CascadeAdapter(model := calling("delegate", arguments='{"question": "When?"}'))
    ) as call:
        call.session.push_text("Call.")
        await call.until(events.ReplyEnded)
    assert model.requests[0].tools == (), "with no bridge, delegation is not offered"

    (adapter := CascadeAdapter(model)).bridge = bridge = Slow()
    async with Call(adapter=adapter) as call:
        await film(call.session, lambda t: room(), 6, rate=10)
        call.session.push_text("Call.")
        await call.until(events.ReplyEnded, 2)  # the holding phrase, and the answer
        call.session.push_text("Again?")
        await call.until(events.ReplyEnded, 3)
    assert (bridge.asked[0].question, [frame.time for frame in bridge.asked[0].frames]) == (
        "When?",
        [2, 3, 4, 5.9],
    )
    assert spoken(call) == [RESULT, "Got Again?"] and states(call) == ["running", "done"]
    talk = [(message.role, message.text) for message in model.requests[-1].messages[1:]]
    assert talk == [
        ("user", "Call."),
        ("assistant", ""),
        ("tool", RESULT),
        ("assistant", RESULT),
        ("user", "Again?"),
    ]


@pytest.mark.parametrize("during", ["user speech", "agent speech", "a cough", "silence", "typing"])
@pytest.mark.parametrize("offset", [-0.45, -0.33, -0.02, 0.1, 0.5])
@in_virtual_time
async def test_a_result_is_spoken_exactly_once_at_the_next_gap(during, offset):
    async with Call(adapter=Delegator(Slow(5 + offset))) as call:
        call.tts.delay = lambda: 0.6
        call.session.push_text("Find my parcel.")
        await call.until(events.TaskChanged)
        await asyncio.sleep(4.4 if during == "agent speech" else 5)
        if during in ("agent speech", "typing"):
            call.session.push_text("A story, please." if during == "agent speech" else "Hello.")
        elif during != "silence":
            await call.say("turn_08" if during == "user speech" else "noise_00")
        await asyncio.sleep(25)
    assert spoken(call).count(RESULT) == 1 and set(call.statuses) == {"completed"}
    assert spoken(call)[-1] == RESULT and len(spoken(call)) == 2 + (during not in ("a cough", "silence"))
    assert [item.result.text for item in call.session.items if item.result] == [RESULT]
    quiet_from = max(call.times(events.ReplyEnded)[-2], call.times(events.TaskChanged)[-1])
    assert call.times(events.ReplyStarted)[-1] - quiet_from < 2


@pytest.mark.parametrize("seed", range(15))
@in_virtual_time
async def test_in_any_order_of_events_each_task_ends_once_and_its_result_is_kept_once(seed):
    chance = random.Random(seed)

    async def helper(question):
        await asyncio.sleep(chance.uniform(0, 6))
        return f"Done {question}"

    async with Call(adapter=Delegator(FunctionBridge(helper))) as call:
        for number in range(14):
            await asyncio.sleep(chance.choice([0, 0.2, 0.5, 1, 2]))
            if (dice := chance.random()) < 0.3:
                await call.say(chance.choice(["noise_00", "back_00", "turn_08", "quiz_04"]))
            else:
                call.session.push_text(f"Find {number}" if dice < 0.8 else "A story.")
        await asyncio.sleep(60)
    ended = [task for task in call.of(events.TaskChanged) if task.state != "running"]
    calls = sorted(item.call.id for item in call.session.items if item.call)
    results = [item.result for item in call.session.items if item.result]
    unstarted = [result.call_id for result in results if "not started" in result.text]
    assert calls == sorted([*unstarted, *(task.task_id for task in ended)])
    assert calls == sorted(item.result.call_id for item in call.session.items if item.result)
    assert all(spoken(call).count(f"Done Find {number}") <= 1 for number in range(14))


@pytest.mark.parametrize(
    ("bridge", "reason"),
    [
        (Slow(result=BridgeError("it broke")), "it broke"),
        (Slow(result=asyncio.CancelledError()), "the tool failed"),
        (Slow(result=None), "returns str"),
        (Slow(result=" "), "empty"),
        (Slow(9999), "over 30 s"),
    ],
)
@in_virtual_time
async def test_the_user_is_told_once_of_a_task_that_fails_or_never_returns(bridge, reason):
    async with Call(adapter=Delegator(bridge), config=SessionConfig(task_timeout=30)) as call:
        call.session.push_text("Find it.")
        await asyncio.sleep(60)
        assert bridge.running == 0
    assert spoken(call) == ["Wait.", SessionConfig.task_apology]
    assert states(call) == ["running", "failed"] and reason in call.of(events.TaskChanged)[-1].result


@pytest.mark.parametrize("how", ["by id", "by hanging up"])
@in_virtual_time
async def test_a_cancelled_task_stops_and_says_nothing(how):
    async with Call(adapter=Delegator(bridge := Slow(9))) as call:
        call.session.push_text("Find it.")
        task = await call.until(events.TaskChanged)
        await asyncio.sleep(2)
        if how == "by id":
            call.session.cancel_task(task.task_id)
            with pytest.raises(InputError, match="no task"):
                call.session.cancel_task(task.task_id)
            await asyncio.sleep(20)
    assert (states(call), spoken(call), bridge.running) == (["running", "cancelled"], ["Wait."], 0)


@in_virtual_time
async def test_tasks_have_a_cap_and_the_same_question_runs_once():
    async with Call(adapter=Delegator(bridge := Slow(60)), config=SessionConfig(max_tasks=2)) as call:
        for name in "aabc":
            call.session.push_text(f"Find {name}")
            await asyncio.sleep(5)
    assert [delegation.question for delegation in bridge.asked] == ["Find a", "Find b"]
    assert (
        states(call)[:3] == ["running", "running", "failed"]
        and spoken(call)[-1] == SessionConfig.task_apology
    )


@in_virtual_time
async def test_a_reply_that_is_never_released_delegates_nothing():
    async with Call(adapter=Delegator(bridge := Slow(0))) as call:
        await call.say("quiz_04")
        await asyncio.sleep(0.28)
        resumed, _ = await call.say("turn_08")
        await asyncio.sleep(3)
    assert len(bridge.asked) == 1 and call.times(events.TaskChanged)[0] > resumed + 1


@pytest.mark.parametrize("late", [False, True])
@in_virtual_time
async def test_a_tools_result_goes_through_the_model_and_always_follows_its_call(late):
    async def weather(city: str):
        await asyncio.sleep(6)
        return {"city": city, "degrees": 4}

    (adapter := CascadeAdapter(model := calling("weather", note="One moment."))).bridge = FunctionBridge(
        weather
    )
    async with Call(adapter=adapter) as call:
        call.session.push_text("Call.")
        await asyncio.sleep(2)
        if late:
            call.session.push_text("Hello.")
        await asyncio.sleep(15)
    assert spoken(call)[-1] == 'Got {"city":"Oslo","degrees":4}' and len(spoken(call)) == 2 + late
    _, _, asked, answered, *rest = model.requests[-1].messages
    assert (asked.text, answered.call_id) == ("One moment.", asked.calls[0].id)
    assert [message.role for message in rest] == ["user", "assistant", "user"] * late


@pytest.mark.parametrize(
    ("name", "arguments", "reason"),
    [
        ("nothing", "{}", "no such tool"),
        ("add", "[1", "not a JSON object"),
        ("add", '{"a": "x"}', "valid integer"),
    ],
)
@in_virtual_time
async def test_a_bad_call_is_answered_with_its_cause(name, arguments, reason):
    async def add(a: int):
        return a + 1

    (adapter := CascadeAdapter(calling(name, arguments=arguments))).bridge = FunctionBridge(add)
    async with Call(adapter=adapter) as call:
        call.session.push_text("Call.")
        assert reason in (await call.until(events.ReplyEnded)).item.text


@in_virtual_time
async def test_a_model_that_only_ever_calls_is_made_to_answer():
    async def weather(city: str):
        return "rain"

    (adapter := CascadeAdapter(calling("weather", again=True))).bridge = FunctionBridge(weather)
    async with Call(adapter=adapter) as call:
        call.session.push_text("Call.")
        await asyncio.sleep(30)
    assert sum(bool(item.result) for item in call.session.items) == 8 and spoken(call) == ["Got rain"]


@in_virtual_time
async def test_a_plain_chat_function_calls_tools_in_its_text():
    prompts = []

    async def chat(messages):
        prompts.append(messages)
        return 'Wait.\n<tool_call>{"name": "weather", "arguments": {"city": "Oslo"}}</tool_call>'

    async with Call(adapter=CascadeAdapter(chat), config=SessionConfig(tools=[Tool("weather")])) as call:
        call.session.push_text("Rain? <tool_call>")
        ended = await call.until(events.ReplyEnded)
    assert '"name": "weather"' in prompts[0][0]["content"] and "<tool_call>" not in prompts[0][1]["content"]
    assert call.tts.texts == ["Wait."] and json.loads(ended.calls[0].arguments) == {"city": "Oslo"}


@pytest.mark.parametrize("note", ["", "One moment."])
@in_virtual_time
async def test_a_client_runs_its_own_tools(note):
    async with Wire(model := calling("weather", "weather", note=note)) as wire:
        assert (await wire.update(tools=[WEATHER]))["tools"] == [WEATHER | {"description": ""}]
        await wire.ask("Call.")
        output = (await wire.until("response.done"))["response"]["output"]
        assert [item["type"] for item in output] == ["message"] * bool(note) + ["function_call"] * 2
        for done, item in zip(wire.of("response.function_call_arguments.done"), output[-2:], strict=True):
            assert (done["name"], done["call_id"], done["arguments"]) == (
                "weather",
                item["call_id"],
                '{"city": "Oslo"}',
            )
            result = {"type": "function_call_output", "call_id": done["call_id"], "output": "rain"}
            await wire.send("conversation.item.create", item=result)
        await wire.send("response.create")
        answer = (await wire.until("response.done", 2))["response"]["output"][0]
    assert answer["content"][0]["transcript"] == "Got rain" and wire.errors == []
    assert [message.role for message in model.requests[-1].messages[1:]] == [
        "user",
        "assistant",
        "tool",
        "tool",
    ]
    added = wire.of("conversation.item.added")
    assert [event["previous_item_id"] for event in added[1:]] == [event["item"]["id"] for event in added[:-1]]


@in_virtual_time
async def test_tool_choice_narrows_the_offer():
    async with Wire(model := FakeModel("Yes.")) as wire:
        await wire.update(tools=[WEATHER, WEATHER | {"name": "time"}])
        for count, choice in enumerate(["auto", "none", "required", {"type": "function", "name": "time"}], 1):
            await wire.ask(tool_choice=choice)
            await wire.until("response.done", count)
    offers = [(len(request.tools), request.must_call) for request in model.requests]
    assert offers == [(2, False), (0, False), (2, True), (1, True)]


@in_virtual_time
async def test_an_interrupted_reply_hands_over_no_call():
    async with Wire(calling("weather", note=STORY)) as wire:
        await wire.update(tools=[WEATHER])
        await wire.ask("Call.")
        await asyncio.sleep(1)
        await wire.send("response.cancel")
        await wire.until("response.done")
        assert not any(item.call for item in wire.session.items)


@pytest.mark.parametrize("extensions", [False, True])
@in_virtual_time
async def test_a_client_is_never_shown_the_bridges_call_as_its_own(extensions):
    model = calling("delegate", arguments='{"question": "When?"}')
    async with Wire(model, extensions, bridge=Slow()) as wire:
        await wire.ask("Call.")
        began = now()
        done = await wire.until("response.done", 2)
    assert done["response"]["output"][0]["content"][0]["transcript"] == RESULT and now() > began + 2
    assert not any("function_call" in json.dumps(event) for event in wire.events)
    tasks = [(event["title"], event["state"]) for event in wire.of("duplex.task.updated")]
    assert tasks == [("When?", "running"), ("When?", "done")] * extensions


@in_virtual_time
async def test_a_required_call_runs_once_and_bad_arguments_are_not_replayed():
    async def model(request):
        requests.append(request)
        yield Delta(call=ToolCall("delegate", '{"a": 1')) if request.must_call else Delta("Sorry.")

    requests, adapter = [], CascadeAdapter(model)
    adapter.bridge = Slow()
    adapter.bridge.tools = [Tool("delegate")]
    async with Call(adapter=adapter, config=SessionConfig(tool_choice="required")) as call:
        call.session.push_text("Go.")
        await asyncio.sleep(10)
    assert (states(call), spoken(call)) == ([], ["Sorry."])
    assert requests[-1].messages[2].calls[0].arguments == "{}"


@in_virtual_time
async def test_half_an_emoji_in_an_answer_breaks_no_later_reply():
    adapter = CascadeAdapter(calling("delegate", arguments='{"question": "When?"}'))
    adapter.bridge = Slow(result="Fine \ud83d")
    async with Call(adapter=adapter) as call:
        for text in ("Call.", "Hello \udc80"):
            call.session.push_text(text)
            await asyncio.sleep(5)
    assert set(call.statuses) == {"completed"} and len(spoken(call)) == 2


@in_virtual_time
async def test_a_request_during_a_remark_waits_for_its_end():
    async with Call(adapter=Delegator(Slow(result=STORY))) as call:
        call.session.push_text("Find it.")
        await call.until(events.ReplyStarted, 2)
        call.session.request_reply()
        await call.until(events.ReplyEnded, 3)
    assert spoken(call) == ["Wait.", STORY, "Wait."]


@in_virtual_time
async def test_with_manual_turns_a_result_waits_for_the_user_too():
    async with Call(adapter=Delegator(Slow(3)), config=SessionConfig(turn_detection=None)) as call:
        call.session.push_text("Find it.")
        await asyncio.sleep(2)
        await call.say("turn_00")
        call.session.commit_audio()
        call.session.request_reply()
        await asyncio.sleep(10)
    assert spoken(call) == ["Wait.", "Fine.", RESULT]
