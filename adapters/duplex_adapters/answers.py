"""For adapters whose model is always meant to answer."""

import contextlib
from collections.abc import AsyncGenerator
from dataclasses import replace

from duplex import OutputChunk, Sampling, SessionView
from duplex.errors import EmptyAnswerError


def for_reply(sampling: Sampling, session: SessionView) -> Sampling:
    return replace(sampling, max_tokens=session.max_output_tokens or sampling.max_tokens)


async def never_empty(chunks: AsyncGenerator[OutputChunk, None]) -> AsyncGenerator[OutputChunk, None]:
    """The answer from its first word. Raises EmptyAnswerError if it has none, and makes no call."""
    has_begun = is_cut_off = False
    async with contextlib.aclosing(chunks):
        async for chunk in chunks:
            text = chunk.text if has_begun else chunk.text.lstrip()
            has_begun |= bool(text or chunk.audio or chunk.call)
            is_cut_off |= bool(chunk.usage and chunk.usage.hit_max_tokens)
            yield replace(chunk, text=text)
    if not has_begun:
        raise EmptyAnswerError(
            "the model ran out of tokens before it answered"
            if is_cut_off
            else "the model answered with nothing"
        )
