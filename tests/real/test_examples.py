"""The programs in examples/."""

import asyncio
import sys
from pathlib import Path

import pytest

from benchmarks.clips import load_clips
from duplex import Audio, Models
from duplex.server.run import serving

EXAMPLES = Path(__file__).parents[2] / "examples"


async def output_of(example, *arguments, cwd=None):
    process = await asyncio.create_subprocess_exec(
        sys.executable, EXAMPLES / example, *arguments, stdout=asyncio.subprocess.PIPE, cwd=cwd
    )
    try:
        out, _ = await asyncio.wait_for(process.communicate(), 600)
    finally:
        if process.returncode is None:
            process.kill()
    assert process.returncode == 0
    return out.decode()


@pytest.mark.models
async def test_embed(tmp_path):
    assert "Tokyo" in await output_of("embed.py", load_clips()["quiz_04"].path, cwd=tmp_path)
    assert Audio.read(tmp_path / "reply.wav").seconds > 0.3


@pytest.mark.models
async def test_own_adapter():
    assert await output_of("own_adapter.py") == "You said: Good morning.\n"


async def test_openai_client(model_server):
    async with serving(Models(llm=model_server.url, stt=None, tts=model_server.url), "127.0.0.1", 0) as url:
        assert await output_of("openai_client.py", f"{url}/v1") == "Hello there.\n"
