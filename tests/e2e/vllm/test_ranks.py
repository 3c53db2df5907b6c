"""Two data-parallel ranks, each with a prefix cache of its own."""

import asyncio

import pytest

from duplex import Message, Request, Sampling
from duplex.engines.affinity import rank_for
from tests.e2e.checkpoints import TEXT_MODEL

pytestmark = [pytest.mark.vllm, pytest.mark.asyncio(loop_scope="module")]

# fcfs is what `vllm serve` has by default, and it must take a request that has a priority.
ARGUMENTS = {"max_model_len": 1024, "data_parallel_size": 2, "scheduling_policy": "fcfs"}
PROMPT = [Message("user", "Count with me. " + "One, two, three. " * 50)]


@pytest.fixture(scope="module")
def model():
    return TEXT_MODEL


async def test_a_call_finds_its_prompt_cached_and_a_call_on_the_other_rank_does_not(engine):
    async def is_cached(call):
        request = Request(PROMPT, Sampling(max_tokens=4), affinity=call, priority=5)
        return [delta async for delta in engine(request)][-1].usage.cached_tokens > 0

    calls = {rank_for(call, 2): call for call in "abcdef"}
    assert not await is_cached(calls[0])
    assert all(await asyncio.gather(*(is_cached(calls[0]) for _ in range(6)))), "a balancer would split them"
    assert not await is_cached(calls[1])
    assert await is_cached(calls[1])
