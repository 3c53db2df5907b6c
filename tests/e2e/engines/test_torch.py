"""The torch engine's tuning, and models other than the default."""

import asyncio
import contextlib

import pytest

from duplex import MediaLimitError, Message, Request, Sampling, SetupError, Tool
from duplex.engines import TorchEngine
from tests.e2e.checkpoints import TEXT_MODEL, VISION_MODEL

pytestmark = pytest.mark.models


async def run(engine, *content):
    request = Request([Message("user", content)], Sampling(max_tokens=12, top_logprobs=1))
    deltas = [delta async for delta in engine(request)]
    return "".join(delta.text for delta in deltas), deltas


async def test_a_text_model_answers_as_it_does_in_stock_transformers(picture):
    from transformers import pipeline

    question = "Name three rivers."
    stock = pipeline("text-generation", TEXT_MODEL, dtype="float32", device="cpu")
    (result,) = stock([{"role": "user", "content": question}], max_new_tokens=12, do_sample=False)
    async with TorchEngine(TEXT_MODEL, device="cpu") as engine:
        assert (await run(engine, question))[0] == result["generated_text"][-1]["content"]
        assert engine.profile.images == 0
        with pytest.raises(MediaLimitError):
            await run(engine, picture, question)


async def test_a_prompt_read_ahead_scores_as_one_read_whole(picture, reuse_no_prefixes):
    """Other vision models take the second path."""
    async with TorchEngine(VISION_MODEL, device="cpu") as engine:
        await engine.prepare(Request([Message("user", [picture, "Anything"])]))
        text, ahead = await run(engine, picture, "What is this?")
    reuse_no_prefixes()
    async with TorchEngine(VISION_MODEL, device="cpu") as engine:
        same_text, whole = await run(engine, picture, "What is this?")
    assert text == same_text and ahead[0].scores == pytest.approx(whole[0].scores, abs=1e-3)
    assert ahead[-1].usage.cached_tokens > 64 and whole[-1].usage.cached_tokens == 0


async def test_a_reader_that_waits_holds_up_no_other_request(reuse_no_prefixes):
    reuse_no_prefixes()
    async with TorchEngine(TEXT_MODEL) as engine:
        assert not engine.works_ahead
        waiting = engine(Request([Message("user", "Tell a story.")], Sampling(max_tokens=8)))
        async with contextlib.aclosing(waiting), asyncio.timeout(120):
            await anext(waiting)
            assert (await run(engine, "Hello"))[0]


async def test_a_given_chat_template_replaces_the_models_own():
    async with TorchEngine(TEXT_MODEL, chat_template="{{ messages[0].content }}") as engine:
        assert (await run(engine, "one, two, three, four,"))[0].startswith(" five")


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        ("openai/whisper-base", {}, "not a chat model"),
        (TEXT_MODEL, {"chat_template": "{% if %}"}, "expression"),
    ],
)
async def test_a_wrong_model_or_template_fails_at_the_start(model, options, cause):
    with pytest.raises(SetupError, match=cause):
        await TorchEngine(model, **options).start()


async def test_a_template_may_describe_tools_refuse_a_system_message_and_open_a_thought():
    template = """{% if messages[0].role == 'system' %}
{{- raise_exception('System role not supported') }}{% endif %}
{%- if tools %}{{ 'offer ' * 300 }}<tool_call>
{"name": ""}{% endif %}
{%- for message in messages %}{{ message.content }}{% endfor %}{% if enable_thinking %}<think>{% endif %}"""
    talk = [Message("system", "Be brief."), Message("user", "One, two, three,")]
    for thinking in (False, True):
        async with TorchEngine(
            TEXT_MODEL, chat_template=template, thinking=thinking, max_model_len=360
        ) as engine:
            deltas = [
                delta async for delta in engine(Request(talk, Sampling(max_tokens=4), tools=[Tool("f")]))
            ]
        usage = deltas[-1].usage
        assert usage.prompt_tokens > 300 and engine.profile.thinks
        assert usage.output_tokens == 4 if not thinking else not any(delta.text for delta in deltas)
