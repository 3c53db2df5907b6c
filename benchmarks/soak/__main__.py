"""Calls with random interruptions, drops and restarts of the model server. No turn may be lost unreported.

A short spell of the same comes first, so that the levels before are those of a server that is warm.
"""

import argparse
import asyncio
import itertools
import random
import sys
import time
from collections import Counter
from dataclasses import dataclass
from statistics import median

import psutil

from benchmarks.callers import by_live_webrtc
from benchmarks.server import DUPLEX_SERVE, Server, started
from benchmarks.soak.models import ModelProcess
from benchmarks.soak.phone_visitor import Dial, PhoneVisitor
from benchmarks.soak.visitor import Visitor
from benchmarks.telephones import LivePhone, TwilioPhone, by_audiosocket, by_socket

_WAYS = ("WebSocket", "WebRTC", "Twilio", "AudioSocket", "Live", "Live by WebRTC", *["WebSocket"] * 4)
_BETWEEN_RESTARTS_S = (20, 70)
_WARM_UP_SHARE = 0.05
_POOL_EMPTIES_S = 35  # idle connections to the models are closed after 15 to 30 s
_MOST_GROWTH = 0.05


@dataclass(frozen=True)
class Levels:
    mebibytes: float
    threads: float
    sockets: float

    @classmethod
    def of(cls, server: Server) -> "Levels":
        process = psutil.Process(server.pid)
        return cls(process.memory_info().rss / 2**20, process.num_threads(), len(process.net_connections()))

    @classmethod
    def usual(cls, samples: list["Levels"]) -> "Levels":
        return cls(*(median(getattr(each, name) for each in samples) for name in cls.__dataclass_fields__))


async def _restart_at_times(models: ModelProcess, chance: random.Random, until: float) -> int:
    restarts = 0
    while (due := time.monotonic() + chance.uniform(*_BETWEEN_RESTARTS_S)) < until:
        await asyncio.sleep(due - time.monotonic())
        await models.kill()
        await asyncio.sleep(chance.uniform(0, 3))
        await models.start()
        restarts += 1
    return restarts


def _visitor(
    way: str, server: Server, models: ModelProcess, chance: random.Random, tally: Counter[str]
) -> Visitor | PhoneVisitor:
    dials: dict[str, Dial] = {
        "Twilio": lambda: by_socket(TwilioPhone(), server.address),
        "AudioSocket": lambda: by_audiosocket(server.audiosocket_port),
        "Live": lambda: by_socket(LivePhone(), server.address),
        "Live by WebRTC": lambda: by_live_webrtc(server.address),
    }
    if way in dials:
        return PhoneVisitor(dials[way], models, chance, tally)
    return Visitor(server.address, models, way == "WebRTC", chance, tally)


async def _spell(
    server: Server, models: ModelProcess, calls: int, seconds: float, chance: random.Random
) -> tuple[dict[str, Counter[str]], list[Levels]]:
    tallies: dict[str, Counter[str]] = {way: Counter() for way in _WAYS}
    until, samples = time.monotonic() + seconds, []
    async with asyncio.TaskGroup() as group:
        restarting = group.create_task(_restart_at_times(models, random.Random(chance.random()), until))
        for way in itertools.islice(itertools.cycle(_WAYS), calls):
            visitor = _visitor(way, server, models, random.Random(chance.random()), tallies[way])
            group.create_task(visitor.keep_calling(until))
        while time.monotonic() < until:
            await asyncio.sleep(1)
            samples.append(Levels.of(server))
    print(f"{seconds / 60:g} minutes, with {restarting.result()} restarts of the model server", flush=True)
    await asyncio.sleep(_POOL_EMPTIES_S)
    return tallies, samples


async def soak(calls: int, minutes: float, seed: int) -> bool:
    chance = random.Random(seed)
    async with ModelProcess() as models:
        parts = [word for part in ("--llm", "--stt", "--tts") for word in (part, models.url)]
        async with started(*DUPLEX_SERVE, *parts, "--audiosocket-port", "0") as server:
            warm_up, _ = await _spell(server, models, calls, 60 * minutes * _WARM_UP_SHARE, chance)
            before = Levels.of(server)
            tallies, samples = await _spell(server, models, calls, 60 * minutes, chance)
            after = Levels.of(server)
    fifth = max(1, len(samples) // 5)
    early, late = Levels.usual(samples[2 * fifth : 3 * fifth]), Levels.usual(samples[-fifth:])
    tally = sum((*tallies.values(), *warm_up.values()), Counter[str]())
    print(f"{'':28}", *(f"{way:>14}" for way in tallies))
    for name in sorted({*tally, "turns lost", "turns failed for no cause"}):
        print(f"{name:28}", *(f"{each[name]:14}" for each in tallies.values()))
    print(f"\n{'':28}{'MiB':>6}{'threads':>9}{'sockets':>9}")
    rows = {"idle before": before, "middle fifth": early, "last fifth": late, "idle after": after}
    for name, each in rows.items():
        print(f"{name:28}{each.mebibytes:6.0f}{each.threads:9.0f}{each.sockets:9.0f}")
    targets = {
        "no turn lost": tally["turns answered"] > 0 and not tally["turns lost"],
        "errors only in outages": not tally["turns failed for no cause"],
        "memory level under load": late.mebibytes <= early.mebibytes * (1 + _MOST_GROWTH),
        "memory level when idle": after.mebibytes <= before.mebibytes * (1 + _MOST_GROWTH),
        "threads level": after.threads <= before.threads,
        "sockets level": after.sockets <= before.sockets,
    }
    print("", *(f"{name}: {'met' if is_met else 'MISSED'}" for name, is_met in targets.items()), sep="\n")
    return all(targets.values())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--calls", type=int, choices=range(1, 81), default=20, metavar="1..80")
    parser.add_argument("--minutes", type=int, choices=range(1, 121), default=30, metavar="1..120")
    parser.add_argument("--seed", type=int, default=0)
    sys.exit(0 if asyncio.run(soak(**vars(parser.parse_args()))) else 1)
