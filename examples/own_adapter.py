"""A whole adapter. It has no model: the session gives it ears, a voice and turn-taking."""

import asyncio
from collections.abc import AsyncIterator

from duplex import DuplexAdapter, DuplexSession, OutputChunk, SessionView, events


class Parrot(DuplexAdapter):
    async def respond(self, session: SessionView) -> AsyncIterator[OutputChunk]:
        if session.items:  # a reply may be requested before anyone has spoken
            yield OutputChunk(f"You said: {session.items[-1].text}")


async def main() -> None:
    async with DuplexSession(Parrot()) as session:
        session.push_text("Good morning.")
        async for event in session:
            if isinstance(event, events.ReplyEnded):
                print(event.item.text if event.item else event.error)
                break


if __name__ == "__main__":
    asyncio.run(main())
