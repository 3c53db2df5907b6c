"""Thoughts, however they are marked and split, never reach an answer."""

import asyncio
import random

import pytest

from duplex import Delta, Frame, Message, ModelError, Request, Sampling, Usage, as_engine, events
from duplex.engines import HttpEngine
from duplex.engines.thoughts import ThoughtFilter, opens_thought
from duplex_adapters.yes_no import YesNoQuestion
from tests.support.call import Call
from tests.support.fakes import FakeModel
from tests.support.model_server import chat_answer, json_answer, says, sse
from tests.support.virtual_time import in_virtual_time

HELLO = Request([Message("user", "Hello")])
MARKED = [
    "<think>\nHm, 1 < 2.\n</think>\n\n{}",
    "\n<think></think>{}",
    "<thinking>Hm <think> hm.</thinking> {}",
    "[THINK]Hm.[/THINK]{}",
    "<seed:think>Hm.</seed:think>{}",
    "◁think▷Hm.◁/think▷{}",
    "<|channel>thought\nHm.<channel|>{}",
    "<|START_THINKING|>Hm.<|END_THINKING|><|START_RESPONSE|>{}<|END_RESPONSE|>",
    "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>{}",
    "{}<think>Hm, and it never ends",
]


async def answer(engine, request=HELLO):
    return "".join([delta.text async for delta in engine(request)])


@pytest.mark.parametrize("begins_inside", [False, True])
@pytest.mark.parametrize("form", MARKED)
def test_only_the_answer_is_left_wherever_the_text_is_split(form, begins_inside):
    if begins_inside and form.startswith("{}"):
        form = "Hm <think> hm.</think>" + form
    text = form.format("Yes, [a] < b.")
    for seed in range(100):
        cuts = sorted(random.Random(seed).choices(range(len(text)), k=seed % 25))
        thoughts = ThoughtFilter(begins_inside)
        left = [thoughts.feed(text[start:end]) for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
        assert ("".join(left) + thoughts.finish(False)).strip() == "Yes, [a] < b.", seed


@pytest.mark.parametrize(
    ("prompt", "is_open"),
    [
        ("assistant\n<think>\n", True),
        ("<|channel>thought\n", True),
        ("<think>\n\n</think>\n", False),
        ("", False),
    ],
)
def test_a_template_may_open_the_thought(prompt, is_open):
    assert opens_thought(prompt) == is_open


@pytest.mark.parametrize("form", MARKED[:4])
@in_virtual_time
async def test_thoughts_are_not_spoken_shown_or_kept(form):
    async with Call(FakeModel(form.format("It is noon."), pieces="..?")) as call:
        call.session.push_text("What time is it?")
        await call.until(events.ReplyEnded)
    assert call.tts.texts == ["It is noon."] and call.history[-1] == ("assistant", "It is noon.")


async def test_a_thought_with_no_opening_mark_is_learned_and_unlearned():
    model = FakeModel("Hm. </think> Yes.", first_delay=0, step=0)
    await answer(engine := as_engine(model))
    assert await answer(engine) == "Yes."
    model.answer = "Plain words."
    assert await answer(engine) == "Plain words."
    assert [delta.text async for delta in engine(HELLO)][:2] == ["Plain", " words."]


@pytest.mark.parametrize(
    "text", ["It opens with a <think> tag, and goes on.", "It ends with `</think>` there."]
)
async def test_a_mark_that_is_only_mentioned_is_kept_and_teaches_nothing(text):
    engine = as_engine(FakeModel(text, pieces="..?", first_delay=0, step=0))
    for _ in range(2):
        texts = [delta.text async for delta in engine(HELLO)]
        assert "".join(texts) == text and len(texts) > 5


async def test_a_model_that_has_answered_plainly_is_never_taken_to_begin_in_thought():
    engine = as_engine(model := FakeModel("Plain words.", first_delay=0, step=0))
    for model.answer in ("Plain words.", "Echo:\n</think>\nDone.", "Plain words."):
        texts = [delta.text async for delta in engine(HELLO)]
    assert texts[:2] == ["Plain", " words."]


async def test_a_token_limit_is_the_answers_own():
    model = FakeModel("<think> a b c d e f </think> One two three four.", first_delay=0, step=0)
    deltas = [d async for d in as_engine(model)(Request(HELLO.messages, Sampling(max_tokens=2)))]
    assert "".join(delta.text for delta in deltas) == "One two" and deltas[-1].usage.hit_max_tokens


async def test_a_look_goes_by_the_answer_and_not_by_the_thought(picture: Frame):
    async def generate(request):
        words = ["<think>", "Yes", "?", "</think>", "No"][: request.sampling.max_tokens]
        for word in words:
            yield Delta(word)
            yield Delta(scores={word: -0.01})
        yield Delta(usage=Usage(hit_max_tokens=len(words) < 5))

    score, _ = await YesNoQuestion(as_engine(generate), "Is it a cat?", "call").ask(picture)
    assert score < -5


@pytest.mark.parametrize(
    "thought",
    [
        {"reasoning": "Hm."},
        {"reasoning_content": "Hm.", "content": ""},
        {"content": "<think>Hm.</think>"},
        {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}]},
    ],
)
@pytest.mark.parametrize("thinking", [False, True])
async def test_an_unknown_server_is_told_not_to_think_once_it_has(model_server, thought, thinking):
    steps = [sse({"choices": [{"delta": thought}]}), says("Yes.", "stop")]
    model_server.script["chat/completions"] = (200, "text/event-stream", steps)
    async with HttpEngine(model_server.url, thinking=thinking) as engine:
        assert [await answer(engine), await answer(engine)] == ["Yes.", "Yes."]
    first, second = model_server.chats
    assert not {"reasoning_effort", "chat_template_kwargs"} & set(first)
    assert second["chat_template_kwargs"]["enable_thinking"] == thinking
    assert second.get("reasoning_effort") == (None if thinking else "none")


async def test_an_unknown_servers_model_that_is_named_for_thinking_is_not_heard_at_it(model_server):
    model_server.script["models"] = json_answer({"data": [{"id": "DeepSeek-R1-Distill"}]})
    model_server.script["chat/completions"] = (
        200,
        "text/event-stream",
        [says("Hm."), says("</think>Yes.", "stop")],
    )
    async with HttpEngine(model_server.url) as engine:
        assert await answer(engine) == "Yes."


@pytest.mark.parametrize(
    "step", [says(""), says(" "), says("<think>"), sse({"choices": [{"delta": {"reasoning": "Hm"}}]})]
)
async def test_a_stream_that_says_nothing_for_ever_fails_at_the_limit(model_server, step):
    model_server.script["chat/completions"] = (200, "text/event-stream", [step] * 100_000)
    async with HttpEngine(model_server.url, timeout=1) as engine, asyncio.timeout(60):
        with pytest.raises(ModelError, match="sent nothing for 1 s"):
            await answer(engine)
        model_server.script["chat/completions"] = chat_answer("Yes.")
        assert await answer(engine) == "Yes."
