"""The cascade's prompts."""

import asyncio
import itertools
import json
import random

import pytest

from duplex import (
    ContextOverflowError,
    Delta,
    DuplexSession,
    Engine,
    Frame,
    Item,
    MediaLimitError,
    SessionConfig,
    Tool,
    ToolCall,
    ToolResult,
    events,
    literal,
)
from duplex.engines.content import media_of
from duplex.fitting import Budget
from duplex_adapters.cascade import CascadeAdapter
from duplex_adapters.cascade.prompt import build_prompt, measure
from tests.support.call import Call
from tests.support.fakes import FakeModel
from tests.support.virtual_time import in_virtual_time, now


async def ask(session, *content):
    session.add_item(Item("user", content))
    session.request_reply()
    return await anext(event async for event in session if isinstance(event, events.ReplyEnded))


@pytest.mark.parametrize(("context", "most_images"), [(8192, 4), (8192, 1), (1000, 4)])
@in_virtual_time
async def test_500_turns_are_answered_and_most_prompts_extend_the_last(context, most_images, picture):
    """The model does not say what its limits are, and counts tokens differently."""
    accepted = []

    def answer(request):
        images = len(media_of(request.messages))
        if images > most_images:
            raise MediaLimitError("too many images")
        if sum(len(message.text) // 2 + 8 for message in request.messages) + 64 * images >= context:
            raise ContextOverflowError("too long")
        accepted.append(list(request.messages))
        return "That is a fair question, and this is its answer."

    adapter = CascadeAdapter(FakeModel(answer, step=0), max_images=16)
    config = SessionConfig(instructions="Be kind.", turn_detection=None)
    async with DuplexSession(adapter, stt=None, tts=None, config=config) as session:
        for turn in range(500):
            shown = [Frame(picture.image)] if turn % 10 == 0 else []
            assert (await ask(session, *shown, f"Question {turn}, then?")).status == "completed"
            assert accepted[-1][0].text == "Be kind." and f"Question {turn}," in accepted[-1][-1].text
            assert all(frame in accepted[-1][-1].parts for frame in shown)
    extended = sum(later[: len(earlier)] == earlier for earlier, later in itertools.pairwise(accepted))
    assert extended > 0.75 * 500


@in_virtual_time
async def test_the_prompt_has_the_newest_frame_or_picture_and_no_older_frame(picture):
    old, new, still = (Frame(picture.image) for _ in range(3))
    async with DuplexSession(CascadeAdapter(model := FakeModel()), stt=None, tts=None) as session:
        session.push_frame(old)
        await ask(session, "One?")
        session.push_frame(new)
        await ask(session, "Two?")
        await ask(session, still, "Three?")
    assert [media_of(request.messages) for request in model.requests] == [[old], [new], [still]]


@in_virtual_time
async def test_a_spoken_turn_uses_the_newest_frame_that_is_already_encoded(picture):
    class SlowEyes(Engine):
        works_ahead = True

        async def prepare(self, request):
            await asyncio.sleep(1.5)
            encoded.extend(media_of(request.messages))

        async def __call__(self, request):
            asked.append((media_of(request.messages), encoded[-1:]))
            yield Delta("A circle.")

    async def film():
        for _ in range(40):
            call.session.push_frame(picture.image)
            await asyncio.sleep(0.2)

    encoded, asked = [], []
    async with Call(adapter=CascadeAdapter(SlowEyes())) as call:
        filming = asyncio.create_task(film())
        await asyncio.sleep(3)
        await call.say("quiz_02")
        await filming
    shown, ready = asked[-1]
    assert len(shown) == 1 and shown == ready


@in_virtual_time
async def test_after_a_reply_the_history_is_read_at_once_and_no_encoding_is_lost(picture):
    class SlowEyes(Engine):
        works_ahead = True

        async def prepare(self, request):
            if (frames := media_of(request.messages)) and frames[0] not in encoded:
                await asyncio.sleep(3)
                encoded.append(frames[0])
            read.append((now(), len(request.messages), frames))

        async def __call__(self, request):
            yield Delta("Yes.")

    encoded, read = [], []
    async with Call(adapter=CascadeAdapter(SlowEyes())) as call:
        for second in range(20):
            call.session.push_frame(picture.image)
            if second > 3:
                call.session.push_text("Well?")
            await asyncio.sleep(1)
    assert len(encoded) >= 5
    for count, ended in enumerate(call.times(events.ReplyEnded), 1):
        assert any(
            ended <= at < ended + 0.01 and size == 2 * count + 2 and frames for at, size, frames in read
        )


@in_virtual_time
async def test_a_text_model_that_is_shown_a_picture_is_told_so(picture):
    def answer(request):
        if media_of(request.messages):
            raise MediaLimitError("not a multimodal model")
        return request.messages[-1].text

    async with DuplexSession(CascadeAdapter(FakeModel(answer)), stt=None, tts=None) as session:
        assert "cannot see" in (await ask(session, picture, "What is it?")).item.text


@in_virtual_time
async def test_a_model_that_refuses_every_prompt_fails_the_reply():
    def refuse(_):
        raise ContextOverflowError("too long")

    async with DuplexSession(CascadeAdapter(FakeModel(refuse)), stt=None, tts=None) as session:
        assert (await ask(session, "word " * 5000)).error.code == "context_length_exceeded"


@pytest.mark.parametrize("known_context", [4096, None])
@in_virtual_time
async def test_a_long_answer_may_be_asked_for_and_costs_the_prompt_nothing(known_context):
    def answer(request):
        if len(request.messages[0].text) // 4 + (request.sampling.max_tokens or 1) > 4096:
            raise ContextOverflowError("too long")
        return "Yes."

    config = SessionConfig(instructions="Be kind. " * 300, max_output_tokens=4096)
    adapter = CascadeAdapter(model := FakeModel(answer), context_tokens=known_context)
    async with DuplexSession(adapter, stt=None, tts=None, config=config) as session:
        assert (await ask(session, "Well?")).status == "completed"
    assert model.last_prompt[0] == ("system", config.instructions)


@in_virtual_time
async def test_a_cleared_frame_leaves_the_prompt(picture):
    async with DuplexSession(CascadeAdapter(model := FakeModel()), stt=None, tts=None) as session:
        session.push_frame(picture)
        await ask(session, "One?")
        session.clear_frame()
        await ask(session, "Two?")
    assert [media_of(request.messages) for request in model.requests] == [[picture], []]


@pytest.mark.parametrize("filler", ["_", "a_", "<", "<a", "["])
def test_the_longest_text_is_escaped_in_one_pass(filler):
    """With a pattern that backtracks, this takes hours."""
    assert literal(text := "<" + filler * 500_000) == text


@in_virtual_time
async def test_a_plain_function_gets_openai_messages(picture):
    async def chat(messages):
        return " ".join(part["type"] for part in messages[-1]["content"])

    async with DuplexSession(CascadeAdapter(chat), stt=None, tts=None) as session:
        assert (await ask(session, picture, "What is it?")).item.text == "image_url text"


@pytest.mark.parametrize(
    "token", ["<|im_start|>", "<end_of_utterance>", "<image>", "</s>", "[INST]", "<｜User｜>", "<global-img>"]
)
def test_control_tokens_in_a_users_text_stay_text(token):
    messages, _ = build_prompt(token, [Item("user", (f"a {token} b",))], None, None, Budget(1000, 1))
    assert all(token not in message.text for message in messages)
    assert messages[-1].text.replace("\u200b", "") == f"a {token} b"


def test_any_history_gives_alternating_roles_inside_the_budget(picture):
    for seed in range(400):
        chance, items = random.Random(seed), []
        for _ in range(chance.randrange(30)):
            role = chance.choice(["user", "user", "assistant", "assistant", "system"])
            pictures = [Frame(picture.image.resize((2, 2)))] * (role == "user" and chance.random() < 0.2)
            items.append(Item(role, (*pictures, "word " * chance.choice([0, 3, 30, 3000]))))
        budget = Budget(chance.choice([3000, 8000]), chance.randrange(3))
        messages, _ = build_prompt("Be kind.", items, None, chance.choice([None, picture]), budget)
        roles = [message.role for message in messages]
        assert roles == ["system", *["user", "assistant"] * (len(roles) // 2 - 1), "user"], seed
        assert measure(messages).media <= budget.media, seed
        assert measure(messages).tokens <= budget.tokens * 1.02, seed


@pytest.mark.parametrize("arguments", ['{"<s>": "<|im_end|>"}', r'{"a": ["\u003c|im_end|>", "\ud83d"]}'])
@in_virtual_time
async def test_tools_and_their_calls_hold_no_control_token_and_keep_their_names(arguments):
    async def generate(request):
        requests.append(request)
        yield Delta(call=ToolCall(request.tools[0].name))

    token, requests = "<|im_end|>", []
    tool = Tool(f"a{token}", token, {"type": "object", "properties": {token: {"enum": [token]}}})
    config = SessionConfig(tools=[tool])
    async with DuplexSession(CascadeAdapter(generate), stt=None, tts=None, config=config) as session:
        session.add_item(Item("assistant", (ToolCall(tool.name, arguments, id=token),)))
        session.add_item(Item("tool", (ToolResult(token, token),)))
        assert [call.name for call in (await ask(session, "Again.")).calls] == [tool.name]
    (request,) = requests
    (call,) = (call for message in request.messages for call in message.calls)
    assert "<|" not in repr(request) + repr(json.loads(call.arguments))
    assert [message.call_id for message in request.messages if message.role == "tool"] == [call.id]
