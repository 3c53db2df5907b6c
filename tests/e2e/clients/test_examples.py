"""The programs in examples/clients/, each in its own process."""

import asyncio
import os
import re
import sys

import pytest

from tests.e2e.clients.server import ASKS_FOR_STORY, ASKS_FOR_WEATHER, EXAMPLES, FORECAST, GREETING, KEY
from tests.support.fakes import STORY, FakeVoice

pytestmark = pytest.mark.clients


async def run(example, url):
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, EXAMPLES / example, url),
        env=os.environ | {"DUPLEX_API_KEY": KEY, "LOGURU_LEVEL": "WARNING"},
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
    )
    ending = asyncio.create_task(process.communicate())
    try:
        await asyncio.wait([ending], timeout=180)
    finally:
        if process.returncode is None:
            process.kill()
    out, log = await ending
    assert (log.decode(), process.returncode) == ("", 0)
    return out.decode()


@pytest.mark.parametrize("client", ["openai", "pipecat", "livekit"])
async def test_a_spoken_call_with_an_interruption_and_a_tool(client, server):
    out = await run(f"{client}_call.py", server.url)

    greeting, story, forecast = re.findall(r"^agent: (.*?) *$", out, re.MULTILINE)
    assert (greeting, forecast) == (GREETING, FORECAST) and STORY.startswith(story)
    assert re.findall(r"^tool: (.*)", out, re.MULTILINE) == ["get_weather(Boston)"]
    endings = [event["response"]["status"] for event in server.of("response.done")]
    assert endings == ["completed", "cancelled", "completed", "completed"] and not server.errors

    (_, instructions), *_, request, (_, kept), question, _, _ = server.model.last_prompt
    assert "You are a voice assistant." in instructions
    assert [tool.description for tool in server.model.requests[-1].tools] == ["Get the weather in a city."]
    assert request[0] == "user" and request[1].endswith(ASKS_FOR_STORY.text)  # it may quote the greeting
    assert question == ("user", ASKS_FOR_WEATHER.text)
    heard = float(re.search(r"heard (\S+) s", out)[1])
    assert STORY.startswith(kept) and heard < FakeVoice.seconds(STORY) - 2
    assert FakeVoice.seconds(kept) == pytest.approx(heard, abs=0.7)
