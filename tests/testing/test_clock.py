"""The virtual clock and the scripted model that `duplex.testing` ships."""

import asyncio
import subprocess
import sys

import pytest

from duplex import Message, Request, Sampling
from duplex.testing import ScriptedModel, in_virtual_time
from tests.support.virtual_time import now


@in_virtual_time
async def time_after(seconds):
    await asyncio.sleep(seconds)
    return now()


def test_an_hour_passes_at_once():
    assert time_after(3600) == pytest.approx(3600)


async def test_it_runs_inside_another_event_loop():
    assert time_after(3600) == pytest.approx(3600)


def test_a_test_that_waits_for_ever_fails():
    with pytest.raises(TimeoutError):
        in_virtual_time(asyncio.Event().wait)()


def test_a_task_left_running_is_named_even_if_it_will_not_stop():
    async def stubborn():
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            await asyncio.Event().wait()

    async def leave(tasks):
        tasks.append(asyncio.create_task(stubborn()))

    with pytest.raises(AssertionError, match=r"left running.*stubborn"):
        in_virtual_time(leave)([])


def test_an_error_in_a_callback_fails_the_test():
    async def fail_unseen():
        asyncio.get_running_loop().call_soon(lambda: 1 / 0)
        await asyncio.sleep(1)

    with pytest.raises(AssertionError, match="ZeroDivisionError"):
        in_virtual_time(fail_unseen)()


@in_virtual_time
async def test_the_scripted_model_keeps_its_pace_and_the_cap_on_tokens():
    model = ScriptedModel(lambda request: f"{request.messages[0].text} two three", first_delay=1, step=0.5)
    request = Request([Message("user", "one")], Sampling(max_tokens=2))
    *words, (_, last) = [(now(), delta) async for delta in model(request)]
    assert [(time, delta.text) for time, delta in words] == [(1, "one"), (1.5, " two")]
    assert last.usage.hit_max_tokens and model.last_prompt == [("user", "one")] and not model.open_streams


def test_the_check_needs_no_test_runner_and_no_extra():
    program = """
import sys
sys.modules.update(dict.fromkeys(["pytest", "torch", "transformers", "piper", "openai"]))
from duplex.testing import check_adapter
from duplex_adapters.cascade import CascadeAdapter
check_adapter(CascadeAdapter)
"""
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=120)
    assert (run.returncode, run.stderr) == (0, "")
