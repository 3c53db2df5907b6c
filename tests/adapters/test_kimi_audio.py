"""Kimi-Audio's prompt, its path through a stand-in for vLLM, and its own voice."""

import asyncio
import json
import random
from pathlib import Path

import numpy as np
import pytest

from duplex import Audio, Delta, Engine, InputError, Message, Models, OutputChunk, Request, SetupError, events
from duplex_adapters.kimi_audio import KimiAudioAdapter, KimiMessage, KimiRuntime, build_prompt, flatten
from duplex_adapters.kimi_audio.port import Port
from tests.support.call import Call
from tests.support.fakes import STORY, tone
from tests.support.virtual_time import in_virtual_time

REFERENCE = Path(__file__).parents[3] / "shared" / "data" / "kimi_prompts.json"
USER, ASSISTANT, END, BLANK, TEXT_END, BEGIN_CLIP, END_CLIP = (
    151670,
    151671,
    151645,
    151666,
    151667,
    151661,
    151663,
)


def clip_of(codes):
    return Audio(np.array(codes, np.float32), 16_000)


def build(messages, **options):
    messages = [
        KimiMessage(role, what if isinstance(what, str) else clip_of(what)) for role, what in messages
    ]
    return build_prompt(messages, str.encode, lambda clip: [int(code) for code in clip.samples], **options)


@pytest.mark.skipif(not REFERENCE.exists(), reason="the reference prompts are in ../shared/data")
def test_every_reference_prompt_is_reproduced():
    cases = json.loads(REFERENCE.read_text())["cases"]
    assert cases
    for case in cases:
        messages = [(message["role"], message["content"]) for message in case["messages"]]
        prompt = build(messages, output=case["output_type"], end_text=False)
        for stream in ("audio", "text", "continuous"):
            assert list(getattr(prompt, stream)) == case[stream]


def test_by_default_the_assistants_text_is_ended():
    prompt = build([("user", "a"), ("assistant", "b"), ("user", "c")])
    assert prompt.audio == (USER, BLANK, END, ASSISTANT, BLANK, BLANK, END, USER, BLANK, END, ASSISTANT)
    assert prompt.text == (BLANK, 97, BLANK, BLANK, 98, TEXT_END, BLANK, BLANK, 99, BLANK, BLANK)


@pytest.mark.parametrize("seed", range(30))
def test_any_prompt_flattens_to_its_text_and_one_blank(seed):
    chance = random.Random(seed)
    texts = [
        (chance.choice(["user", "assistant"]), "xyz"[: chance.randrange(4)])
        for _ in range(chance.randrange(8))
    ]
    prompt = build([*texts, ("user", list(range(chance.randrange(1, 9))))])
    assert len(prompt.audio) == len(prompt.text) == len(prompt.continuous)
    ids = flatten(prompt).ids
    assert ids[-5:] == [BEGIN_CLIP, BLANK, END_CLIP, END, ASSISTANT] and ids.count(BLANK) == 1
    assert bytes(token for token in ids if token < 256).decode() == "".join(text for _, text in texts)


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda: build([("system", "a")]), "'system'"),
        (lambda: build([("user", "a")], output="audio"), "'audio'"),
        (lambda: flatten(build([("user", [1]), ("user", [2])])), "one clip"),
        (lambda: flatten(build([("user", [1])], output="both")), "cannot speak"),
    ],
)
def test_what_the_model_cannot_take_is_refused(attempt, cause):
    with pytest.raises(InputError, match=cause):
        attempt()


class FakePort(Engine):
    def __init__(self):
        self.requests, self.prefilling, self.most_prefilling, self.decoding, self.most_decoding = (
            [],
            0,
            0,
            0,
            0,
        )

    async def tokenize(self, text):
        return list(text.encode())

    async def __call__(self, request):
        self.requests.append(request)
        self.prefilling += 1
        self.most_prefilling = max(self.most_prefilling, self.prefilling)
        try:
            await asyncio.sleep(0.1)
        finally:
            self.prefilling -= 1
        yield Delta("Fine")
        self.decoding += 1
        self.most_decoding = max(self.most_decoding, self.decoding)
        await asyncio.sleep(1)
        self.decoding -= 1
        yield Delta(".")


