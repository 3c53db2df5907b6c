"""Lets a stream run ahead of its reader."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator
from typing import TypeVar

T = TypeVar("T")


async def run_ahead(stream: AsyncGenerator[T, None]) -> AsyncGenerator[T, None]:
    """For a short stream whose reader goes at the pace of speech. Closing this closes it."""
    ready: asyncio.Queue[tuple[T] | None] = asyncio.Queue()

    async def fill() -> None:
        async with contextlib.aclosing(stream):
            async for value in stream:
                ready.put_nowait((value,))

    filling = asyncio.create_task(fill())
    filling.add_done_callback(lambda _: ready.put_nowait(None))
    try:
        while boxed := await ready.get():
            yield boxed[0]
        await filling
    finally:
        filling.cancel()
        await asyncio.gather(filling, return_exceptions=True)
