"""Pipecat's other common paths, in a real pipeline."""

import asyncio
import contextlib
from types import SimpleNamespace

import pytest
from caller import Caller
from pipecat.audio.vad.silero import SileroVADAnalyzer
from pipecat.frames import frames
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineWorker
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import (
    LLMContextAggregatorPair,
    LLMUserAggregatorParams,
)
from pipecat.services.openai.realtime import events
from pipecat.services.openai.realtime.llm import OpenAIRealtimeLLMService
from pipecat.workers.runner import WorkerRunner
from pipecat_call import Microphone, Speaker, get_weather

from duplex import ModelError
from duplex.engines.content import media_of
from tests.e2e.clients.server import ASKS_FOR_STORY, ASKS_FOR_WEATHER, FORECAST, GREETING, KEY
from tests.support.fakes import STORY
from tests.support.hosting import eventually

pytestmark = pytest.mark.clients
Settings = OpenAIRealtimeLLMService.Settings


@contextlib.asynccontextmanager
async def calling(server, greet=True, vad=None, **properties):
    llm = OpenAIRealtimeLLMService(
        base_url=f"{server.url.replace('http', 'ws')}/realtime",
        api_key=KEY,
        settings=Settings(session_properties=events.SessionProperties(**properties)),
    )
    context = LLMContext([{"role": "user", "content": "Hi."}] * greet, [get_weather])
    user, assistant = LLMContextAggregatorPair(context, user_params=LLMUserAggregatorParams(vad_analyzer=vad))
    caller, runner = Caller(), WorkerRunner(handle_sigint=False)
    worker = PipelineWorker(Pipeline([Microphone(caller), user, llm, Speaker(caller), assistant]))
    await runner.add_workers(worker)
    running = asyncio.create_task(runner.run())
    try:
        if greet:
            await worker.queue_frame(frames.LLMRunFrame())
            await eventually(lambda: len(context.messages) == 2)
        async with asyncio.timeout(90):
            yield SimpleNamespace(llm=llm, worker=worker, caller=caller, context=context)
    finally:
        await worker.cancel()
        await running


async def test_every_session_property_is_taken(server):
    hearing = events.AudioInput(
        format=events.PCMAudioFormat(),
        transcription=events.InputAudioTranscription(language="en"),
        noise_reduction=events.InputAudioNoiseReduction(type="near_field"),
        turn_detection=events.SemanticTurnDetection(eagerness="high"),
    )
    audio = events.AudioConfiguration(input=hearing, output=events.AudioOutput(voice="marin", speed=1.1))
    more = {"tracing": "auto", "reasoning": events.Reasoning(effort="low"), "max_output_tokens": 200}
    async with calling(server, audio=audio, instructions="Old.", tool_choice="auto", **more) as call:
        await call.worker.queue_frame(
            frames.LLMUpdateSettingsFrame(delta=Settings(system_instruction="New."))
        )
        await call.caller.say(ASKS_FOR_WEATHER.path)
        await eventually(lambda: call.context.messages[-1].get("content") == FORECAST)
    assert server.model.last_prompt[0][1].startswith("New.") and not server.errors
    assert {"role": "user", "content": ASKS_FOR_WEATHER.text} in call.context.messages


async def test_a_call_that_the_user_opens_is_answered_once(server):
    server.model.answer = FORECAST
    async with calling(server, greet=False) as call:
        await server.until("session.updated")
        await call.caller.say(ASKS_FOR_WEATHER.path)
        await call.caller.hear_out()
    assert server.said == [FORECAST] and not server.errors
    assert sum(text.count(ASKS_FOR_WEATHER.text) for _, text in server.model.last_prompt) == 1


async def test_pipecat_takes_the_turns_itself(server, complaints):
    manual = events.AudioConfiguration(input=events.AudioInput(turn_detection=False))
    async with calling(server, vad=SileroVADAnalyzer(), audio=manual) as call:
        await call.caller.say(ASKS_FOR_STORY.path)
        await call.caller.listen(1.5)
        await call.caller.say(ASKS_FOR_WEATHER.path)
        await eventually(lambda: FORECAST in server.said)
    _, story, _ = server.said
    assert STORY.startswith(story) and story != STORY and not server.errors
    assert len(server.of("input_audio_buffer.commit")) == 2
    assert "not emitting turn frames" in complaints.pop()  # said of this setting, whatever the server


async def test_text_replies(server):
    async with calling(server, output_modalities=["text"]) as call:
        assert (call.context.messages[-1]["content"], call.caller.heard) == (GREETING, 0)


async def test_appended_messages_and_video_reach_the_model(server, picture):
    notes = [{"role": "assistant", "content": "One moment."}, {"role": "system", "content": "Be kind."}]
    async with calling(server) as call:
        await call.worker.queue_frame(frames.InputImageRawFrame(picture.image.tobytes(), (320, 240), "RGB"))
        await call.llm.queue_frame(frames.LLMMessagesAppendFrame(notes))
        await server.until("conversation.item.create", 4)
        await call.caller.say(ASKS_FOR_WEATHER.path)
        await eventually(lambda: FORECAST in server.said or server.errors)
    prompt = str(server.model.last_prompt)
    assert not server.errors and "One moment." in prompt and "Be kind." in prompt
    assert len(media_of(server.model.requests[-1].messages)) == 1


async def test_an_item_is_retrieved(server):
    async with calling(server) as call:
        item = await call.llm.retrieve_conversation_item(
            server.of("response.output_item.done")[0]["item"]["id"]
        )
    assert item.content[0].transcript == GREETING


@pytest.mark.parametrize("resets", [False, True])
async def test_the_call_goes_on_after_a_models_failure(server, complaints, resets):
    answer = server.model.answer

    def fail(_):
        raise ModelError("the model is away")

    async with calling(server) as call:
        server.model.answer = fail
        await call.caller.say(ASKS_FOR_STORY.path)
        await eventually(lambda: any("ErrorFrame" in line for line in complaints))
        server.model.answer = answer
        if resets:
            await call.llm.reset_conversation()
            await server.until("session.created", 2)
        await call.caller.say(ASKS_FOR_WEATHER.path)
        await eventually(lambda: call.context.messages[-1].get("content") == FORECAST)
    assert not server.errors and len(server.of("session.created")) == 1 + resets
    complaints[:] = [line for line in complaints if "the model is away" not in line]
