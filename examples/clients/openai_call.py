"""A spoken call with an interruption and a tool, through the `openai` package."""

import asyncio
import base64
import json
import sys

from caller import Caller, arguments
from openai import AsyncOpenAI
from openai.resources.realtime.realtime import AsyncRealtimeConnection
from openai.types.realtime import RealtimeFunctionToolParam

WEATHER: RealtimeFunctionToolParam = {
    "type": "function",
    "name": "get_weather",
    "description": "Get the weather in a city.",
    "parameters": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
}


def get_weather(city: str) -> str:
    print(f"tool: get_weather({city})")
    return "sunny"


async def send_sound(call: AsyncRealtimeConnection, caller: Caller) -> None:
    async for pcm in caller.microphone():
        await call.input_audio_buffer.append(audio=base64.b64encode(pcm).decode())


async def handle_events(call: AsyncRealtimeConnection, caller: Caller) -> None:
    """Duplex paces its sound and cuts its own history, so an interruption needs no code here."""
    async for event in call:
        if event.type == "response.output_audio.delta":
            await caller.play(base64.b64decode(event.delta))
        elif event.type == "response.output_audio_transcript.done":
            print(f"agent: {event.transcript}")
        elif event.type == "response.done":
            requests = [item for item in event.response.output or [] if item.type == "function_call"]
            for request in requests:
                output = get_weather(**json.loads(request.arguments))
                await call.conversation.item.create(
                    item={"type": "function_call_output", "call_id": request.call_id or "", "output": output}
                )
            if requests:
                await call.response.create()
        elif event.type == "error":
            print(f"ERROR: {event.error.message}", file=sys.stderr)


async def main(url: str, key: str) -> None:
    caller = Caller()
    async with AsyncOpenAI(base_url=url, api_key=key).realtime.connect(model="gpt-realtime") as call:
        await call.session.update(
            session={"type": "realtime", "instructions": "You are a voice assistant.", "tools": [WEATHER]}
        )
        await call.response.create(response={"instructions": "Greet the user."})
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(job(call, caller)) for job in (send_sound, handle_events)]
            await caller.converse()
            for task in tasks:
                task.cancel()


if __name__ == "__main__":
    asyncio.run(main(*arguments()))
