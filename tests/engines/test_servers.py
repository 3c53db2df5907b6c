"""What each server tells of its model. tests/e2e runs the real ones."""

import pytest

from duplex import MediaLimitError, Message, Profile, Request, Tool
from duplex.chat import UNLIMITED
from duplex.engines import HttpEngine
from duplex.engines.tools import flattened
from tests.support.model_server import json_answer, says

HELLO = [Message("user", "Hello")]
SCHEMA = {
    "properties": {"size": {"$ref": "#/$defs/Size", "default": "s"}, "n": {"oneOf": [{"type": "integer"}]}},
    "$defs": {"Size": {"enum": ["s", "l"]}},
}


def as_ollama(server, *capabilities):
    server.script["models"] = json_answer({"data": [{"id": "all-minilm:latest"}, {"id": "m:latest"}]})
    server.script["/api/show"] = json_answer({"capabilities": ["completion", *capabilities]})
    server.script["/api/generate"] = json_answer({})
    server.script["/api/ps"] = json_answer({"models": [{"name": "m:latest", "context_length": 3000}]})


async def ask(engine, request):
    return "".join([delta.text async for delta in engine(request)])


async def test_ollama_is_asked_in_its_own_way(model_server):
    as_ollama(model_server, "tools", "thinking", "vision")
    async with HttpEngine(model_server.url) as engine:
        await ask(engine, Request(HELLO, tools=[Tool("f", parameters=SCHEMA)]))
        await ask(engine, Request(HELLO, tools=[Tool("f")], must_call=True))
    assert engine.profile == Profile(
        server="Ollama", context_tokens=3000, images=UNLIMITED, clips=0, tools=True, thinks=True
    )
    free, forced = model_server.chats
    assert (free["model"], free["reasoning_effort"], free["max_tokens"]) == ("m:latest", "none", 3000)
    assert free["tools"][0]["function"]["parameters"] == {
        "properties": {"size": {"enum": ["s", "l"], "default": "s"}, "n": {"anyOf": [{"type": "integer"}]}}
    }
    assert "Call one now." in forced["messages"][0]["content"]


async def test_a_picture_is_never_sent_to_a_model_that_would_ignore_it(model_server, picture):
    as_ollama(model_server)
    async with HttpEngine(model_server.url) as engine:
        with pytest.raises(MediaLimitError):
            await ask(engine, Request([Message("user", [picture, "What is it?"])]))
    assert not model_server.chats


async def test_llama_cpp_tells_of_a_template_with_no_tools_that_opens_a_thought(model_server):
    model_server.script["models"] = json_answer({"data": [{"id": "m", "owned_by": "llamacpp"}]})
    props = {"default_generation_settings": {"n_ctx": 999}, "chat_template": "{{ '</think>' }}"}
    model_server.script["/props"] = json_answer(
        props | {"chat_template_caps": {"supports_tool_calls": False}}
    )
    model_server.script["/apply-template"] = json_answer({"prompt": "Hello<think>\n"})
    model_server.script["chat/completions"] = (
        200,
        "text/event-stream",
        [says("Hm."), says("</think>Hi.", "stop")],
    )
    async with HttpEngine(model_server.url, extra_body={"chat_template_kwargs": {"mine": 1}}) as engine:
        assert await ask(engine, Request(HELLO, tools=[Tool("f")])) == "Hi."
    assert engine.profile == Profile(server="llama.cpp", context_tokens=999, tools=False, thinks=True)
    (body,) = model_server.chats
    assert "tools" not in body and "<tools>" in body["messages"][0]["content"]
    assert body["chat_template_kwargs"] == {"enable_thinking": False, "thinking": False, "mine": 1}


async def test_lm_studio_tells_the_context_that_is_loaded(model_server):
    model_server.script["models"] = json_answer({"data": [{"id": "m"}]})
    entry = {
        "key": "m",
        "capabilities": {"vision": False},
        "loaded_instances": [{"config": {"context_length": 7}}],
    }
    model_server.script["/api/v1/models"] = json_answer({"models": [entry]})
    async with HttpEngine(model_server.url) as engine:
        assert engine.profile == Profile(server="LM Studio", context_tokens=7, images=0)


@pytest.mark.parametrize("told", [[], "text", {"capabilities": None}, {"models": [7]}, {"error": "no route"}])
async def test_a_server_that_tells_nothing_still_answers(model_server, told):
    model_server.script["models"] = json_answer({"data": [{"id": "m"}]})
    model_server.script |= dict.fromkeys(["/api/show", "/api/v1/models", "/props"], json_answer(told))
    async with HttpEngine(model_server.url) as engine:
        assert (engine.profile, await ask(engine, Request(HELLO))) == (Profile(), "Hello there.")


def test_a_schema_that_refers_to_itself_or_to_nothing_is_cut_short():
    tree = {
        "properties": {name: {"$ref": "#"} for name in "abcdefghijklmnopqrstuvwxyz"}
        | {"lost": {"$ref": "#/no"}}
    }
    text = str(flattened(tree))
    assert "$ref" not in text and len(text) < 100_000
