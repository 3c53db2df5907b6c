"""`duplex talk --typed`."""

import asyncio

from duplex import Agent, Call, tool_call
from duplex.server.run import serving
from tests.support import command
from tests.support.fakes import FakeModel, fake_models


async def test_a_piped_file_is_a_whole_conversation_with_its_slow_tools(tmp_path):
    agent = Agent(greeting="Hello.")

    @agent.tool(confirm="Book it?")
    async def book(call: Call):
        await asyncio.sleep(3)
        call.say("Booked.")

    (file := tmp_path / "lines.txt").write_text("Go.\n\nYes.", "utf-8-sig", newline="\r\n")
    async with serving(
        fake_models(FakeModel(["Warm.", tool_call("book")]), agent=agent), "127.0.0.1", 0
    ) as url:
        with file.open() as lines:
            status, out, err = await command.run("talk", "--typed", "--url", url, stdin=lines)
    assert status == 0 and out.splitlines()[-2:] == ["Agent: Book it?", "Agent: Booked."], err
