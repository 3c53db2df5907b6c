"""The JoyVL adapter on real vLLM, with a tiny random checkpoint of the model's architecture."""

import asyncio

import numpy as np
import pytest

from duplex import DuplexSession, Frame, Sampling, SessionConfig, events
from duplex_adapters.joyvl import JoyVLDuplexAdapter
from duplex_bridges import FunctionBridge
from tests.support.fakes import FakeVoice

pytestmark = [pytest.mark.vllm, pytest.mark.asyncio(loop_scope="module")]

ARGUMENTS = {"max_model_len": 16_384, "limit_mm_per_prompt": {"image": 24, "video": 0}}


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    from tests.e2e.checkpoints import tiny_joyvl

    folder = tmp_path_factory.mktemp("joyvl")
    return str(folder), tiny_joyvl.build(folder)


@pytest.fixture(scope="module")
def model(checkpoint):
    return checkpoint[0]


@pytest.fixture
def forcing(checkpoint):
    """Sampling that makes the model say these tokens in order: the presence penalty retires each."""

    def sampling(*tokens):
        ids = [checkpoint[1].encode(token) for token in (*tokens, "<|im_end|>")]
        bias = {token: 50 - 0.3 * place for place, (token,) in enumerate(ids)}
        return Sampling(logit_bias=bias, presence_penalty=2, max_tokens=16)

    return sampling


async def watch(adapter, frames=1, replies=0):
    """Frames of noise, 512 pixels a side: 256 tokens each, and no two alike."""
    chance = np.random.default_rng()
    async with DuplexSession(adapter, stt=None, tts=FakeVoice()) as session, asyncio.timeout(600):
        session.set_watch("Tell me when someone comes in")
        for second in range(frames):
            session.push_frame(Frame(chance.integers(0, 255, (512, 512, 3), np.uint8), second))
            await session.watched()
        log = session.poll()
        while len(of(log, events.ReplyEnded)) < replies:
            log.append(await anext(session))
    assert of(log, events.Failure) == []
    return log


def of(log, kind):
    return [event for event in log if isinstance(event, kind)]


async def test_silence_makes_no_reply(engine, forcing):
    log = await watch(JoyVLDuplexAdapter(engine, sampling=forcing("</silence>", " Hello")), frames=3)
    assert [type(event) for event in log] == [events.WatchChanged] * 2 + [events.Looked] * 3


async def test_a_response_is_spoken_and_its_repeats_are_not(engine, forcing):
    adapter = JoyVLDuplexAdapter(engine, sampling=forcing("</response>", " Hello", " there"))
    log = await watch(adapter, frames=3, replies=1)
    assert [(alert.time, alert.text) for alert in of(log, events.Alert)] == [(0, "Hello there")]
    assert of(log, events.ReplyEnded)[0].item.text == "Hello there" and of(log, events.ReplyAudio)


async def test_a_delegation_speaks_its_note_and_then_the_answer(engine, forcing):
    bridge = FunctionBridge(lambda question, frames: f"You asked {question} about {len(frames)} frame.")
    sampling = forcing("</response>", " Wait", "</delegation>", " why")
    log = await watch(JoyVLDuplexAdapter(engine, sampling=sampling, delegation=bridge), replies=2)
    assert [ended.item.text for ended in of(log, events.ReplyEnded)] == [
        "Wait",
        "You asked why about 1 frame.",
    ]
    assert [task.state for task in of(log, events.TaskChanged)] == ["running", "done"]


async def test_from_a_chunks_tenth_tick_the_prompt_is_mostly_cached(engine, forcing):
    log = await watch(JoyVLDuplexAdapter(engine, sampling=forcing("</silence>"), chunk_frames=20), frames=40)
    usages = [looked.usage for looked in of(log, events.Looked)]
    assert len(usages) == 40 and 256 < usages[5].prompt_tokens - usages[4].prompt_tokens < 300
    assert usages[20].prompt_tokens < usages[3].prompt_tokens, "a new chunk began"
    shares = [usage.cached_tokens / usage.prompt_tokens for usage in usages[9:20] + usages[29:]]
    print(f"cached: {min(shares):.3f} to {max(shares):.3f}")
    assert min(shares) >= 0.85


async def test_the_released_sampling_runs_past_the_servers_image_limit(engine):
    """With a chunk of 100 frames and a limit of 24. The model's random words do not matter."""
    adapter = JoyVLDuplexAdapter(engine)
    async with DuplexSession(
        adapter, stt=None, tts=None, config=SessionConfig(max_output_tokens=4)
    ) as session:
        session.set_watch("Describe the video")
        for second in range(30):
            session.push_frame(Frame(np.full((192, 256, 3), second, np.uint8), second))
            await session.watched()
        assert len(of(session.poll(), events.Looked)) == 30
