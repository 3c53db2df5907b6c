"""Qwen2-Audio on the three engines, with a tiny random checkpoint and the real processor."""

import numpy as np
import pytest

from duplex import Audio, DuplexSession, Item, Message, Request, Sampling, UserSpeech, events
from duplex.engines import TorchEngine
from duplex_adapters.qwen2_audio import Qwen2AudioAdapter
from tests.e2e.audio_models import (
    Recorded,
    clips_in,
    first_scores,
    sound,
    three_turns_with_an_interruption,
)

pytestmark = pytest.mark.asyncio(loop_scope="module")

ARGUMENTS = {"max_model_len": 4096, "limit_mm_per_prompt": {"audio": 3}}
SCORED = Sampling(max_tokens=1, top_logprobs=5)


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    from tests.e2e.checkpoints import tiny_qwen2_audio

    folder = tmp_path_factory.mktemp("qwen2-audio")
    return str(folder), tiny_qwen2_audio.build(folder)


@pytest.fixture(scope="module")
def model(checkpoint):
    return checkpoint[0]


@pytest.fixture
def letters(checkpoint):
    """So that what the random model says has something to voice."""
    return Sampling(max_tokens=8, logit_bias={checkpoint[1].encode(letter)[0]: 20 for letter in "abcdefgh"})


async def test_a_spoken_conversation_with_an_interruption(engine, letters):
    recorded = Recorded(engine)
    await three_turns_with_an_interruption(Qwen2AudioAdapter(recorded, sampling=letters))
    usages = {len(clips_in(request)): usage for request, usage in recorded.answered}
    assert sorted(usages) == [1, 2, 3]
    # vLLM's CPU build caches in blocks of 128 tokens. The 256th is within the first clip.
    assert usages[2].cached_tokens >= usages[1].prompt_tokens // 128 * 128 >= 256
    assert usages[3].cached_tokens >= usages[2].prompt_tokens // 128 * 128


async def test_with_no_recognizer_the_model_writes_the_transcripts(engine, letters):
    recorded = Recorded(engine)
    await three_turns_with_an_interruption(Qwen2AudioAdapter(recorded, sampling=letters), stt=None)
    assert sum(request.priority > 0 for request, _ in recorded.answered) == 3


async def test_different_audio_gives_different_scores(engine):
    async def scores(name):
        return (await first_scores(engine, Request([Message("user", sound(name, 1.5))], SCORED)))[0]

    first, again, other = await scores("turn_02"), await scores("turn_02"), await scores("turn_05")
    assert again == pytest.approx(first, abs=1e-4)
    assert other != pytest.approx(first, abs=1e-4)


async def test_a_prompt_that_was_prepared_is_cached(engine):
    words = "Said before the turn was over. " * 12
    await engine.prepare(Request([Message("user", words)]))
    _, usage = await first_scores(engine, Request([Message("user", words + "And after.")], SCORED))
    assert usage.cached_tokens >= len(words) // 128 * 128


async def test_a_second_of_sound_is_25_tokens(engine):
    async def tokens(seconds):
        return (await first_scores(engine, Request([Message("user", sound("agent_00", seconds))], SCORED)))[1]

    assert (await tokens(6)).prompt_tokens - (await tokens(2)).prompt_tokens == 4 * 25


async def test_long_short_typed_and_mixed_turns_run_past_the_clip_limit(engine, letters):
    long = Audio(np.resize(sound("turn_03").samples, 45 * 16_000), 16_000)
    turns = [
        [UserSpeech(long, "A long one.")],
        ["Only text."],
        [UserSpeech(sound("turn_04"), "Four."), "What is that about?"],
        [UserSpeech(sound("turn_04", 0.01), ""), "After a blip."],
        [UserSpeech(sound("turn_06", 0.08), ""), UserSpeech(sound("turn_07"), "Seven.")],
        [UserSpeech(sound("turn_08"), "Eight.")],
    ]
    recorded = Recorded(engine)
    async with DuplexSession(Qwen2AudioAdapter(recorded, sampling=letters), stt=None, tts=None) as session:
        for content in turns:
            session.add_item(Item("user", tuple(content)))
            session.request_reply()
            ended = await anext(event async for event in session if isinstance(event, events.ReplyEnded))
            assert (ended.status, ended.error) == ("completed", None)
    assert recorded.answered[0][1].prompt_tokens > 45 * 25, "none of the long turn was dropped"


@pytest.mark.models
async def test_torch_scores_a_cached_prompt_as_transformers_scores_the_whole(model, reuse_no_prefixes):
    messages = [Message("user", sound("turn_00")), Message("assistant", "Yes.")]
    messages.append(Message("user", [sound("turn_01"), "Why?"]))
    async with TorchEngine(model) as engine:
        await first_scores(engine, Request(messages[:1], SCORED))
        cached, usage = await first_scores(engine, Request(messages, SCORED))
    reuse_no_prefixes()
    async with TorchEngine(model) as engine:
        whole, whole_usage = await first_scores(engine, Request(messages, SCORED))
    assert usage.cached_tokens > 100 and usage.prompt_tokens == whole_usage.prompt_tokens
    assert whole_usage.cached_tokens == 0 and cached == pytest.approx(whole, abs=1e-4)
