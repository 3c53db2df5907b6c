"""LiveKit's other common paths, in a real AgentSession."""

import asyncio
import contextlib

import pytest
from caller import Caller
from livekit.agents import Agent, AgentSession
from livekit.agents.llm import ChatContext, ImageContent
from livekit.plugins.openai.realtime import RealtimeModel
from livekit_call import Assistant, Microphone, Speaker
from openai.types.realtime import AudioTranscription, RealtimeReasoning
from openai.types.realtime.realtime_audio_input_turn_detection import ServerVad

from duplex import ModelError
from duplex.engines.content import media_of
from tests.e2e.clients.server import ASKS_FOR_STORY, ASKS_FOR_WEATHER, FORECAST, GREETING, KEY
from tests.support.fakes import STORY
from tests.support.hosting import eventually

pytestmark = pytest.mark.clients


@contextlib.asynccontextmanager
async def calling(server, session_options=None, **options):
    caller, model = Caller(), RealtimeModel(base_url=server.url, api_key=KEY, **options)
    async with model, AgentSession(llm=model, aec_warmup_duration=0, **session_options or {}) as session:
        session.input.audio = Microphone(caller)
        session.output.audio = Speaker(caller) if model.capabilities.audio_output else None
        await session.start(Assistant())
        async with asyncio.timeout(90):
            yield session, caller


class Manager(Agent):
    async def on_enter(self):
        self.session.generate_reply()


async def forecast_told(session):
    await eventually(lambda: FORECAST in [message.text_content for message in session.history.messages()])


async def test_every_option_is_taken_and_a_turn_is_recorded_once(server):
    options = {
        "voice": "cedar",
        "speed": 1.1,
        "tracing": "auto",
        "truncation": "auto",
        "reasoning": RealtimeReasoning(effort="low"),
        "input_audio_noise_reduction": "near_field",
        "input_audio_transcription": AudioTranscription(model="whisper-1", language="en", prompt="Cities."),
        "turn_detection": ServerVad(type="server_vad", silence_duration_ms=500),
    }
    async with calling(server, **options) as (session, caller):
        session.llm.update_options(voice="marin", max_response_output_tokens=200)
        await session.current_agent.update_instructions("New.")
        await caller.say(ASKS_FOR_WEATHER.path)
        await forecast_told(session)
        mirror = session.current_agent.realtime_llm_session.chat_ctx
    assert [message.text_content for message in mirror.messages()] == [ASKS_FOR_WEATHER.text, FORECAST]
    assert server.model.last_prompt[0][1].startswith("New.")
    assert not server.errors and not server.of("conversation.item.delete")


async def test_the_history_is_edited_and_handed_to_another_agent(server, picture):
    async with calling(server) as (session, _):
        await session.generate_reply(user_input="Forget me.")
        await session.generate_reply(user_input=ASKS_FOR_WEATHER.text)
        await forecast_told(session)
        history = ChatContext(session.current_agent.chat_ctx.copy(exclude_instructions=True).items)
        history.items[:] = [item for item in history.items if "Forget me." not in str(item)]
        history.add_message(role="system", content="Be kind.")
        history.add_message(role="user", content=["Look.", ImageContent(image=picture.data_url)])
        session.update_agent(Manager(instructions="You are the manager.", chat_ctx=history))
        await eventually(lambda: server.said == [GREETING, FORECAST, GREETING])
    prompt = str(server.model.last_prompt)
    assert all(text in prompt for text in ("the manager", "Be kind.", FORECAST, "Look."))
    assert "Forget me." not in prompt and "Get the weather" not in prompt and not server.errors
    assert len(media_of(server.model.requests[-1].messages)) == 1


async def test_the_program_interrupts_and_queues_replies(server):
    async with calling(server) as (session, caller):
        session.generate_reply(user_input=ASKS_FOR_STORY.text)
        await caller.listen(1.0)
        await session.interrupt()
        session.generate_reply(user_input="Hi.")
        await session.generate_reply(instructions="Say it again.")
    story, *rest = server.said
    assert STORY.startswith(story) and story != STORY and rest == [GREETING] * 2 and not server.errors


async def test_push_to_talk(server):
    manual = {"turn_handling": {"turn_detection": "manual"}}
    async with calling(server, manual, turn_detection=None) as (session, caller):
        await caller.say(ASKS_FOR_STORY.path)
        session.clear_user_turn()
        await caller.say(ASKS_FOR_WEATHER.path)
        session.commit_user_turn()
        await forecast_told(session)
    assert server.model.last_prompt[1] == ("user", ASKS_FOR_WEATHER.text) and not server.errors


async def test_text_replies(server):
    async with calling(server, modalities=["text"]) as (session, caller):
        await caller.say(ASKS_FOR_WEATHER.path)
        await forecast_told(session)
    assert not server.of("response.output_audio.delta") and not server.errors


async def test_a_renewed_connection_keeps_the_history(server, complaints):
    async with calling(server) as (session, caller):
        await caller.say(ASKS_FOR_WEATHER.path)
        await forecast_told(session)
        before = server.model.last_prompt
        await server.hang_up()
        mirror = session.current_agent.realtime_llm_session
        await eventually(
            lambda: server.of("session.created")[1:] and server.of("conversation.item.create")[1:]
        )
        await eventually(lambda: len(mirror.chat_ctx.items) == 4)
        await session.generate_reply(user_input="Hi.")
    assert server.model.last_prompt == [*before, ("assistant", FORECAST), ("user", "Hi.")]
    assert not server.errors and any("retrying" in line for line in complaints)
    complaints.clear()


async def test_the_call_goes_on_after_a_models_failure(server, complaints):
    answer = server.model.answer

    def fail(_):
        raise ModelError("the model is away")

    async with calling(server) as (session, _):
        server.model.answer = fail
        await session.generate_reply(user_input="Hi.")
        server.model.answer = answer
        await session.generate_reply()
    apology = ""  # it has no caption
    assert server.said == [apology, GREETING] and any("the model is away" in line for line in complaints)
    complaints.clear()
