"""A call to a real server, while a model's server dies, hangs or is overloaded."""

import asyncio
import contextlib

import numpy as np
import psutil
import pytest
from yarl import URL

from benchmarks.clips import load_clips
from duplex import Audio, Models
from duplex.client import RealtimeClient
from duplex.server.run import serving
from tests.support.call import RATE, voiced_samples
from tests.support.hosting import eventually
from tests.support.model_process import PATHS, ModelProcess, repeat_the_user

NAME = "I am Ada."
TURNS = [
    ("llm", "typed"),
    ("llm", "spoken"),
    ("stt", "spoken"),
    ("tts", "typed"),
    ("tts", "spoken"),
    ("llm stt tts", "spoken"),
]


class Caller:
    """Its microphone runs in real time, so that recognitions and replies start early, as they do in use."""

    def __init__(self, client):
        self.events = []
        self._client = client
        self._unsent = np.zeros(0, np.float32)

    async def listen(self):
        async for event in self._client:
            self.events.append(event)

    async def run_microphone(self):
        while True:
            chunk, self._unsent = np.split(self._unsent, [RATE // 50])
            await self._client.send_audio(Audio(np.pad(chunk, (0, RATE // 50 - len(chunk))), RATE))
            await asyncio.sleep(0.02)

    async def take_turn(self, how, text="Go on."):
        if how == "spoken":
            self._unsent = voiced_samples(load_clips()["turn_00"])
        else:
            await self._client.send_text(text)
            await self._client.send("response.create")

    async def answer_to(self, text):
        before = len(self.answers)
        await self.take_turn("typed", text)
        await eventually(lambda: any(text in answer for answer in self.answers[before:]))
        return self.answers[-1]

    def of(self, kind):
        return [event for event in self.events if event["type"] == kind]

    @property
    def errors(self):
        return [event["error"]["message"] for event in self.of("error")]

    @property
    def answers(self):
        done = [event["response"] for event in self.of("response.done")]
        return [
            each["output"][0]["content"][0]["transcript"] for each in done if each["status"] == "completed"
        ]

    @property
    def is_idle(self):
        return len(self.of("response.created")) == len(self.of("response.done"))


@pytest.fixture
async def faulty():
    async with ModelProcess() as process:
        yield process


@pytest.fixture
def calling(faulty, model_server):
    model_server.script[PATHS["llm"]] = repeat_the_user

    @contextlib.asynccontextmanager
    async def call(parts, timeout=60):
        urls = {part: faulty.url if part in parts else model_server.url for part in PATHS}
        async with (
            serving(Models(**urls, timeout=timeout), "127.0.0.1", 0) as url,
            RealtimeClient(url) as client,
        ):
            caller = Caller(client)
            tasks = [asyncio.create_task(work) for work in (caller.listen(), caller.run_microphone())]
            try:
                assert await caller.answer_to(NAME) == NAME
                yield caller
                assert (await caller.answer_to("Who am I?")).startswith(NAME) and caller.is_idle
                assert not connections_to(faulty, psutil.CONN_CLOSE_WAIT)
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks)
        await eventually(lambda: not connections_to(faulty, psutil.CONN_ESTABLISHED))

    return call


def connections_to(server, status):
    ours = psutil.Process().net_connections()
    return [each for each in ours if each.status == status and each.raddr.port == URL(server.url).port]


@pytest.mark.parametrize(("parts", "how"), TURNS)
async def test_a_server_killed_in_mid_answer_costs_one_error_and_not_the_call(calling, faulty, parts, how):
    async with calling(parts) as caller:
        await faulty.start("stalling")
        await caller.take_turn(how)
        await faulty.stalled()
        await faulty.kill()
        await eventually(lambda: caller.errors and caller.is_idle)
        await faulty.start()
    (error,) = caller.errors
    assert faulty.url in error and ("broke" in error or "cannot connect" in error)


@pytest.mark.parametrize(("parts", "how"), TURNS)
async def test_an_overloaded_server_costs_one_error_and_not_the_call(calling, faulty, parts, how):
    async with calling(parts) as caller:
        await faulty.start("busy")
        await caller.take_turn(how)
        await eventually(lambda: caller.errors and caller.is_idle)
        await faulty.start()
    (error,) = caller.errors
    assert error.startswith(f"{faulty.url} answered 503") and error.endswith(": overloaded")


@pytest.mark.parametrize(("parts", "how"), TURNS)
async def test_a_hang_ends_at_the_timeout_with_one_error(calling, faulty, parts, how):
    async with calling(parts, timeout=3) as caller:
        faulty.freeze()
        await caller.take_turn(how)
        await eventually(lambda: caller.errors and caller.is_idle)
        faulty.thaw()
    assert caller.errors == [f"{faulty.url} sent nothing for 3 s"]


@pytest.mark.parametrize("how", ["typed", "spoken"])
@pytest.mark.parametrize("part", ["llm", "tts"])
async def test_the_user_can_interrupt_a_reply_that_hangs(calling, faulty, part, how):
    async with calling(part, timeout=600) as caller:
        await faulty.start("stalling")
        await caller.take_turn("typed")
        await faulty.stalled()
        await caller.take_turn(how)
        await eventually(lambda: len(caller.of("response.done")) == 2)
        assert caller.of("response.done")[1]["response"]["status"] == "cancelled" and not caller.errors
        await faulty.stalled()
        await eventually(lambda: len(connections_to(faulty, psutil.CONN_ESTABLISHED)) == 1)
        await faulty.start()
