"""Greetings, hooks, state, handing over, and hanging up."""

import asyncio
import datetime
import sys
import threading

import pytest

from duplex import Agent, Call, SessionConfig, SetupError, Tool, tool_call
from duplex.testing import Caller, ScriptedModel, in_virtual_time
from tests.support.fakes import fake_models


def tools_in(request):
    return [tool.name for tool in request.tools]


def test_hooks_and_words_get_the_caller_and_the_state():
    agent = Agent(
        lambda call: f"Serve {call.state['name']}.", greeting=lambda call: f"Hi {call.state['name']}."
    )
    agent.on_start(lambda call: call.state.update(name=call.caller["name"]))
    ended, model = [], ScriptedModel("Fine.")
    agent.on_end(lambda call: ended.append([item.text for item in call.items]))
    for name in ("Ana", "Bo"):
        with Caller(agent, model, caller={"name": name}) as caller:
            assert caller.said == [f"Hi {name}."] and caller.type("How are you?") == "Fine."
        assert model.last_prompt[0][1].startswith(f"Serve {name}.")
    assert f"{datetime.date.today():%B %Y}" in model.last_prompt[0][1]
    assert ended == [[f"Hi {name}.", "How are you?", "Fine."] for name in ("Ana", "Bo")]


def test_each_call_has_its_own_state():
    def count(call: Call):
        call.state["n"] = call.state.get("n", 0) + 1
        call.say(f"Number {call.state['n']}.")

    agent = Agent(tools=[count])
    for _ in range(2):
        with Caller(agent, ScriptedModel(tool_call("count"))) as caller:
            assert [caller.type("Count."), caller.type("Again.")] == ["Number 1.", "Number 2."]


def breaks(call: Call):
    raise RuntimeError("the password is hunter2")


def exits(call: Call):
    sys.exit(1)


async def cancels(call: Call):
    raise asyncio.CancelledError


async def hangs(call: Call):
    await asyncio.sleep(1000)


@pytest.mark.parametrize("bad", [breaks, exits, cancels, hangs])
def test_no_error_in_a_hook_or_a_tool_ends_the_call_or_reaches_the_model(bad):
    agent, ended = Agent(greeting="Hello.", tools=[bad]), []
    agent.on_start(bad)
    agent.on_end(bad)
    agent.on_end(ended.append)
    model = ScriptedModel([tool_call(bad.__name__), "It failed.", "Still here."])
    with Caller(agent, model) as caller:
        caller.type("Try it.")
        assert caller.type("Hello?") == "Still here."
    assert caller.said[0] == "Hello." and len(ended) == 1 and "hunter2" not in repr(model.last_prompt)


@pytest.mark.parametrize("words", [breaks, lambda call: 7])
def test_instructions_and_a_greeting_that_fail_leave_a_call_that_works(words):
    with Caller(Agent(words, greeting=words), ScriptedModel("Fine.")) as caller:
        assert caller.said == [] and caller.type("Hi") == "Fine."


def test_another_agent_gets_the_history_and_the_state_and_only_its_own_tools():
    front, billing, ended = Agent("You greet."), Agent("You bill.", greeting="Billing here."), []

    @front.tool
    def transfer(call: Call):
        call.state["account"] = 7
        call.say("Putting you through.")
        call.hand_over(billing)

    @billing.tool
    def balance(call: Call):
        call.say(f"Account {call.state['account']}.")

    for each in (front, billing):
        each.on_end(lambda call, each=each: ended.append(each))
    model = ScriptedModel([tool_call("transfer"), tool_call("balance")])
    with Caller(front, model) as caller:
        assert caller.speak("About my bill.") == "Putting you through. Billing here."
        assert caller.speak("How much?") == "Account 7."
    assert [tools_in(request) for request in model.requests if request.sampling.max_tokens != 1] == [
        ["transfer"],
        ["balance"],
    ]
    assert model.last_prompt[0][1].startswith("You bill.") and ("user", "About my bill.") in model.last_prompt
    assert ended == [front, billing]


def test_words_for_later_come_while_the_talk_goes_on():
    agent = Agent()
    agent.on_start(lambda call: call.say("Time is up.", after=12))
    with Caller(agent, ScriptedModel("Fine.")) as caller:
        assert caller.speak("Hi") == "Fine."
        assert caller.wait(12) == "Time is up."


def test_any_thread_may_speak_and_after_the_call_nothing_happens():
    agent, calls = Agent(), []
    agent.on_start(calls.append)
    with Caller(agent, ScriptedModel()) as caller:
        (thread := threading.Thread(target=calls[0].say, args=["From afar."])).start()
        thread.join()
        assert caller.wait(3) == "From afar."
    calls[0].say("Too late.")
    calls[0].hang_up()


