"""A server in a process of its own, on loopback."""

import asyncio
import contextlib
import re
import sys
from collections.abc import AsyncIterator
from dataclasses import dataclass

import psutil

DUPLEX_SERVE = (sys.executable, "-m", "duplex", "serve", "--port", "0")

_LAST_WORDS_S = 10


@dataclass(frozen=True)
class Server:
    address: str
    pid: int
    audiosocket_port: int

    def usage(self) -> tuple[float, float]:
        """CPU seconds and MiB, of its process and that one's children."""
        family = [server := psutil.Process(self.pid), *server.children(recursive=True)]
        seconds = sum(sum(process.cpu_times()[:2]) for process in family)
        return seconds, sum(process.memory_info().rss for process in family) / 2**20


@contextlib.asynccontextmanager
async def started(*command: str) -> AsyncIterator[Server]:
    """`command` must write "Ready at ADDRESS" to stderr. What it writes after that is passed on,
    but for the comings and goings of calls.
    """
    process = await asyncio.create_subprocess_exec(*command, stderr=asyncio.subprocess.PIPE, limit=1 << 24)
    assert process.stderr
    try:
        log = b""
        while b"Ready at" not in (line := await process.stderr.readline()):
            if not line:
                raise SystemExit(f"the server did not start: {log.decode()}")
            log += line
        relay = asyncio.create_task(_pass_on(process.stderr))
        try:
            port = re.search(rb"AudioSocket on .* port (\d+)", log)
            yield Server(line.split()[-1].decode(), process.pid, int(port[1]) if port else 0)
        finally:
            relay.cancel()
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.terminate()
        try:
            await asyncio.wait_for(process.wait(), _LAST_WORDS_S)
        except TimeoutError:
            process.kill()
            await process.wait()


@contextlib.asynccontextmanager
async def embedded_server() -> AsyncIterator[str]:
    """`duplex serve` with its default models."""
    async with started(*DUPLEX_SERVE) as server:
        yield server.address


async def _pass_on(log: asyncio.StreamReader) -> None:
    async for line in log:
        if not re.match(rb"sess_\w+: (Call|Dropped|Resumed|Ended) ", line):
            sys.stderr.write(line.decode(errors="replace"))
