"""A generate function that says what it is told to."""

import asyncio
import re
from collections.abc import AsyncGenerator, Callable

from duplex.chat import Delta, Request, Usage

Answer = str | Callable[[Request], str]


class ScriptedModel:
    """A generate function that streams `answer`: a text, or a function of the request that gives or raises.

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
            answer = self.answer(request) if callable(self.answer) else self.answer
            pieces = [piece[0] for piece in re.finditer(self.pieces, answer, re.DOTALL)]
            for piece in pieces[: request.sampling.max_tokens]:
                yield Delta(piece)
                await asyncio.sleep(self.step)
            cut = len(pieces) > (request.sampling.max_tokens or len(pieces))
            yield Delta(usage=Usage(prompt_tokens=9, output_tokens=len(pieces), hit_max_tokens=cut))
        finally:
            self.open_streams -= 1

    @property
    def last_prompt(self) -> list[tuple[str, str]]:
        """The role and text of each message in the newest request."""
        return [(message.role, message.text) for message in self.requests[-1].messages]
