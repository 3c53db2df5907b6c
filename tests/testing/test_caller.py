"""Each of a Caller's assertions can fail."""

import pytest

from duplex import Agent, BridgeError, ModelError, tool_call
from duplex.testing import Caller, ScriptedModel


def weather(city: str):
    if city == "Atlantis":
        raise BridgeError("no such city")
    return "wet"


def test_assertions_fail_with_the_transcript():
    script = [tool_call("weather", city="Atlantis"), tool_call("weather", city="Oslo"), "It is wet."]
    with Caller(Agent(tools=[weather]), ScriptedModel(script)) as caller:
        caller.speak("How is it in Oslo?")
    caller.assert_said("IS WET")
    caller.assert_ran("weather", city="Oslo")
    assert [(run.arguments, run.result) for run in caller.runs] == [({"city": "Oslo"}, "wet")]
    for check in (
        lambda: caller.assert_said("dry"),
        lambda: caller.assert_ran("weather", city="Atlantis"),
        lambda: caller.assert_ran("weather", day="Monday"),
        lambda: caller.assert_not_ran("weather"),
    ):
        with pytest.raises(AssertionError, match="user: How is it in Oslo"):
            check()


def test_a_script_that_runs_out_fails_the_test():
    with Caller(Agent(), ScriptedModel([])) as caller, pytest.raises(ModelError, match="no answer left"):
        caller.type("Hello?")


def test_a_tool_that_failed_did_run():
    with Caller(
        Agent(tools=[weather]), ScriptedModel([tool_call("weather", city="Atlantis"), "Sorry."])
    ) as caller:
        caller.type("Atlantis?")
    with pytest.raises(AssertionError, match="weather ran"):
        caller.assert_not_ran("weather")
