"""The `duplex` command, as a process."""

import asyncio
import os
import re
import sys
from asyncio.subprocess import PIPE


async def start(*arguments, python=("-m", "duplex"), stdin=None, **variables):
    environment = os.environ | {"HF_HUB_OFFLINE": "1"} | variables
    return await asyncio.create_subprocess_exec(
        sys.executable, *python, *arguments, stdin=stdin, stdout=PIPE, stderr=PIPE, env=environment
    )


async def finish(process):
    try:
        out, err = await asyncio.wait_for(process.communicate(), 120)
    finally:
        if process.returncode is None:
            process.kill()
    return process.returncode, out.decode(), err.decode()


async def run(*arguments, **options):
    return await finish(await start(*arguments, **options))


async def address_of(server):
    """Waits until `duplex serve` is ready."""
    while not (ready := re.search(r"Ready at ([^\s\"]+)", line := (await server.stderr.readline()).decode())):
        assert line, "the server did not start"
    return ready[1]
