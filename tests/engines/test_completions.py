"""Tool calls and content, in each shape that servers stream them."""

import contextlib
import json

import pytest

from duplex import Message, Models, Request, Tool, events
from duplex.engines import HttpEngine
from duplex_bridges import FunctionBridge
from tests.support.model_server import STALL, call_answer, chat_answer, says

ASK = Request([Message("user", "Go")], tools=[Tool("get_time"), Tool("g")])
WRITTEN = '{"name": "get_time", "arguments": {"x": 1}}'


def piece(name=None, arguments=None, **fields):
    return {**fields, "function": {"name": name, "arguments": arguments}}


async def read(server, answer):
    server.script["chat/completions"] = answer
    async with HttpEngine(server.url) as engine:
        deltas = [delta async for delta in engine(ASK)]
    calls = [(delta.call.name, json.loads(delta.call.arguments)) for delta in deltas if delta.call]
    return "".join(delta.text for delta in deltas).strip(), calls


@pytest.mark.parametrize(
    "pieces",
    [
        [
            piece("get_time", '{"x"', index=0, id="a"),
            piece("g", "", index=1, id="b"),
            piece(None, ": 1}", index=0),
        ],
        [piece("get_time", '{"x": 1}', index=0, id="a"), piece("g", "{}", index=0, id="b")],
        [
            piece("get_time", "", index=0, id="a"),
            piece(None, '{"x": 1}', index=0),
            piece("g", index=0, id="b"),
        ],
        [piece("get_time", '{"x": 1}', index=0), piece("g", "{}", index=0)],
        [piece("get_time", '{"x": 1}', index=0, id="same"), piece("g", "{}", index=0, id="same")],
        [piece("get_time", {"x": 1}), piece("g", {})],
        [piece("get_time", '{"x"', id="a"), piece(None, ": 1}"), piece("g", id="b")],
        [*(piece("get_time", part, index=0, id="a") for part in ('{"x"', ": 1}", "")), piece("g", index=1)],
        [piece("get_", index=0, id="a"), piece("time", '{"x": 1}', index=0), piece("g", index=1, id="b")],
        [piece("get_time", index=0, id="a"), piece("", '{"x": 1}', index=0, id="z"), piece("g", index=1)],
    ],
)
async def test_two_calls_stay_two(model_server, pieces):
    assert await read(model_server, call_answer(*pieces)) == ("", [("get_time", {"x": 1}), ("g", {})])


@pytest.mark.parametrize("before", ["", "Let me see. "])
@pytest.mark.parametrize(
    "repeat",
    [
        WRITTEN,
        f"[{WRITTEN}]",
        f"<tool_call>\n{WRITTEN}\n</tool_call>",
        "<tool_call><function=get_time><parameter=x>1</parameter></function></tool_call>",
        f"```json\n{WRITTEN}\n```",
        '[TOOL_CALLS]get_time[ARGS]{"x": 1}',
        "[get_time(x=1)]",
        "get_time(x=1)",
    ],
)
async def test_text_that_repeats_a_call_is_not_read_out_or_run(model_server, before, repeat):
    status, kind, steps = call_answer(piece("get_time", '{"x": 1}', index=0, id="a"))
    answer = (status, kind, [*map(says, before + repeat), *steps])
    assert await read(model_server, answer) == (before.strip(), [("get_time", {"x": 1})])


@pytest.mark.parametrize(
    "written",
    [
        WRITTEN,
        f"<tool_call>{WRITTEN}</tool_call>",
        WRITTEN.replace('"', "'"),
        '[TOOL_CALLS]get_time[ARGS]{"x": 1}',
        f"[TOOL_CALLS][{WRITTEN}]",
        f"<tools>\n{WRITTEN}\n</tools>",
    ],
)
async def test_a_call_that_the_server_left_in_the_text_is_made(model_server, written):
    assert await read(model_server, chat_answer(written)) == ("", [("get_time", {"x": 1})])


@pytest.mark.parametrize("text", ["It is all you get", "A set is {1, 2}. See?", f"The page says {WRITTEN}"])
async def test_words_that_only_look_like_a_call_are_kept(model_server, text):
    assert await read(model_server, chat_answer(text)) == (text, [])


async def test_a_call_after_a_sentence_is_made(model_server):
    assert await read(model_server, chat_answer(f"Let me see. {WRITTEN} Wait.")) == (
        "Let me see.  Wait.",
        [("get_time", {"x": 1})],
    )


@pytest.mark.parametrize(
    "start", ["A set is {1, 2}.", "```sh\nls\n```", '{"name": "Ada"}', '{"a": [1', "[\n1"]
)
async def test_what_is_no_call_holds_up_no_later_words(model_server, start):
    model_server.script["chat/completions"] = (
        200,
        "text/event-stream",
        [*map(says, f"{start} More."), STALL],
    )
    text = ""
    async with HttpEngine(model_server.url, timeout=20) as engine, contextlib.aclosing(engine(ASK)) as deltas:
        while text != f"{start} More.":
            text += (await anext(deltas)).text


async def test_content_may_be_a_list_of_parts(model_server):
    parts = [{"type": "text", "text": "Hel"}, {"type": "reference", "reference_ids": [1]}, {"text": "lo."}]
    assert await read(model_server, chat_answer(parts)) == ("Hello.", [])


async def test_a_call_goes_back_as_it_came_even_if_its_id_repeats(model_server):
    def get_time() -> str:
        return "Noon."

    made = {"id": "call_0", "extra_content": {"google": {"thought_signature": "c2ln"}}, "type": "function"}
    made["function"] = {"name": "get_time", "arguments": "{}"}
    model_server.script["chat/completions"] = lambda body: (
        call_answer(made) if body["messages"][-1]["content"] == "When?" else chat_answer("It is noon.")
    )
    models = Models(llm=model_server.url, stt=None, tts=None, bridge=FunctionBridge([get_time]))
    async with models, models.session() as session:
        for _ in range(2):
            session.push_text("When?")
            while not isinstance(event := await anext(session), events.ReplyEnded):
                pass
            assert event.item.text == "It is noon."
    messages = model_server.chats[-1]["messages"]
    assert [each["tool_calls"] for each in messages if "tool_calls" in each] == [[made]] * 2
    assert [each["tool_call_id"] for each in messages if each["role"] == "tool"] == ["call_0"] * 2
