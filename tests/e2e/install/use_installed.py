"""Run by check_install.sh, in an environment with nothing but the base install."""

import asyncio
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import aiohttp

import duplex
from duplex.client import RealtimeClient
from duplex.server.run import serving


async def chat(messages):
    return "It works."


async def call():
    models = duplex.Models(
        llm=duplex.as_engine(chat), stt=None, tts=None, adapter="joyvl", bridge="function:string:capwords"
    )
    async with serving(models, "127.0.0.1", 0) as url, RealtimeClient(url) as client:
        assert (await client.ask()).text == "It works."
        for file in ("", "static/main.js"):
            async with aiohttp.request("GET", f"{url}/{file}") as response:
                assert response.status == 200


assert duplex.__file__.startswith(sys.prefix) and find_spec("torch") is None
asyncio.run(asyncio.wait_for(call(), 120))
command = [Path(sys.executable).with_name("duplex"), "talk", "--text", "Hello"]
assert "[local]" in subprocess.run(command, capture_output=True, text=True).stderr
