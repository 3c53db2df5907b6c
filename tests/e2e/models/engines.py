"""The three engines on one small real model, each with a way to see whether it is at work."""

import asyncio
import contextlib
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
from unittest import mock

import aiohttp
import psutil

from duplex.engines import HttpEngine, TorchEngine, VllmEngine
from duplex.runtime.lanes import CPU_LANE

MODEL = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"
CONTEXT = 2048
_SMOL_ARGUMENTS = {
    "max_model_len": CONTEXT,
    "limit_mm_per_prompt": {"image": 2, "video": 0},
    "mm_processor_kwargs": {"do_image_splitting": False},
}

_CPU_VLLM = {
    "VLLM_CPU_KVCACHE_SPACE": "1",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
}


@contextlib.asynccontextmanager
async def in_torch():
    async with TorchEngine(MODEL, max_model_len=CONTEXT) as engine:
        passes = []
        engine._model._network.register_forward_pre_hook(lambda *_: passes.append(None))

        async def busy():
            before = await CPU_LANE.run(lambda: len(passes))
            await asyncio.sleep(0.5)
            return len(passes) > before

        yield engine, busy


@contextlib.asynccontextmanager
async def unstarted_vllm(model, arguments):
    with mock.patch.dict(os.environ, _CPU_VLLM):
        yield VllmEngine(model, dtype="float32", enforce_eager=True, **arguments)


@contextlib.asynccontextmanager
async def in_vllm(model=MODEL, arguments=_SMOL_ARGUMENTS):
    async def busy():
        return engine._llm.output_processor.has_unfinished_requests()

    async with unstarted_vllm(model, arguments) as engine, engine:
        yield engine, busy


@contextlib.asynccontextmanager
async def at_a_vllm_server(model=MODEL, arguments=_SMOL_ARGUMENTS, flags=()):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    address, ranks = f"http://127.0.0.1:{port}", arguments.get("data_parallel_size", 1)
    command = [
        *(sys.executable, "-m", "vllm.entrypoints.openai.api_server", "--model", model),
        *f"--host 127.0.0.1 --port {port} --api-key secret --dtype float32 --enforce-eager".split(),
        "--enable-prompt-tokens-details",
        *flags,
        *(f"--{name.replace('_', '-')}={json.dumps(value)}" for name, value in arguments.items()),
    ]

    async def get(path):
        async with aiohttp.request("GET", address + path, raise_for_status=True) as response:
            return await response.text()

    async def busy():
        return float(re.search(r"^vllm:num_requests_running\S* (\S+)", await get("/metrics"), re.M)[1]) > 0

    with tempfile.TemporaryFile("w+") as log:
        server = psutil.Popen(command, env=os.environ | _CPU_VLLM, stdout=log, stderr=subprocess.STDOUT)
        try:
            async with asyncio.timeout(900):
                while not isinstance((await asyncio.gather(get("/health"), return_exceptions=True))[0], str):
                    assert server.poll() is None, (log.seek(0), log.read()[-4000:])[1]
                    await asyncio.sleep(1)
            async with HttpEngine(address, api_key="secret", timeout=300, data_parallel_size=ranks) as engine:
                yield engine, busy
        finally:
            _stop(server)


def _stop(server):
    with contextlib.suppress(psutil.NoSuchProcess):
        family = [server, *server.children(recursive=True)]
        server.terminate()
        for straggler in psutil.wait_procs(family, timeout=30)[1]:
            straggler.kill()
