"""A host with its own ears, turn-taking and loudspeaker. It tells the session how much it really played."""

import asyncio
import math
from collections import Counter
from typing import Any

from duplex import DuplexSession, SessionConfig, events
from duplex_adapters.cascade import CascadeAdapter


async def chat(messages: list[dict[str, Any]]) -> str:
    if len(messages) > 2:
        return f"I had got as far as: {messages[-2]['content']}"
    return "One, two, three, four, five, six, seven, eight, nine, ten."


async def main() -> None:
    # No detector runs, and the sound comes as fast as it is made, for the host to buffer.
    config = SessionConfig(turn_detection=None, lead=math.inf)
    async with DuplexSession(CascadeAdapter(chat), stt=None, config=config) as session:
        session.push_text("Count to ten.")  # or push_audio, commit_audio and request_reply
        buffered: Counter[str] = Counter()
        async for event in session:
            if isinstance(event, events.ReplyAudio):
                buffered[event.item_id] += len(event.audio.samples)  # a real host queues it for its speaker
                if buffered[event.item_id] > 2 * event.audio.rate:
                    break

        # The host hears the user begin, 1.2 s into the reply.
        session.hold_remarks(True)
        session.interrupt()
        session.truncate(next(iter(buffered)), 1.2)

        # It hears them finish.
        session.hold_remarks(False)
        session.push_text("Wait, where were you?")
        async for event in session:
            if isinstance(event, events.ReplyEnded) and event.status != "interrupted":
                break
        for item in session.items:
            print(f"{item.role}: {item.text}")


if __name__ == "__main__":
    asyncio.run(main())
