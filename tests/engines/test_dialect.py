"""Servers that refuse a field, a role or an order of roles."""

import itertools
import re

import pytest

from duplex import Message, ModelError, Request, Sampling, Tool, ToolCall, as_engine
from duplex.engines import HttpEngine
from tests.support.model_server import chat_answer, json_answer

CALLS = [ToolCall("look"), ToolCall("look", '{"far": true}')]
TALK = Request(
    [
        Message("system", "Be brief."),
        Message("user", "Look twice."),
        Message("assistant", None, calls=CALLS),
        *(Message("tool", "A pelican.", call_id=call.id) for call in CALLS),
        Message("user", "And?"),
    ],
    Sampling(max_tokens=50, top_k=3, top_logprobs=2),
    tools=[Tool("look")],
    priority=5,
)


def roles(body):
    return [message["role"] for message in body["messages"]]


def alternates(body):
    """As Mistral's templates count them."""
    talk = [
        m["role"] for m in body["messages"] if m["role"] in ("user", "assistant") and not m.get("tool_calls")
    ]
    return all(one != other for one, other in itertools.pairwise(talk))


def call_ids(body):
    return [call["id"] for message in body["messages"] for call in message.get("tool_calls", [])]


REFUSALS = {
    "'max_tokens' is not supported with this model. Use 'max_completion_tokens'.": lambda b: (
        "max_tokens" in b
    ),
    "Unsupported value: 'temperature' does not support 0.0 with this model.": lambda b: "temperature" in b,
    "Unrecognized request argument supplied: top_k": lambda b: "top_k" in b,
    "{'loc': ['body', 'stream_options'], 'msg': 'Extra inputs'}": lambda b: "stream_options" in b,
    "Unknown parameter: 'priority'.": lambda b: "priority" in b,
    "top_logprobs is not supported": lambda b: "top_logprobs" in b,
    "tools param requires --jinja flag": lambda b: "tools" in b,
    "System role not supported": lambda b: "system" in roles(b),
    "Unexpected role 'user' after role 'tool'": lambda b: ("tool", "user") in itertools.pairwise(roles(b)),
    "After the optional system message, conversation roles must alternate": lambda b: not alternates(b),
    "Conversation roles must alternate user/assistant/user/assistant/...": lambda b: "tool" in roles(b),
    "This model only supports single tool-calls at once!": lambda b: len(call_ids(b)) > 1,
    "Tool call IDs should be alphanumeric strings with length 9!": lambda b: (
        not all(re.fullmatch(r"[A-Za-z0-9]{9}", each) for each in call_ids(b))
    ),
}


def refusing(complaints, status=400):
    def answer(body):
        complaint = next((each for each in complaints if REFUSALS[each](body)), None)
        return json_answer({"error": {"message": complaint}}, status) if complaint else chat_answer("Yes.")

    return answer


async def answer(engine, request=TALK):
    return "".join([delta.text async for delta in engine(request)])


@pytest.mark.parametrize("status", [400, 500])
@pytest.mark.parametrize(
    "complaints", [*([each] for each in REFUSALS), list(REFUSALS)], ids=lambda c: c[0][:20]
)
async def test_each_turn_is_answered_and_only_the_first_is_asked_again(model_server, complaints, status):
    model_server.script["chat/completions"] = refusing(complaints, status)
    async with HttpEngine(model_server.url) as engine:
        assert await answer(engine) == "Yes."
        asked = len(model_server.chats)
        assert await answer(engine) == "Yes."
    assert asked > 1 and len(model_server.chats) == asked + 1
    body = model_server.chats[-1]
    assert body.get("max_tokens", body.get("max_completion_tokens")) == 50
    assert all(words in str(body) for words in ("Be brief.", "A pelican.", "And?"))
    assert call_ids(body) == [each["tool_call_id"] for each in body["messages"] if each["role"] == "tool"]


async def test_a_cure_that_brings_no_answer_is_not_kept(model_server):
    complaint = "temperature, tool call id, system role, roles must alternate"
    model_server.script["chat/completions"] = json_answer({"error": complaint}, 400)
    async with HttpEngine(model_server.url) as engine:
        with pytest.raises(ModelError, match=complaint):
            await answer(engine)
        model_server.script["chat/completions"] = chat_answer("Yes.")
        await answer(engine)
    assert model_server.chats[-1] == model_server.chats[0] and len(model_server.chats) < 10


async def test_a_field_that_the_user_set_is_not_given_up(model_server):
    model_server.script["chat/completions"] = refusing(["Unrecognized request argument supplied: top_k"])
    async with HttpEngine(model_server.url, extra_body={"top_k": 9}) as engine:
        with pytest.raises(ModelError, match="top_k"):
            await answer(engine)


async def test_a_template_in_this_process_may_refuse_a_role_too():
    async def chat(messages):
        if messages[0]["role"] == "system":
            raise ValueError("System role not supported")
        return "Be brief." * ("Be brief." in messages[0]["content"])

    assert await answer(as_engine(chat)) == "Be brief."


async def test_with_no_limit_none_is_sent(model_server):
    async with HttpEngine(model_server.url) as engine:
        await answer(engine, Request([Message("user", "Hello")]))
    assert "max_tokens" not in model_server.chats[0]
