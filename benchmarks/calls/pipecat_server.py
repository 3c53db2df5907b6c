"""Pipecat with its default turn-taking, behind the Realtime events that the phone uses.

It runs in Pipecat's environment, where Duplex is not installed. Its argument is the models' URL.
"""

# mypy: disable-error-code="import-not-found, misc, untyped-decorator"

import base64
import json
import os
import socket
import sys

os.environ["LOGURU_LEVEL"] = "ERROR"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import uvicorn
from fastapi import FastAPI, WebSocket
from pipecat.audio.resamplers.soxr_stream_resampler import SOXRStreamAudioResampler
from pipecat.audio.vad.silero import SileroVADAnalyzer
from pipecat.frames.frames import Frame, InputAudioRawFrame, InterruptionFrame, OutputAudioRawFrame
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineParams, PipelineWorker
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import (
    LLMContextAggregatorPair,
    LLMUserAggregatorParams,
)
from pipecat.serializers.base_serializer import FrameSerializer
from pipecat.services.openai.llm import OpenAILLMService
from pipecat.services.openai.stt import OpenAISTTService
from pipecat.services.openai.tts import OpenAITTSService
from pipecat.transports.websocket.fastapi import FastAPIWebsocketParams, FastAPIWebsocketTransport
from pipecat.workers.runner import WorkerRunner

WIRE_RATE, SPEECH_RATE = 24_000, 16_000

app = FastAPI(telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False})


class RealtimeEvents(FrameSerializer):
    def __init__(self) -> None:
        super().__init__()
        self._resampler = SOXRStreamAudioResampler(quality="HQ")  # lags less than the default

    async def serialize(self, frame: Frame) -> str | None:
        if isinstance(frame, OutputAudioRawFrame):
            return json.dumps(
                {"type": "response.output_audio.delta", "delta": base64.b64encode(frame.audio).decode()}
            )
        if isinstance(frame, InterruptionFrame):
            return json.dumps({"type": "input_audio_buffer.speech_started"})
        return None

    async def deserialize(self, data: str | bytes) -> Frame | None:
        event = json.loads(data)
        if event["type"] != "input_audio_buffer.append":
            return None
        pcm = await self._resampler.resample(base64.b64decode(event["audio"]), WIRE_RATE, SPEECH_RATE)
        return InputAudioRawFrame(audio=pcm, sample_rate=SPEECH_RATE, num_channels=1) if pcm else None


@app.websocket("/v1/realtime")
async def call(connection: WebSocket) -> None:
    await connection.accept()
    endpoint = {"api_key": "none", "base_url": sys.argv[1]}
    params = FastAPIWebsocketParams(
        audio_in_enabled=True, audio_out_enabled=True, serializer=RealtimeEvents()
    )
    transport = FastAPIWebsocketTransport(connection, params)
    user, assistant = LLMContextAggregatorPair(
        LLMContext(), user_params=LLMUserAggregatorParams(vad_analyzer=SileroVADAnalyzer())
    )
    stt = OpenAISTTService(ttfs_p99_latency=0.35, **endpoint)
    llm, tts = OpenAILLMService(**endpoint), OpenAITTSService(**endpoint)
    worker = PipelineWorker(
        Pipeline([transport.input(), stt, user, llm, tts, transport.output(), assistant]),
        params=PipelineParams(audio_in_sample_rate=SPEECH_RATE, audio_out_sample_rate=WIRE_RATE),
    )
    runner = WorkerRunner(handle_sigint=False)
    await runner.add_workers(worker)

    @worker.event_handler("on_pipeline_started")
    async def greet(*_: object) -> None:
        await connection.send_json({"type": "session.created"})

    @transport.event_handler("on_client_disconnected")
    async def hang_up(*_: object) -> None:
        await runner.cancel()

    await runner.run()


if __name__ == "__main__":
    # Unless the protocol is named, asyncio leaves Nagle's algorithm on, which would slow Pipecat down.
    listener = socket.socket(proto=socket.IPPROTO_TCP)
    listener.bind(("127.0.0.1", 0))
    listener.listen()
    print(f"Ready at http://127.0.0.1:{listener.getsockname()[1]}", file=sys.stderr)
    uvicorn.Server(uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=2)).run([listener])
