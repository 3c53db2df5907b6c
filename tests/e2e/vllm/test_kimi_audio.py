"""Kimi-Audio on real vLLM, with a tiny random checkpoint of its architecture."""

import asyncio
from types import SimpleNamespace

import pytest

from duplex import Message, Request, Sampling, literal
from duplex_adapters.kimi_audio import KimiAudioAdapter
from duplex_adapters.kimi_audio.port import Port
from tests.e2e.audio_models import Recorded, first_scores, sound, three_turns_with_an_interruption

pytestmark = [pytest.mark.vllm, pytest.mark.asyncio(loop_scope="module")]

ARGUMENTS = {"max_model_len": 2048}
SCORED = Sampling(max_tokens=1, top_logprobs=5)
LETTERS = Sampling(max_tokens=8, logit_bias=dict.fromkeys(b"abcdefgh", 20))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    from tests.e2e.checkpoints import tiny_kimi_audio

    tiny_kimi_audio.build(folder := tmp_path_factory.mktemp("kimi-audio"))
    return str(folder)


@pytest.mark.parametrize("instruction", ["", "Please write this down."])
async def test_the_ids_are_those_of_vllms_own_prompt(engine, model, instruction):
    from vllm.model_executor.models.kimi_audio import KimiAudioForConditionalGeneration

    config = SimpleNamespace(
        tokenizer=model, tokenizer_mode="kimi_audio", tokenizer_revision=None, trust_remote_code=False
    )
    clip, recorded = sound("turn_00"), Recorded(engine)
    theirs = KimiAudioForConditionalGeneration.get_generation_prompt(
        SimpleNamespace(
            audio=clip.samples, model_config=config, task_type="transcribe", request_prompt=instruction
        )
    )
    await first_scores(Port(recorded), Request([Message("user", [clip, instruction])], SCORED))
    assert recorded.answered[0][0].tokens.ids == theirs["prompt_token_ids"]


async def test_a_spoken_conversation_with_an_interruption(engine):
    recorded = Recorded(engine)
    call = await three_turns_with_an_interruption(KimiAudioAdapter(recorded, sampling=LETTERS))
    last = recorded.answered[-1][0].tokens
    text = bytes(token for token in last.ids if token < 256).decode()
    assert len(last.clips) == 1 and call.history[0][1] in text and call.history[2][1] in text


async def test_a_second_of_sound_is_13_tokens(engine):
    async def tokens(seconds):
        request = Request([Message("user", sound("agent_00", seconds))], SCORED)
        return (await first_scores(Port(engine), request))[1].prompt_tokens

    assert await tokens(6) - await tokens(2) == 4 * 13


async def test_calls_at_once_each_get_their_own_sound(engine):
    async def scores(name):
        return (await first_scores(Port(engine), Request([Message("user", sound(name, 1.2))], SCORED)))[0]

    names = [f"turn_0{index}" for index in range(6)]
    together = await asyncio.gather(*map(scores, names))
    assert together[0] != pytest.approx(together[1], abs=1e-4)
    for name, found in zip(names, together, strict=True):
        assert found == pytest.approx(await scores(name), abs=1e-4)


@pytest.mark.parametrize("stop", [151644, 151645, 151667])
async def test_each_end_token_stops_the_answer(engine, stop):
    request = Request([Message("user", "Hello")], Sampling(max_tokens=8, logit_bias={stop: 50}))
    deltas = [delta async for delta in Port(engine)(request)]
    assert "".join(delta.text for delta in deltas) == "" and deltas[-1].usage.output_tokens == 1


async def test_a_users_text_holds_no_control_token(engine):
    from tests.e2e.checkpoints.tiny_kimi_audio import SPECIAL

    assert max(await engine.tokenize(literal(" ".join(SPECIAL.values())))) < 256
