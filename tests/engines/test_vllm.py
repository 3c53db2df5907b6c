"""How the vLLM engine replaces a dead core. tests/e2e/vllm kills a real one."""

import asyncio
import sys
import threading
from importlib.machinery import ModuleSpec
from unittest import mock

import pytest

from duplex import Message, ModelError, Request
from duplex.engines import VllmEngine
from tests.support.hosting import eventually
from tests.support.virtual_time import in_virtual_time


def new_core():
    return mock.Mock(errored=False, model_config=mock.Mock(is_multimodal_model=False))


@pytest.fixture
def load(monkeypatch):
    """AsyncLLM.from_engine_args, of a stand-in for the vllm package."""
    vllm = mock.Mock(__spec__=ModuleSpec("vllm", None))
    for name in ("vllm", "vllm.engine.arg_utils", "vllm.v1.engine.async_llm"):
        monkeypatch.setitem(sys.modules, name, vllm)
    with mock.patch.dict("os.environ"):
        yield vllm.AsyncLLM.from_engine_args


async def check_refusals(engine, cause):
    assert cause in engine.trouble
    for work in (anext(engine(Request([Message("user", "Hello")]))), engine.tokenize("Hello")):
        with pytest.raises(ModelError, match=cause) as raised:
            await work
        assert raised.value.code == "engine_dead"


@pytest.mark.parametrize("shutdown", [None, OSError("a socket is closed")])
@in_virtual_time
async def test_each_death_gets_three_attempts(load, shutdown):
    cores, full = [new_core() for _ in range(3)], MemoryError("the GPU is full")
    load.side_effect = [cores[0], full, full, cores[1], full, full, cores[2]]
    async with VllmEngine("any") as engine:
        for core in cores[:2]:
            assert engine.trouble is None
            core.errored, core.shutdown.side_effect = True, shutdown
            await check_refusals(engine, "is restarting")
            await asyncio.sleep(10)
            await check_refusals(engine, "is restarting")
            assert [call[0] for call in core.method_calls[-2:]] == [
                "output_processor.propagate_error",
                "shutdown",
            ]
            await eventually(lambda: engine.trouble is None)
    assert cores[2].shutdown.called and engine.trouble is None


@in_virtual_time
async def test_an_engine_that_will_not_start_again_is_given_up(load):
    load.side_effect = [core := new_core(), *[OSError("/a/private/path")] * 9]
    async with VllmEngine("any") as engine:
        core.errored = True
        await asyncio.sleep(3600)
        await check_refusals(engine, "restart Duplex")
        assert load.call_count == 4 and "private" not in engine.trouble


async def test_closing_does_not_wait_for_a_restart_and_leaves_no_core(load):
    first, second, loading, loaded = new_core(), new_core(), threading.Event(), threading.Event()

    def cores():
        yield first
        loading.set()
        loaded.wait(60)
        yield second

    load.side_effect = cores()
    async with VllmEngine("any"):
        first.errored = True
        await eventually(loading.is_set)
    assert not second.shutdown.called
    loaded.set()
    await eventually(lambda: second.shutdown.called)
