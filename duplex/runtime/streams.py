"""Streams that run ahead of their reader, or have a time limit."""

import asyncio
import contextlib
import math
from collections.abc import AsyncGenerator, Callable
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


async def within(
    seconds: float, stream: AsyncGenerator[T, None], is_progress: Callable[[T], object], stalled: Exception
) -> AsyncGenerator[T, None]:
    """Raises `stalled` once `stream` has gone that long with no progress, less its reader's time."""
    clock, left = asyncio.get_running_loop().time, seconds
    async with contextlib.aclosing(stream):
        while left > 0:
            began = clock()
            try:
                async with asyncio.timeout(left if left < math.inf else None) as limit:
                    value = await anext(stream)
            except StopAsyncIteration:
                return
            except TimeoutError:
                if not limit.expired():
                    raise
                break
            left = seconds if is_progress(value) else left - (clock() - began)
            yield value
        raise stalled from TimeoutError()
