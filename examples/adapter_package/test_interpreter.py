from duplex_interpreter import Interpreter

from duplex import DuplexSession, events
from duplex.testing import ScriptedModel, check_adapter, in_virtual_time


def test_it_keeps_the_contract() -> None:
    check_adapter(Interpreter)


@in_virtual_time
async def test_it_says_the_translation() -> None:
    model = ScriptedModel("Guten Morgen.", first_delay=30)
    async with DuplexSession(Interpreter(model, "German"), stt=None, tts=None) as session:
        session.push_text("Good morning.")
        ended = await anext(event async for event in session if isinstance(event, events.ReplyEnded))
    assert ended.item and ended.item.text == "Guten Morgen."
    (_, task), turn = model.last_prompt
    assert "German" in task and turn == ("user", "Good morning.")
