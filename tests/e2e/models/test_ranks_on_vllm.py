"""Two data-parallel ranks, each with a prefix cache of its own."""

import asyncio

import pytest

from duplex import Message, Request, Sampling
from duplex.engines.affinity import rank_for
from tests.e2e.models import engines

pytestmark = pytest.mark.vllm

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = [Message("user", "Count with me. " + "One, two, three. " * 50)]


@pytest.mark.parametrize("running", [engines.in_vllm, engines.at_a_vllm_server])
async def test_a_call_finds_its_prompt_cached_and_a_call_on_the_other_rank_does_not(running):
    async def is_cached(call):
        request = Request(PROMPT, Sampling(max_tokens=4), affinity=call)
        return [delta async for delta in engine(request)][-1].usage.cached_tokens > 0

    calls = {rank_for(call, 2): call for call in "abcdef"}
    async with running(MODEL, {"max_model_len": 1024, "data_parallel_size": 2}) as (engine, _):
        assert not await is_cached(calls[0])
        assert all(
            await asyncio.gather(*(is_cached(calls[0]) for _ in range(6)))
        )  # a balancer would split them
        assert not await is_cached(calls[1])
        assert await is_cached(calls[1])
