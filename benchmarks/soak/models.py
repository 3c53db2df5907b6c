"""The stand-in models as a process, so that they can be killed."""

import asyncio
import contextlib
import math
import sys
import time
from typing import Self

from benchmarks.calls.bench import opener
from benchmarks.calls.stand_ins import StandIns
from benchmarks.clips import Clip, load_clips


def requests() -> list[Clip]:
    return [opener(), load_clips()["turn_00"]]


def interruption() -> Clip:
    return load_clips()["barge_02"]


class ModelProcess:
    def __init__(self) -> None:
        self.url = ""
        self.up_since = math.inf  # never, while it is down
        self._process: asyncio.subprocess.Process

    async def __aenter__(self) -> Self:
        await self.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.kill()

    async def start(self) -> None:
        """On the port that it had before."""
        port = self.url.rpartition(":")[2].removesuffix("/v1") or "0"
        command = (sys.executable, "-m", __name__, port)
        self._process = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
        assert self._process.stdout
        if not (url := (await self._process.stdout.readline()).decode().strip()):
            raise RuntimeError("the stand-in models did not start")
        self.url, self.up_since = url, time.monotonic()

    async def kill(self) -> None:
        self.up_since = math.inf
        with contextlib.suppress(ProcessLookupError):
            self._process.kill()
        await self._process.wait()


async def _serve(port: int) -> None:
    async with StandIns().serving(port) as models:
        models.known = {*requests(), interruption()}
        print(models.url, flush=True)
        await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(_serve(int(sys.argv[1])))