@pytest.mark.parametrize("order", [1, -1])
def test_it_hangs_up_only_once_the_whole_goodbye_has_played(order):
    goodbye = "Thank you for calling. We hope to see you again soon. Goodbye."

    def end(call: Call):
        for act in [lambda: call.say(goodbye), call.hang_up][::order]:
            act()

    with Caller(Agent(tools=[end]), ScriptedModel([tool_call("end")])) as caller:
        assert caller.speak("Bye.") == goodbye and caller.hung_up


def test_a_silent_caller_gets_a_prompt_and_then_a_goodbye():
    agent = Agent(silence_timeout=5, silence_prompt="Hello?", silence_goodbye="Bye.")
    with Caller(agent, ScriptedModel("Fine.")) as caller:
        assert caller.wait(7) == "Hello?"
        caller.speak("Yes, I am here.")
        assert caller.wait(7) == "Hello?" and not caller.hung_up
        assert caller.wait(8) == "Bye." and caller.hung_up


def test_someone_who_types_may_take_their_time():
    with Caller(Agent(silence_timeout=2), ScriptedModel("Fine.")) as caller:
        caller.type("Hi")
        assert caller.wait(10) == "" and not caller.hung_up


def test_examples_come_before_the_talk_and_those_of_missing_tools_are_left_out():
    examples = [("Ping?", "Pong."), ("Break it.", tool_call("breaks")), ("Fly.", tool_call("fly"))]
    with Caller(Agent("Help.", tools=[breaks], examples=examples), model := ScriptedModel()) as caller:
        caller.type("Hi")
    asked = [text for role, text in model.last_prompt if role == "user"]
    assert asked[:2] == ["Ping?", "Break it."] and "Fly." not in asked and asked[-1] == "Hi"


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Agent(7), "instructions must be"),
        (lambda: Agent(greeting=hangs), "greeting must be"),
        (lambda: Agent(tools=breaks), "must be a list"),
        (lambda: Agent(tools=[7]), "must be a function"),
        (lambda: Agent(tools=[breaks, breaks]), "already has"),
        (lambda: Agent(tools=[lambda call: None]), "call: Call"),
        (lambda: Agent(tools=["mpc:shop"]), "mpc"),
        (lambda: Agent(examples=["Hi"]), "pairs"),
        (lambda: Agent(silence_timeout=0), "over 0"),
        (lambda: Agent().on_start(lambda: None), "one argument"),
        (lambda: Agent().tool(confirm="At {hour}?")(breaks), "{hour}"),
        (lambda: Agent().tool(confirm="At {?")(breaks), "brace"),
    ],
)
def test_a_mistake_is_named_where_it_is_made(make, cause):
    with pytest.raises(SetupError) as caught:
        make()
    assert cause in str(caught.value)


@in_virtual_time
async def test_a_tool_that_speaks_to_another_call_is_heard_only_there():
    calls = []

    def notify():
        calls[0].say("Your code is 1234.")
        return "sent"

    (agent := Agent(tools=[notify])).on_start(calls.append)
    model = ScriptedModel(["Warm.", tool_call("notify"), "Done."])
    async with (
        fake_models(model, agent=agent) as models,
        models.session() as first,
        models.session() as second,
    ):
        second.push_text("Tell them.")
        await asyncio.sleep(10)
    assert [[item.text for item in each.items if item.text] for each in (first, second)] == [
        ["Your code is 1234."],
        ["Tell them.", "Done."],
    ]


@pytest.mark.parametrize(("is_open", "said"), [(False, "VIP desk."), (True, "Front desk.")])
def test_a_start_hook_can_hand_over_unless_that_would_show_a_private_agent(is_open, said):
    front = Agent(greeting="Front desk.", open_to_visitors=is_open)
    front.on_start(lambda call: call.hand_over(Agent(greeting="VIP desk.")))
    with Caller(front, ScriptedModel()) as caller:
        assert caller.said == [said]


def test_an_empty_prompt_does_not_bring_the_goodbye_forward():
    with Caller(Agent(silence_timeout=5, silence_prompt=""), ScriptedModel()) as caller:
        assert caller.wait(8) == "" and caller.wait(6) and caller.hung_up


@in_virtual_time
async def test_a_caller_who_waits_for_the_clients_tool_is_not_hurried():
    models = fake_models(ScriptedModel(["Warm.", tool_call("search")]), agent=Agent(silence_timeout=2))
    async with models, models.session(SessionConfig(tools=[Tool("search", "")])) as session:
        session.push_audio(bytes(3200), rate=16_000)
        session.request_reply()
        await asyncio.sleep(20)
        assert not session.is_hanging_up and not any(item.text for item in session.items)


def test_with_tools_the_greeting_is_quoted_and_is_no_turn_of_the_models():
    with Caller(Agent("Help.", greeting="Hello.", tools=[breaks]), model := ScriptedModel()) as caller:
        caller.type("A latte.")
    (role, text), *rest = model.last_prompt[1:]
    assert role == "user" and "Hello." in text and text.endswith("A latte.") and not rest
