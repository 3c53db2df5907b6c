"""Memory and the framework's time per tick, after 12 minutes of a stream and after two hours.

The model answers at once, but is handed its prompt as a server would get it, with every frame encoded.
"""

import asyncio
import contextlib
import gc
import json
import sys
import time
from collections.abc import Callable
from statistics import median
from typing import Any

import numpy as np
import psutil

from duplex import ChatFunction, DuplexAdapter, DuplexSession, Frame
from duplex_adapters.cascade import CascadeAdapter
from duplex_adapters.joyvl import JoyVLDuplexAdapter

EARLY_S, LATE_S = 720, 7200
WINDOW_S = 500  # whole chunks, as a tick costs more at the end of one
MOST_GROWTH_MIB = 10
MOST_SLOWDOWN = 1.2


def _picture(second: int) -> Frame:
    """640 by 480, and never the same twice."""
    tiles = np.random.default_rng(second).integers(0, 255, (15, 20, 3), np.uint8)
    return Frame(tiles.repeat(32, 0).repeat(32, 1), second)


def _model(eventful: str, quiet: str) -> ChatFunction:
    count = 0

    async def chat(messages: list[dict[str, Any]]) -> str:
        nonlocal count
        count += 1
        json.dumps(messages)
        return eventful.format(count) if count % 20 == 0 else quiet

    return chat


async def _measure(name: str, make_adapter: Callable[[], DuplexAdapter]) -> bool:
    """The two ages are timed in turns, on two sessions, so that the machine's noise hits both alike."""

    async def tick(session: DuplexSession, second: int) -> float:
        frame, began = _picture(second), time.perf_counter()
        session.push_frame(frame)
        await session.watched()
        session.poll()
        return (time.perf_counter() - began) * 1000

    async def open_session() -> DuplexSession:
        session = await stack.enter_async_context(DuplexSession(make_adapter(), stt=None, tts=None))
        session.set_watch("Tell me when someone comes in")
        return session

    async with contextlib.AsyncExitStack() as stack:
        old, mib = await open_session(), {}
        for second in range(LATE_S + 21):
            await tick(old, second)
            if second in (EARLY_S, LATE_S + 20):  # the same point in a chunk
                gc.collect()
                mib[second] = psutil.Process().memory_info().rss / 2**20
        young = await open_session()
        for second in range(EARLY_S + 1):
            await tick(young, second)
        pairs = [
            (await tick(young, EARLY_S + step), await tick(old, LATE_S + 20 + step))
            for step in range(1, WINDOW_S + 1)
        ]
    (early_mib, late_mib), (early_ms, late_ms) = mib.values(), map(median, zip(*pairs, strict=True))
    print(f"| {name} | {early_mib:.0f} | {late_mib:.0f} | {early_ms:.1f} | {late_ms:.1f} |")
    return bool(late_mib - early_mib <= MOST_GROWTH_MIB and late_ms <= MOST_SLOWDOWN * early_ms)


async def main() -> bool:
    print(
        "| Adapter | MiB at 12 min | MiB at 2 h | ms a tick at 12 min | ms a tick at 2 h |\n"
        + "|---" * 5
        + "|"
    )
    joyvl = await _measure(
        "joyvl", lambda: JoyVLDuplexAdapter(_model("</response> Visitor {}.", "</silence>"))
    )
    return await _measure("cascade", lambda: CascadeAdapter(_model("Yes", "No"))) and joyvl


if __name__ == "__main__":
    sys.exit(not asyncio.run(main()))
