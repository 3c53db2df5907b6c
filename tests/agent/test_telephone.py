import pytest

from duplex import Agent, BridgeError, Call, InputError, SetupError, tool_call
from duplex.testing import Caller, ScriptedModel
from tests.support.fakes import fake_models


def test_a_key_hook_gets_each_key_in_order_and_the_model_none():
    agent, model = Agent(greeting="Your PIN, please."), ScriptedModel()

    @agent.on_key
    def collect(call, key):
        call.state["pin"] = call.state.get("pin", "") + key
        if key == "#":
            call.say("Right." if call.state["pin"] == "4207#" else "Wrong.")

    with Caller(agent, model) as caller:
        assert caller.press("4207#") == "Right."
    assert not model.requests and "4207" not in str(caller.items)


def test_a_caller_who_pressed_a_key_is_still_asked_whether_they_are_there():
    with Caller(Agent(silence_timeout=5), ScriptedModel("Sales.")) as caller:
        assert caller.press("1") == "Sales."
        assert "still there" in caller.wait(20) and caller.hung_up


def test_a_transfer_follows_the_agents_last_words():
    agent = Agent()

    @agent.tool
    def put_through(call: Call):
        """Gets a person."""
        for wrong in ("the manager", "+1555<Dial>", "", None):
            with pytest.raises(InputError):
                call.transfer(wrong)
        call.say("Putting you through.")
        call.transfer("+15550111")

    with Caller(agent, ScriptedModel([tool_call("put_through")])) as caller:
        assert caller.speak("A person, please.") == "Putting you through."
    assert caller.transferred_to == "+15550111"


async def test_a_call_that_cannot_be_transferred_says_so_and_goes_on():
    agent, calls = Agent(), []
    agent.on_start(calls.append)
    async with fake_models(agent=agent) as models, models.session() as session:
        with pytest.raises(BridgeError, match="cannot be transferred"):
            calls[0].transfer("+15550111")
        for wrong in ("", "12", "x", "١"):
            with pytest.raises(InputError, match="a key is"):
                session.press_key(wrong)
        assert not session.is_hanging_up


def test_a_key_hook_must_take_the_key():
    with pytest.raises(SetupError, match="two arguments"):
        Agent().on_key(lambda call: None)
