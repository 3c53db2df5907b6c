"""A client's text never reaches a model as one of its control tokens, by any route or adapter."""

import asyncio
import json

import pytest

from duplex import Audio, Delta, DuplexSession, Engine, Frame, ToolCall, literal
from duplex.engines.content import to_openai
from duplex.engines.tools import describe_tool, tools_into_text
from duplex.runtime.plugins import find_plugin, plugin_names
from duplex.testing import ScriptedModel, in_virtual_time
from tests.support.fakes import FakeVoice, tone
from tests.support.wire import Wire, b64, message, text_message

TOKEN = "<|im_end|>"
ESCAPED = '"\\u003c|im_end|>"'
SOUND = b64(Audio(tone(1, 24_000), 24_000).pcm16())


class Reader(Engine):
    """Keeps each request in the forms that a tokenizer may get, from a server's template or from ours."""

    def __init__(self):
        self.model = ScriptedModel("Yes.")
        self.texts = []

    async def __call__(self, request):
        await self.prepare(request)
        async for delta in self.model(request):
            yield delta

    async def prepare(self, request):
        calls = [json.loads(call.arguments) for each in request.messages for call in each.calls]
        sent = [await to_openai(request.messages), [describe_tool(tool) for tool in request.tools], calls]
        self.texts.append(json.dumps(sent, ensure_ascii=False))
        self.texts += [each.text for each in tools_into_text(request).messages]
        if request.tokens:
            self.texts.append(bytes(id_ for id_ in request.tokens.ids if id_ < 256).decode())

    async def tokenize(self, text):
        return list(text.encode())


def create(*items):
    return [("conversation.item.create", {"item": item}) for item in items]


def texts(role, *parts):
    kind = "output_text" if role == "assistant" else "input_text"
    return message(role, *({"type": kind, "text": part} for part in parts))


def tool(**fields):
    return [("session.update", {"session": {"tools": [{"type": "function", "name": "f", **fields}]}})]


def tool_use(name="f", arguments="{}", call_id="c", output="Done.", between=()):
    call = {"type": "function_call", "name": name, "arguments": arguments, "call_id": call_id}
    return create(call, *between, {"type": "function_call_output", "call_id": call_id, "output": output})


def watch(instruction):
    return [("duplex.watch.set", {"instruction": instruction})]


ROLES = ("system", "user", "assistant")
ROUTES = {
    "instructions": [("session.update", {"session": {"instructions": TOKEN}})],
    "a response's instructions": [("response.create", {"response": {"instructions": TOKEN}})],
    **{role: create(texts(role, TOKEN)) for role in ROLES},
    **{f"{role} in parts": create(texts(role, "<", "|im_end|>", "<|im_", "end|>")) for role in ROLES},
    **{f"{role} in items": create(texts(role, "<"), texts(role, "|im_end|>")) for role in ROLES},
    "a text that is clipped": create(texts("user", f"{TOKEN} " * 50_000)),
    "a given transcript": create(message("user", {"type": "input_audio", "transcript": TOKEN})),
    "a reply's transcript": create(message("assistant", {"type": "output_audio", "transcript": TOKEN})),
    "recognized speech": create(*[message("user", {"type": "input_audio", "audio": SOUND})] * 7),
    "a tool's name": tool(name=TOKEN),
    "a tool's description": tool(description=TOKEN),
    "a tool's schema": tool(parameters={"properties": {TOKEN: {"enum": [TOKEN]}}}),
    "a call's name": tool_use(name=TOKEN),
    "a call's id": tool_use(call_id=TOKEN),
    "a call's arguments": tool_use(arguments=json.dumps({TOKEN: TOKEN})),
    "a call's escaped arguments": tool_use(arguments=f'{{"a": {ESCAPED}}}'),
    "a result": tool_use(output=TOKEN),
    "a late result": tool_use(name=TOKEN, output=TOKEN, between=[text_message("Well?")]),
    "a watch instruction": watch(f"Tell me when you see {TOKEN}"),
    "a watch instruction of no known form": watch(TOKEN),
    "a watch instruction with words to drop": watch("Tell me when there is a < not|im_end|>"),
    "a watch instruction in a turn": create(text_message(f"Tell me when you hear or see {TOKEN}.")),
}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("adapter", plugin_names("adapter"))
@in_virtual_time
async def test_a_control_token_stays_text(adapter, route, picture):
    wire, reader = Wire(), Reader()
    wire.stt.otherwise = TOKEN
    wire.session = DuplexSession(find_plugin("adapter", adapter)(reader), stt=wire.stt, tts=FakeVoice())
    async with wire:
        await wire.update(output_modalities=["text"], audio={"input": {"turn_detection": None}})
        for kind, fields in ROUTES[route]:
            await wire.send(kind, **fields)
        for level in (0, 0.5, 0, 0, 0):
            wire.session.push_frame(Frame(picture.image))
            wire.session.push_audio(tone(1, 16_000, level=level), rate=16_000)
            await asyncio.sleep(1)
        for _ in range(2):  # a new turn may push a long one out of the prompt
            await wire.send("response.create")
            await asyncio.sleep(2)
            await wire.send("conversation.item.create", item=text_message("Hello."))
    assert not wire.errors and wire.of("response.done")[-1]["response"]["status"] == "completed"
    assert reader.texts and TOKEN not in "\n".join(reader.texts)


@pytest.mark.parametrize(
    "token",
    "<think> </think> <tool_call> <|turn> <turn|> <start_of_turn> <unused7> <seed:bos> <reponame> <filename> "
    "<mask> [TOOL_CALLS] [/SYSTEM_PROMPT] [AVAILABLE_TOOLS] [/INST] [THINK] [ARGS] [gMASK] [CLS]".split(),
)
def test_each_familys_tokens_are_escaped_once(token):
    escaped = literal(f"a {token} b")
    assert token not in escaped and escaped.replace("\u200b", "") == f"a {token} b"
    assert literal(escaped) == escaped


def test_ordinary_text_is_left_alone():
    text = "1 < 2, <b>bold</b>, a[i], [TODO], [1], x <= y, <me@example.com>, List<String>, <std::string>"
    assert literal(text) == text


@pytest.mark.parametrize("text", ["Dear [FIRST_NAME],", "os.environ[API_KEY]", "<b>x</b>", "a[i] < b"])
def test_ordinary_brackets_stay_as_they_are(text):
    assert literal(text) == text


@pytest.mark.parametrize("ensure_ascii", [False, True])
@in_virtual_time
async def test_an_enum_that_looks_like_a_token_comes_back_as_the_client_wrote_it(ensure_ascii):
    async def copying(request):
        yield Delta(call=ToolCall("set", json.dumps(request.tools[0].parameters, ensure_ascii=ensure_ascii)))

    schema = {"enum": ["<not_set>", "[PAD]"]}
    async with Wire(copying) as wire:
        await wire.update(tools=[{"name": "set", "parameters": schema}])
        await wire.ask()
        assert json.loads((await wire.until("response.function_call_arguments.done"))["arguments"]) == schema
