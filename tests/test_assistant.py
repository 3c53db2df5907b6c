"""The default agent's tools."""

import asyncio
import datetime

import pytest

from duplex import SessionConfig, Tool, tool_call
from duplex.agent.bridges import AgentBridges
from duplex.agent.session import AgentSession
from duplex.assistant import agent
from duplex.testing import Caller, ScriptedModel, in_virtual_time
from duplex_adapters.cascade import CascadeAdapter


def says(*calls):
    with Caller(agent, ScriptedModel(list(calls))) as caller:
        return [caller.type("Please.") for _ in calls][-1]


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("17 * 23", "That is 391."),
        ("15 / 100 * 80", "That is 12."),
        ("0.1 + 0.2", "That is 0.3."),
        ("2 ^ 10", "That is 1,024."),
        ("007 - 10", "That is -3."),
        ("10 / 3", "That is about 3.3333."),
        ("0.1234567 * 10000000", "That is 1,234,567."),
        ("1 / 0.0000001", "That is 10,000,000."),
        ("1 / 100000", "That is 0.00001."),
        ("12345678 * 123456789", "I can't work that out."),
        ("1 / 0", "Nothing can be divided by zero."),
        *(
            (bad, "I can't work that out.")
            for bad in ("9^9^9^9", "(-1)^0.5", "1.2.3", "()", "(1", "1+" * 200 + "1")
        ),
    ],
)
def test_sums(expression, words):
    assert says(tool_call("calculate", expression=expression)) == words


def test_the_date():
    assert f"{datetime.date.today():%A, %B}" in says(tool_call("get_time"))


@pytest.mark.parametrize(
    ("when", "words"),
    [
        ("1.5 hours", "in 1 hour 30 minutes"),
        ("1 minute 5 seconds", "in 1 minute 5 seconds"),
        ("17:05", "at 5:05 pm"),
    ],
)
def test_a_timer_is_told_as_it_was_set(when, words):
    assert says(tool_call("set_timer", when=when)) == f"Okay, I will tell you {words}."


def test_a_reminder_rings_while_the_talk_goes_on_and_a_cancelled_one_does_not():
    timer = tool_call("set_timer", when="20 seconds", reminder="stir the soup")
    model = ScriptedModel([timer, "Rome.", timer, tool_call("list_timers"), tool_call("cancel_timers")])
    with Caller(agent, model) as caller:
        caller.speak("Remind me.")
        assert caller.speak("What is the capital of Italy?") == "Rome."
        assert caller.wait(20) == "Here is your reminder: stir the soup."
        caller.speak("Again.")
        assert "seconds" in caller.speak("How long is left?")
        assert caller.speak("Forget it.") == "It is cancelled." and caller.wait(25) == ""


@pytest.mark.parametrize(
    ("words", "told"),
    [
        ("Remind me at 5 p.m. to call.", "at 5:00 pm"),
        ("In 15 mins, remind me to book the 7 pm show.", "in 15 minutes"),
        ("Wake me at 7:15AM", "at 7:15 am"),
        ("In 15 minutes, remind me of my 5 pm call.", "in 15 minutes"),
    ],
)
def test_a_time_of_day_that_the_caller_said_beats_the_models(words, told):
    with Caller(agent, ScriptedModel([tool_call("set_timer", when="15 minutes")])) as caller:
        assert told in caller.type(words)


@pytest.mark.parametrize(
    ("clients", "is_offered"),
    [({}, True), ({"instructions": "Be a pirate."}, False), ({"tools": [Tool("order", "")]}, False)],
)
@in_virtual_time
async def test_a_client_with_a_job_of_its_own_does_not_wait_for_the_assistants_prompt(clients, is_offered):
    model, options = ScriptedModel(), {"caller": {}, "greeting": None, "yields": True, "is_rehearsal": False}
    async with AgentSession(
        CascadeAdapter(model), agent, AgentBridges(agent), stt=None, tts=None, **options
    ) as session:
        session.configure(SessionConfig(**clients))
        session.push_text("Hi")
        await asyncio.sleep(2)
    assert any(tool.name == "set_timer" for tool in model.requests[-1].tools) == is_offered
    assert (len(model.last_prompt) > 2) == is_offered
