"""A stronger model at an OpenAI-compatible URL."""

import asyncio
import contextlib
from dataclasses import replace

from duplex import (
    Delegation,
    DelegationBridge,
    Message,
    Request,
    Sampling,
    SetupError,
    literal,
)
from duplex.engines import HttpEngine
from duplex.fitting import Budget, Fitter
from duplex.tools import DELEGATE
from duplex_bridges.limits import FRAME_PIXELS, NO_TIMEOUT_S, START_TIMEOUT_S

_INSTRUCTIONS = (
    "A voice assistant passes you a question that it cannot answer. Any images are the last seconds of "
    "what it sees, oldest first. Your answer is read aloud a while later, so say what it is about, "
    "and keep it to a few plain sentences."
)


class ChatBridge(DelegationBridge):
    """It gets the question and up to `max_frames` recent frames, or as many as it turns out to take."""

    delegate = replace(DELEGATE, read_only=True)

    def __init__(
        self,
        url: str,
        *,
        model: str | None = None,
        api_key: str | None = None,
        instructions: str = _INSTRUCTIONS,
        max_frames: int = 4,
        max_tokens: int = 1024,
    ) -> None:
        if not (type(max_frames) is int and type(max_tokens) is int and max_frames >= 0 and max_tokens > 0):
            raise SetupError("the chat bridge's max_frames and max_tokens must be whole numbers")
        self._engine = HttpEngine(url, model=model, api_key=api_key, timeout=NO_TIMEOUT_S, thinking=None)
        self._instructions = str(instructions)
        self._fitter = Fitter(Budget(0, max_frames), fewest_media=0)  # a question cannot be cut
        self._sampling = Sampling(max_tokens=max_tokens)

    async def start(self) -> None:
        try:
            await asyncio.wait_for(self._engine.start(), START_TIMEOUT_S)
        except TimeoutError as error:
            raise SetupError(f"the chat bridge's server sent nothing for {START_TIMEOUT_S:g} s") from error

    async def aclose(self) -> None:
        await self._engine.aclose()

    async def __call__(self, delegation: Delegation) -> str:
        async def write(budget: Budget) -> tuple[Request, Budget]:
            newest = delegation.frames[max(0, len(delegation.frames) - budget.media) :]
            frames = [await frame.compact(FRAME_PIXELS) for frame in newest]
            question = Message("user", [*frames, literal(delegation.question)])
            request = Request([Message("system", self._instructions), question], self._sampling)
            return request, Budget(0, len(frames))

        async with contextlib.aclosing(self._fitter.answer(write, self._engine)) as deltas:
            return "".join([delta.text async for delta in deltas])
