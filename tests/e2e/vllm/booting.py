"""A real vLLM on the CPU. A boot is slow, so Duplex's engine and vLLM's own HTTP server share one."""

import contextlib
import os
from unittest import mock

from duplex.engines import HttpEngine, VllmEngine
from tests.support.hosting import hosting

_ON_THE_CPU = {
    "VLLM_CPU_KVCACHE_SPACE": "1",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    "VLLM_HOST_IP": "127.0.0.1",
    "VLLM_NO_USAGE_STATS": "1",
    "GLOO_SOCKET_IFNAME": "lo",
}
# The core then runs the model itself, which saves a process that would import all of vLLM again.
_NO_WORKER_PROCESS = {"VLLM_ENABLE_V1_MULTIPROCESSING": "0"}
_SERVER_FLAGS = "--api-key secret --enable-prompt-tokens-details --enable-scale-out".split()


@contextlib.asynccontextmanager
async def unstarted(model, **arguments):
    with mock.patch.dict(os.environ, _ON_THE_CPU):
        yield VllmEngine(model, **{"dtype": "float32", "enforce_eager": True} | arguments)


@contextlib.asynccontextmanager
async def booted(model, **arguments):
    """Yields the engine, and the AsyncLLM that it made."""
    with mock.patch.dict(os.environ, _ON_THE_CPU | _NO_WORKER_PROCESS):
        from vllm.v1.engine.async_llm import AsyncLLM

        made, make = [], AsyncLLM.from_engine_args

        def make_and_keep(*given):
            made.append(make(*given))
            return made[-1]

        with mock.patch.object(AsyncLLM, "from_engine_args", make_and_keep):
            async with unstarted(model, **arguments) as engine, engine:
                yield engine, made.pop()


@contextlib.asynccontextmanager
async def served(llm):
    """The app of `vllm serve`, with its own flags. Yields an engine that calls it, and its address."""
    from vllm.entrypoints.launchers.api_server.app_state import init_app_state
    from vllm.entrypoints.launchers.app import build_app
    from vllm.entrypoints.launchers.cli_args import make_arg_parser
    from vllm.utils.argparse_utils import FlexibleArgumentParser

    flags = make_arg_parser(FlexibleArgumentParser()).parse_args(
        ["--model", llm.model_config.model, *_SERVER_FLAGS]
    )
    tasks, ranks = await llm.get_supported_tasks(), llm.vllm_config.parallel_config.data_parallel_size
    app = build_app(flags, tasks, llm.model_config)
    await init_app_state(llm, app.state, flags, tasks)
    async with (
        hosting(app) as address,
        HttpEngine(address, api_key="secret", timeout=300, data_parallel_size=ranks) as engine,
    ):
        yield engine, address


async def empty_caches(llm):
    await llm.reset_mm_cache()
    await llm.reset_encoder_cache()
    assert await llm.reset_prefix_cache()
