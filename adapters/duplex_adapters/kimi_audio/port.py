"""Makes a chat engine of vLLM's port of Kimi-Audio, which takes token ids."""

import asyncio
import contextlib
import weakref
from collections.abc import AsyncGenerator
from dataclasses import replace

from duplex import Delta, Engine, Request
from duplex_adapters.kimi_audio.messages import to_kimi
from duplex_adapters.kimi_audio.prompt import STOP_TOKENS, build_prompt, flatten

_MOST_TEXTS = 1024

# The port gives the first clip's features to every prompt that it reads in one step, whoever's they are.
_prefills: weakref.WeakKeyDictionary[Engine, tuple[asyncio.Lock, asyncio.Lock]] = weakref.WeakKeyDictionary()


class Port(Engine):
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.profile = replace(engine.profile, clips=0 if engine.profile.clips == 0 else 1)
        self._tokens: dict[str, list[int]] = {}

    async def __call__(self, request: Request) -> AsyncGenerator[Delta, None]:
        messages = to_kimi(request.messages)
        tokens = {m.content: await self._tokenize(m.content) for m in messages if isinstance(m.content, str)}
        prompt = flatten(build_prompt(messages, tokens.__getitem__, lambda _: ()))
        sampling = replace(request.sampling, stop_tokens=(*STOP_TOKENS, *request.sampling.stop_tokens))
        stream = self._engine(replace(request, messages=(), sampling=sampling, tokens=prompt))
        prefill, background = _prefills.setdefault(self._engine, (asyncio.Lock(), asyncio.Lock()))
        # Background requests queue among themselves first, so at most one is ever ahead of a reply.
        locks = [background] * (request.priority > 0) + [prefill] if prompt.clips else []
        async with contextlib.aclosing(stream) as deltas:
            async with contextlib.AsyncExitStack() as turn:
                for lock in locks:
                    await turn.enter_async_context(lock)
                first = await anext(deltas, None)
            if first:
                yield first
                async for delta in deltas:
                    yield delta

    async def _tokenize(self, text: str) -> list[int]:
        if (tokens := self._tokens.get(text)) is None:
            if len(self._tokens) >= _MOST_TEXTS:
                self._tokens.clear()
            tokens = self._tokens[text] = await self._engine.tokenize(text)
        return tokens
