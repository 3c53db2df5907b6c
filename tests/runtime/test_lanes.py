"""The threads that run blocking work."""

import asyncio
import threading

import pytest

from duplex.runtime.lanes import BACKGROUND_PRIORITY, SPEECH_PRIORITY, Lane


async def start_long_job(lane, done):
    """A background job that gives way until `done` is set, and an event for when it has unwound."""
    running, unwound = threading.Event(), threading.Event()

    def work():
        running.set()
        try:
            while not done.wait(0.001):
                lane.give_way()
        finally:
            unwound.set()

    job = asyncio.create_task(lane.run(work, BACKGROUND_PRIORITY))
    assert await asyncio.to_thread(running.wait, 30)
    return job, unwound


async def test_jobs_run_by_priority_and_a_cancelled_one_not_at_all():
    lane, order, gate = Lane("test"), [], threading.Event()
    jobs = [asyncio.create_task(lane.run(gate.wait, -5))]
    jobs += [asyncio.create_task(lane.run(lambda p=p: order.append(p), p)) for p in (3, 1, 2, 0)]
    await asyncio.sleep(0)
    jobs.pop().cancel()
    gate.set()
    await asyncio.gather(*jobs)
    assert order == [1, 2, 3]


async def test_speech_runs_in_the_middle_of_a_background_job():
    lane, done = Lane("test"), threading.Event()
    job, _ = await start_long_job(lane, done)
    await asyncio.wait_for(lane.run(done.set, SPEECH_PRIORITY), 30)
    await job


async def test_a_cancelled_job_stops_where_it_next_gives_way():
    job, unwound = await start_long_job(Lane("test"), threading.Event())
    job.cancel()
    assert await asyncio.to_thread(unwound.wait, 30)


async def test_an_error_reaches_the_caller_and_the_lane_goes_on():
    lane = Lane("test")
    with pytest.raises(ZeroDivisionError):
        await lane.run(lambda: 1 / 0)
    assert await lane.run(lambda: threading.current_thread().name) == "test"
