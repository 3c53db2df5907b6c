"""Asks a running `duplex serve` a question, through the unmodified `openai` package."""

import asyncio
import os
import sys

from openai import AsyncOpenAI


async def main(url: str) -> None:
    client = AsyncOpenAI(api_key=os.environ.get("DUPLEX_API_KEY", "unused"), base_url=url)
    async with client.realtime.connect(model="duplex") as call:
        await call.conversation.item.create(
            item={
                "type": "message",
                "role": "user",
                "content": [{"type": "input_text", "text": "What is the capital of Japan?"}],
            }
        )
        await call.response.create()
        async for event in call:
            if event.type == "response.output_audio_transcript.delta":
                print(event.delta, end="", flush=True)
            elif event.type == "response.done":
                print()
                break


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1] if len(sys.argv) > 1 else "http://127.0.0.1:8000/v1"))
