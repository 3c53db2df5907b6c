"""`duplex serve` with its default models, in a process of its own."""

import asyncio
import contextlib
import sys
from collections.abc import AsyncIterator


@contextlib.asynccontextmanager
async def embedded_server() -> AsyncIterator[str]:
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-m", "duplex", "serve", "--port", "0", stderr=asyncio.subprocess.PIPE, limit=1 << 24
    )
    assert process.stderr
    try:
        line = b""
        async for line in process.stderr:
            if b"Ready at" in line:
                yield line.split()[-1].decode()
                return
        raise SystemExit(f"the server did not start: {line.decode()}")
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.terminate()
        await process.wait()
