"""A generate function that says what it is told to."""

import asyncio
import re
from collections.abc import AsyncGenerator, Callable

from duplex.chat import Delta, Request, ToolCall, Usage
from duplex.errors import ModelError

Step = str | ToolCall | tuple[str | ToolCall, ...]
Answer = Step | list[Step] | Callable[[Request], Step]


class ScriptedModel:
    """A generate function that streams `answer`: a text, or a function of the request that gives or raises.

    In place of a text there may be a `tool_call`, or a tuple of both. A list has one answer for each request.
    Each match of `pieces` is a token. The first takes `first_delay` seconds, and each later one `step`.
    `requests` holds all that it was asked, and `open_streams` counts the answers under way.
    An answer stops at the request's `max_tokens`, or when its stream is closed or cancelled.
    """

    def __init__(
        self,
        answer: Answer = "Here is the answer.",
        pieces: str = r"\s*\S+",
        first_delay: float = 0.15,
        step: float = 0.02,
    ) -> None:
        self.answer = answer
        self.pieces = pieces
        self.first_delay = first_delay
        self.step = step
        self.requests: list[Request] = []
        self.open_streams = 0

    async def __call__(self, request: Request) -> AsyncGenerator[Delta, None]:
        self.requests.append(request)
        self.open_streams += 1
        try:
            await asyncio.sleep(self.first_delay)
            parts = step if isinstance(step := self._next(request), tuple) else (step,)
            answer = " ".join(part for part in parts if isinstance(part, str))
            pieces = [piece[0] for piece in re.finditer(self.pieces, answer, re.DOTALL)]
            for piece in pieces[: request.sampling.max_tokens]:
                yield Delta(piece)
                await asyncio.sleep(self.step)
            for call in (part for part in parts if isinstance(part, ToolCall)):
                yield Delta(call=ToolCall(call.name, call.arguments))
            cut = len(pieces) > (request.sampling.max_tokens or len(pieces))
            yield Delta(usage=Usage(prompt_tokens=9, output_tokens=len(pieces), hit_max_tokens=cut))
        finally:
            self.open_streams -= 1

    def _next(self, request: Request) -> Step:
        if not isinstance(self.answer, list):
            return self.answer(request) if callable(self.answer) else self.answer
        if not self.answer:
            raise ModelError(f"the script has no answer left for: {request.messages[-1].text}")
        step, *self.answer = self.answer
        return step

    @property
    def last_prompt(self) -> list[tuple[str, str]]:
        """The role and text of each message in the newest request."""
        return [(message.role, message.text) for message in self.requests[-1].messages]
