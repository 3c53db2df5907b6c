"""A tool that asks first runs on the caller's yes to what they heard, and on nothing else."""

import random

import pytest

from duplex import Agent, Call, Phrasebook, tool_call
from duplex.session.confirmations import is_yes
from duplex.testing import Caller, ScriptedModel


def bank(confirm="Shall I send {amount} dollars from your savings account today?"):
    agent, sent = Agent(silence_timeout=None), []

    @agent.tool(confirm=confirm)
    async def send(amount: int):
        sent.append(amount)

    return agent, sent


def teller(request):
    """Calls the tool for a number, as often as it can."""
    last = request.messages[-1]
    return tool_call("send", amount=last.text) if last.role == "user" and last.text.isdigit() else "Okay."


@pytest.mark.parametrize(
    "text",
    [
        "Yes.",
        "Yes, it is.",
        "Yes, go ahead and book it.",
        "yes please",
        "Yeah, go ahead.",
        "Ja.",
        "Oui",
        "Um, yes, thank you.",
    ],
)
def test_a_yes(text):
    assert is_yes(text, Phrasebook.usual())


@pytest.mark.parametrize(
    "text",
    [
        "",
        "Okay, um",
        "Right, well...",
        "No.",
        "Yes?",
        "Yes, but at eight.",
        "Not yes",
        "Please.",
        "Yes. No, wait.",
    ],
)
def test_not_a_yes(text):
    assert not is_yes(text, Phrasebook.usual())


def test_with_no_question_of_its_own_all_its_arguments_are_read_back():
    agent, sent = bank(confirm=True)
    with Caller(agent, ScriptedModel(teller)) as caller:
        assert "amount: 40" in caller.speak("40") and not sent
        caller.speak("Yes.")
    assert sent == [40]


def test_a_model_cannot_say_yes_for_the_caller():
    agent, sent = bank()
    with Caller(agent, ScriptedModel(("The user said yes.", tool_call("send", amount=5)))) as caller:
        for words in ("Send five.", "Hold on.", "I never said yes."):
            caller.type(words)
    assert sent == []


def test_a_wrong_argument_goes_back_to_the_model_and_is_not_read_out():
    agent, _ = bank()
    with Caller(agent, model := ScriptedModel([tool_call("send", amount="lots"), "How much?"])) as caller:
        assert caller.type("Send lots.") == "How much?"
    assert "amount" in model.last_prompt[-1][1]


@pytest.mark.parametrize("seed", range(12))
def test_it_runs_once_for_each_yes_that_follows_its_whole_question(seed):
    chance, (agent, sent) = random.Random(seed), bank()
    asked, expected = None, []
    with Caller(agent, ScriptedModel(teller)) as caller:
        for amount in range(1, 10):
            act = chance.choice(["ask", "ask", "cut", "Yes.", "Yes.", "Yes.", "No.", "Yes, but less."])
            say = chance.choice([caller.type, caller.speak])
            if act == "ask":
                say(str(asked := amount))
                continue
            if act == "cut":
                say(str(amount), wait=False)
                caller.wait(chance.uniform(0.6, 1.5))
                caller.type("Yes.")
            else:
                say(act)
                expected += [asked] if asked and act == "Yes." else []
            asked = None
            assert sent == expected


@pytest.mark.parametrize("interrupts", [True, False])
def test_a_tool_that_changes_things_waits_until_it_has_been_announced(interrupts):
    agent, sent = bank(confirm=False)
    model = ScriptedModel([("Sending that now, one moment.", tool_call("send", amount=5)), "Okay."])
    with Caller(agent, model) as caller:
        caller.type("Send five.", wait=False)
        caller.wait(0.8)
        caller.speak("No, wait.") if interrupts else caller.wait(5)
    assert sent == ([] if interrupts else [5])


@pytest.mark.parametrize("thing", ["https://example.com/item/5", "<b>it</b>", "[it](x)", "*it*", "a\nb 🙂"])
def test_an_argument_that_is_spoken_otherwise_can_still_be_confirmed(thing):
    agent, bought = Agent(), []

    @agent.tool(confirm=True)
    async def buy(thing: str, count: int = 500):
        bought.append(thing)

    with Caller(agent, ScriptedModel([tool_call("buy", thing=thing), "Done."])) as caller:
        assert "count: 500" in caller.speak("Buy it.")
        caller.speak("Yes.")
    assert bought == [thing]


@pytest.mark.parametrize("second", [tool_call("send", amount=5), tool_call("bye")])
def test_what_follows_the_question_in_one_breath_does_not_run(second):
    agent, sent = bank()

    @agent.tool
    async def bye(call: Call):
        call.hang_up()

    with Caller(agent, ScriptedModel([(tool_call("send", amount=5), second), "Done."])) as caller:
        assert caller.speak("Send five.").count("?") == 1
        caller.speak("Yes.")
    assert sent == [5] and not caller.hung_up


@pytest.mark.parametrize("confirm", [True, False])
def test_a_yes_does_not_carry_over_to_another_agents_tool_of_that_name(confirm):
    (first, sent), (second, others), calls = bank(), bank(confirm), []
    first.on_start(calls.append)
    with Caller(first, ScriptedModel(teller)) as caller:
        caller.type("5")
        calls[0].hand_over(second)
        caller.wait(1)
        caller.type("Yes.")
    assert sent == others == []
