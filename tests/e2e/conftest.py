"""A module's model on each engine, with a way to see whether the engine is at work.

The module names the model in a `model` fixture, and gives vLLM's arguments in ARGUMENTS.
"""

import asyncio
import re

import aiohttp
import pytest
import pytest_asyncio

from duplex.engines import HttpEngine, TorchEngine
from duplex.runtime.lanes import CPU_LANE
from tests.e2e.servers import running
from tests.e2e.vllm import booting

for_the_module = pytest_asyncio.fixture(scope="module", loop_scope="module")


@for_the_module
async def in_torch(model, request):
    from torch.nn.modules.module import register_module_forward_pre_hook

    async def busy():
        passes = []
        await CPU_LANE.run(lambda: None)  # lets a pass that has begun end
        with register_module_forward_pre_hook(lambda *_: passes.append(None)):
            await asyncio.sleep(0.5)
        return bool(passes)

    async with TorchEngine(model, max_model_len=request.module.ARGUMENTS["max_model_len"]) as engine:
        yield engine, busy


@for_the_module
async def booted_vllm(model, request):
    async with booting.booted(model, **request.module.ARGUMENTS) as engine_and_llm:
        yield engine_and_llm


@for_the_module
async def in_vllm(booted_vllm):
    async def busy():
        return llm.get_num_unfinished_requests() > 0

    engine, llm = booted_vllm
    await booting.empty_caches(llm)
    return engine, busy


@for_the_module
async def at_a_vllm_server(booted_vllm):
    async def busy():
        async with aiohttp.request("GET", f"{address}/metrics", raise_for_status=True) as response:
            metrics = await response.text()
        return float(re.search(r"^vllm:num_requests_running\S* (\S+)", metrics, re.M)[1]) > 0

    _, llm = booted_vllm
    await booting.empty_caches(llm)
    async with booting.served(llm) as (engine, address):
        yield engine, busy


@pytest.fixture(scope="session")
def ollama(tmp_path_factory):
    with running.ollama(tmp_path_factory.mktemp("ollama"), running.CONTEXT) as server:
        server.import_small_model()
        yield server


@pytest.fixture(scope="session")
def llama_cpp(ollama, tmp_path_factory):
    with running.llama_cpp(tmp_path_factory.mktemp("llama"), ollama.small_gguf, running.CONTEXT, 1) as server:
        yield server


@for_the_module
async def at_ollama(ollama):
    async with HttpEngine(ollama.url, timeout=300) as engine:
        yield engine, ollama.is_busy


@for_the_module
async def at_llama_cpp(llama_cpp):
    async with HttpEngine(llama_cpp.url, timeout=300) as engine:
        yield engine, llama_cpp.is_busy
