"""What one call costs a gateway, for each way of calling, and so how many calls fit on it."""

import asyncio
import contextlib
import functools
import time
from collections.abc import Callable
from dataclasses import dataclass

from PIL import Image

from benchmarks.callers import Caller, Camera, by_webrtc, by_websocket
from benchmarks.calls.bench import opener
from benchmarks.calls.stand_ins import StandIns
from benchmarks.server import DUPLEX_SERVE, Server, started
from benchmarks.telephones import LivePhone, TwilioPhone, by_audiosocket, by_socket

_TURNS, _TURN_S = 3, 13
_LEAST_HEARD_S = 5
_BUSY_SHARE = 0.6  # the rest of the core is for turns that come together

Dial = Callable[[Server], contextlib.AbstractAsyncContextManager[Caller]]


@dataclass(frozen=True)
class Case:
    name: str
    dial: Dial
    calls: int
    at_urls: tuple[str, ...] = ("--llm", "--stt", "--tts")


def _with_camera(server: Server) -> contextlib.AbstractAsyncContextManager[Caller]:
    return by_webrtc(server.address, Camera(_scene()))


@functools.cache
def _scene() -> Image.Image:
    return Image.effect_mandelbrot((640, 480), (-2, -1.2, 1, 1.2), 50).convert("RGB")


CASES = (
    Case("WebSocket", lambda server: by_websocket(server.address), 20),
    Case("Twilio", lambda server: by_socket(TwilioPhone(), server.address), 20),
    Case("AudioSocket", lambda server: by_audiosocket(server.audiosocket_port), 20),
    Case("Live by WebSocket", lambda server: by_socket(LivePhone(), server.address), 20),
    Case("WebRTC", lambda server: by_webrtc(server.address), 10),
    Case("WebRTC with a camera", _with_camera, 5),
    Case("WebSocket, with speech in process", lambda server: by_websocket(server.address), 3, ("--llm",)),
)


async def _converse(caller: Caller, delay: float, turns: int) -> None:
    """It asks for a story of about 8 s, again and again."""
    await asyncio.sleep(delay)
    for _ in range(turns):
        due = time.monotonic() + _TURN_S
        asked = await caller.say(opener())
        await asyncio.sleep(due - time.monotonic())
        if not (sounds := caller.sounds(since=asked)) or sounds[-1] - sounds[0] < _LEAST_HEARD_S:
            raise RuntimeError("a story was not told aloud, to its end")
        caller.arrivals.clear()


async def _cost(server: Server, case: Case) -> tuple[float, float, float]:
    """CPU ms for each second of a call, MiB for each call, and MiB with none."""
    async with case.dial(server) as caller:
        await _converse(caller, 0, 1)
    _, idle_mib = server.usage()
    async with contextlib.AsyncExitStack() as stack:
        callers = [await stack.enter_async_context(case.dial(server)) for _ in range(case.calls)]
        began, (cpu_before, _) = time.monotonic(), server.usage()
        await asyncio.gather(
            *(_converse(caller, _TURN_S / 3 * n / case.calls, _TURNS) for n, caller in enumerate(callers))
        )
        seconds, (cpu, mib) = time.monotonic() - began, server.usage()
    return 1000 * (cpu - cpu_before) / seconds / case.calls, (mib - idle_mib) / case.calls, idle_mib


async def main() -> None:
    print(f"{'':36}{'calls':>6}{'CPU ms':>8}{'MiB':>6}{'idle MiB':>10}{'calls a core':>14}")
    async with StandIns().serving() as models:
        models.known = {opener()}
        for case in CASES:
            flags = [word for part in case.at_urls for word in (part, models.url)]
            async with started(*DUPLEX_SERVE, *flags, "--audiosocket-port", "0") as server:
                cpu_ms, mib, idle_mib = await _cost(server, case)
            fit = int(1000 * _BUSY_SHARE / cpu_ms)
            print(f"{case.name:36}{case.calls:6}{cpu_ms:8.0f}{mib:6.1f}{idle_mib:10.0f}{fit:14}", flush=True)


if __name__ == "__main__":
    asyncio.run(main())
