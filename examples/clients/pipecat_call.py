# mypy: allow-subclassing-any, allow-untyped-decorators
"""A spoken call with an interruption and a tool, through Pipecat's OpenAI Realtime service."""

import asyncio

from caller import RATE, Caller, arguments
from pipecat.frames.frames import InputAudioRawFrame, LLMRunFrame, OutputAudioRawFrame, StartFrame
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineWorker
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import (
    AssistantTurnStoppedMessage,
    LLMContextAggregatorPair,
)
from pipecat.services.llm_service import FunctionCallParams
from pipecat.services.openai.realtime.llm import OpenAIRealtimeLLMService
from pipecat.transports.base_input import BaseInputTransport
from pipecat.transports.base_output import BaseOutputTransport
from pipecat.transports.base_transport import TransportParams
from pipecat.workers.runner import WorkerRunner


async def get_weather(params: FunctionCallParams, city: str) -> None:
    """Get the weather in a city.

    Args:
        city: The city's name.
    """
    print(f"tool: get_weather({city})")
    await params.result_callback("sunny")


async def main(url: str, key: str) -> None:
    llm = OpenAIRealtimeLLMService(
        base_url=f"{url.replace('http', 'ws', 1)}/realtime",
        api_key=key,
        settings=OpenAIRealtimeLLMService.Settings(system_instruction="You are a voice assistant."),
    )
    context = LLMContext([{"role": "developer", "content": "Greet the user."}], [get_weather])
    user, assistant = LLMContextAggregatorPair(context)
    caller = Caller()
    worker = PipelineWorker(Pipeline([Microphone(caller), user, llm, Speaker(caller), assistant]))

    @assistant.event_handler("on_assistant_turn_stopped")
    async def show(_: object, message: AssistantTurnStoppedMessage) -> None:
        if message.content:
            print(f"agent: {message.content}")

    runner = WorkerRunner()
    await runner.add_workers(worker)
    await worker.queue_frame(LLMRunFrame())
    running = asyncio.create_task(runner.run())
    await caller.converse()
    await worker.stop_when_done()
    await running


# In place of a transport's input() and output().


class Microphone(BaseInputTransport):
    def __init__(self, caller: Caller) -> None:
        super().__init__(TransportParams(audio_in_enabled=True, audio_in_sample_rate=RATE))
        self._caller = caller

    async def start(self, frame: StartFrame) -> None:
        await super().start(frame)
        await self.set_transport_ready(frame)
        self._recording = self.create_task(self._record())

    async def cleanup(self) -> None:
        await self.cancel_task(self._recording)
        await super().cleanup()

    async def _record(self) -> None:
        async for pcm in self._caller.microphone():
            await self.push_audio_frame(InputAudioRawFrame(pcm, RATE, num_channels=1))


class Speaker(BaseOutputTransport):
    def __init__(self, caller: Caller) -> None:
        super().__init__(TransportParams(audio_out_enabled=True, audio_out_sample_rate=RATE))
        self._caller = caller

    async def start(self, frame: StartFrame) -> None:
        await super().start(frame)
        await self.set_transport_ready(frame)

    async def write_audio_frame(self, frame: OutputAudioRawFrame) -> bool:
        await self._caller.play(frame.audio)
        return True


if __name__ == "__main__":
    asyncio.run(main(*arguments()))
