"""Reads an adapter's output."""

import contextlib
import json
from collections.abc import AsyncGenerator, AsyncIterator

from duplex.adapter import OutputChunk
from duplex.chat import ToolCall
from duplex.errors import DuplexError, ModelError
from duplex.runtime.streams import within
from duplex.session.tasks import stray_cancellation_as_error
from duplex.tools import DELEGATE


@contextlib.asynccontextmanager
async def reading(
    chunks: AsyncIterator[OutputChunk], seconds: float
) -> AsyncIterator[AsyncIterator[OutputChunk]]:
    """Checks each chunk, and closes the stream on leaving, which aborts its model's request."""
    async with contextlib.AsyncExitStack() as stack:
        stack.enter_context(stray_cancellation_as_error())
        if isinstance(chunks, AsyncGenerator):
            stack.push_async_callback(chunks.aclose)
        stalled = ModelError(f"the chat model sent nothing for {seconds:g} s")
        limited = within(seconds, _checked(chunks), has_substance, stalled)
        yield await stack.enter_async_context(contextlib.aclosing(limited))


def has_substance(chunk: OutputChunk) -> bool:
    return bool(chunk.text.strip() or chunk.audio or chunk.call or chunk.delegation or chunk.watch)


def call_in(chunk: OutputChunk) -> ToolCall | None:
    """A plain question, such as the one after JoyVL's marker, is a call like any other."""
    if chunk.delegation:
        return ToolCall(DELEGATE.name, json.dumps({"question": chunk.delegation}, ensure_ascii=False))
    return chunk.call


async def _checked(chunks: AsyncIterator[OutputChunk]) -> AsyncGenerator[OutputChunk, None]:
    async for chunk in chunks:
        if not isinstance(chunk, OutputChunk):
            raise DuplexError(f"an adapter yields OutputChunk, not {type(chunk).__name__}")
        yield chunk
