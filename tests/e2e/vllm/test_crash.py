"""vLLM in process, whose core is killed under a call."""

import asyncio
import logging

import psutil
import pytest

from duplex import DuplexError, Message, ModelError, Models, Request, Sampling
from duplex.client import RealtimeClient
from duplex.server.run import serving
from tests.e2e.checkpoints import TEXT_MODEL
from tests.e2e.vllm import booting
from tests.support.hosting import eventually

pytestmark = pytest.mark.vllm

ENDLESS = Request([Message("user", "Tell a story.")], Sampling(max_tokens=900, logit_bias={2: -100}))


@pytest.fixture(autouse=True)
def no_log_records():
    """pytest keeps each record, whose traceback would keep a dead engine's sockets open."""
    logging.disable()
    yield
    logging.disable(logging.NOTSET)


def vllm_processes():
    ours = psutil.Process().children(recursive=True)
    return [each for each in ours if not is_gone(each) and each.name().startswith("VLLM::")]


def kill_the_core():
    family = vllm_processes()
    (core,) = [each for each in family if each.name().startswith("VLLM::EngineCor")]
    core.kill()
    return family


async def recovered(engine):
    async with asyncio.timeout(900):
        while engine.trouble:
            await asyncio.sleep(0.5)


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


async def test_a_killed_core_is_replaced_and_the_call_goes_on():
    us = psutil.Process()
    async with (
        booting.unstarted(TEXT_MODEL, max_model_len=1024) as engine,
        serving(Models(llm=engine, stt=None, tts=None), "127.0.0.1", 0) as url,
        RealtimeClient(url) as client,
    ):
        await client.update_session(max_output_tokens=16)
        await client.send_text("My name is Ada.")
        await client.ask()

        await anext(stream := engine(ENDLESS))
        killed = kill_the_core()
        with pytest.raises(ModelError) as in_mid_answer:
            async with asyncio.timeout(120):
                async for _ in stream:
                    pass
        assert in_mid_answer.value.code == "engine_dead"
        del in_mid_answer, stream
        await client.send_text("Are you there?")
        with pytest.raises(DuplexError, match="is restarting") as meanwhile:
            await client.ask()
        assert meanwhile.value.code == "engine_dead"
        await recovered(engine)
        await client.send_text("What is my name?")
        assert "Ada" in (await client.ask()).text
        files, threads, memory = us.num_fds(), us.num_threads(), us.memory_info().rss

        killed += kill_the_core()  # with no request to notice it
        await eventually(lambda: engine.trouble)
        await recovered(engine)
        await client.send_text("What is my name?")
        assert "Ada" in (await client.ask()).text
        assert all(map(is_gone, killed))
        assert us.num_fds() <= files + 2 and us.num_threads() <= threads + 2
        assert us.memory_info().rss < memory + (100 << 20)
        last = vllm_processes()
    await eventually(lambda: all(map(is_gone, last)))
