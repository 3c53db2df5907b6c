"""LiveKit's client for the Live protocol, in a real AgentSession."""

import asyncio
import contextlib

import pytest
from caller import Caller
from livekit.agents import Agent, AgentSession
from livekit.plugins.openai.realtime import GPTLiveModel
from livekit_call import Assistant, Microphone, Speaker

from duplex import tool_call
from tests.e2e.clients.server import ASKS_FOR_STORY, ASKS_FOR_WEATHER, FORECAST, GREETING, KEY
from tests.support.fakes import STORY
from tests.support.hosting import eventually

pytestmark = pytest.mark.clients


@contextlib.asynccontextmanager
async def calling(server, agent, **options):
    caller, model = Caller(), GPTLiveModel(base_url=server.url, api_key=KEY, **options)
    async with contextlib.aclosing(model), AgentSession(llm=model, aec_warmup_duration=0) as session:
        session.input.audio, session.output.audio = Microphone(caller), Speaker(caller)
        await session.start(agent)
        async with asyncio.timeout(90):
            yield session, caller
    assert server.of("session.closed") and not server.errors


def history(session):
    return [message.text_content.strip() for message in session.history.messages()]


async def test_with_its_defaults_it_greets_is_interrupted_and_runs_a_tool(server):
    async with calling(server, Assistant()) as (session, caller):
        await session.generate_reply(instructions="Greet the user.")
        await caller.say(ASKS_FOR_STORY.path)
        await caller.listen(1.5)
        await caller.say(ASKS_FOR_WEATHER.path)
        await eventually(lambda: history(session)[-1].endswith(FORECAST))
    greeting, asked, story, question, *_ = history(session)
    assert (greeting, asked, question) == (GREETING, ASKS_FOR_STORY.text, ASKS_FOR_WEATHER.text)
    assert STORY.startswith(story) and story != STORY


async def test_the_application_answers_what_is_delegated_to_it(server):
    agent, asked = Agent(instructions="Be brief."), []
    server.model.answer = lambda ask: FORECAST if "sunny" in ask.messages[-1].text else tool_call("delegate")

    def answer(delegation):
        asked.append(delegation.pending_transcript or history(session)[-1])
        agent.duplex_session.append_commentary("sunny", delegation_id=delegation.id)

    async with calling(server, agent, delegation="client") as (session, caller):
        agent.duplex_session.on("delegation_created", answer)
        await caller.say(ASKS_FOR_WEATHER.path)
        await eventually(lambda: FORECAST in history(session))
    assert asked == [ASKS_FOR_WEATHER.text]