@in_virtual_time
async def test_vllm_gets_one_clip_last_and_the_earlier_turns_as_text():
    engine = FakePort()
    async with Call(adapter=KimiAudioAdapter(engine)) as call:
        for count, clip in enumerate(["turn_00", "turn_01", "turn_03"], 1):
            await call.say(clip)
            await call.until(events.ReplyEnded, count)
    request = engine.requests[-1]
    words = bytes(token for token in request.tokens.ids if token < 256).decode()
    assert words.endswith("".join(text for _, text in call.history[:4])) and words.startswith("You are")
    assert request.tokens.ids[-6:] == [USER, BEGIN_CLIP, BLANK, END_CLIP, END, ASSISTANT]
    assert len(request.tokens.clips) == 1 and set(request.sampling.stop_tokens) == {151644, END, TEXT_END}


@in_virtual_time
async def test_prefills_take_turns_across_calls_and_answers_do_not():
    engine = FakePort()

    async def answer():
        request = Request([Message("user", Audio(tone(1, 16_000), 16_000))])
        return "".join([delta.text async for delta in Port(engine)(request)])

    tasks = [asyncio.create_task(answer()) for _ in range(5)]
    await asyncio.sleep(0.05)
    tasks[0].cancel()
    assert await asyncio.gather(*tasks[1:]) == ["Fine."] * 4
    assert (engine.most_prefilling, engine.most_decoding) == (1, 4)


@in_virtual_time
async def test_at_most_one_background_prefill_is_ahead_of_a_reply():
    engine = FakePort()

    async def answer(priority):
        request = Request([Message("user", Audio(tone(1, 16_000), 16_000))], priority=priority)
        return [delta async for delta in Port(engine)(request)]

    await asyncio.gather(*map(answer, [10, 10, 5, 0]))
    assert [request.priority for request in engine.requests] == [10, 0, 10, 5]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"llm": FakePort(), "adapter_args": {"output": "both"}}, "text only"),
        ({"engine": "torch"}, "only on vLLM"),
    ],
)
async def test_what_cannot_work_is_refused_before_any_model_loads(options, cause):
    with pytest.raises(SetupError, match=cause):
        async with Models(adapter="kimi-audio", stt=None, tts=None, **options):
            pass


@in_virtual_time
async def test_its_own_voice_is_played_stopped_and_remembered_as_heard():
    prompts, closed = [], []

    async def generate(prompt, sampling):
        prompts.append(prompt)
        try:
            yield OutputChunk(STORY)  # the text runs ahead of the sound
            for _ in range(26):
                await asyncio.sleep(0.1)
                yield OutputChunk(audio=Audio(tone(0.5, 24_000), 24_000))
        finally:
            closed.append(prompt)

    runtime = KimiRuntime(generate=generate, tokenize_text=str.encode, tokenize_audio=lambda clip: [7, 8])
    async with Call(adapter=KimiAudioAdapter(runtime)) as call:
        await call.say("turn_00")
        await call.until(events.ReplyAudio)
        await asyncio.sleep(2)
        await call.say("barge_00")
        await call.until(events.ReplyEnded, 2)
    heard = call.history[1][1]
    assert call.statuses == ["interrupted", "completed"] and call.tts.texts == [] and closed == prompts
    assert STORY.startswith(heard) and 6 <= len(heard.split()) <= 12 and call.history[3][1] == STORY
    last = prompts[-1]
    assert (last.output, len(last.clips)) == ("both", 2)
    assert bytes(token for token in last.text if token < 256).decode().endswith(heard)
