"""An adapter that says each turn again in another language."""

import contextlib
from collections.abc import AsyncIterator

from duplex import DuplexAdapter, Generate, Message, OutputChunk, Request, SessionView, literal


class Interpreter(DuplexAdapter):
    def __init__(self, generate: Generate, language: str = "French") -> None:
        self._generate = generate
        self._task = Message("system", f"Translate the user's words into {language}. Say nothing else.")

    async def respond(self, session: SessionView) -> AsyncIterator[OutputChunk]:
        turns = [item.text for item in session.items if item.role == "user" and item.text]
        if not turns:
            return
        request = Request([self._task, Message("user", literal(turns[-1]))])
        async with contextlib.aclosing(self._generate(request)) as deltas:
            async for delta in deltas:
                yield OutputChunk(delta.text, usage=delta.usage)
