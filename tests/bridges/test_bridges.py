"""Each bridge, against a real counterpart on loopback."""

import asyncio
import functools
import itertools
import shlex
import sys
import threading

import psutil
import pydantic
import pytest
from mcp import MCPError
from starlette.applications import Starlette
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from duplex import BridgeError, DuplexError, Message, Request, SetupError, Tool, ToolContext
from duplex.bridge import bridge_for
from duplex.engines import HttpEngine
from duplex_bridges import FunctionBridge, McpBridge
from tests.support import mcp_server
from tests.support.hosting import hosting
from tests.support.model_server import DROP, chat_answer, json_answer, sse

MCP_COMMAND = shlex.join([sys.executable, mcp_server.__file__])


async def run(bridge, name, frames=(), **arguments):
    tool = next(tool for tool in bridge.tools if tool.name == name)
    return await bridge.run(tool, arguments, ToolContext("sess_test", frames))


async def ask(bridge, question, frames=()):
    return await bridge.run(bridge.delegate, {"question": question}, ToolContext("sess_test", frames))


def images_in(body):
    content = body["messages"][-1]["content"]
    return 0 if isinstance(content, str) else sum(part["type"] == "image_url" for part in content)


@pytest.mark.parametrize("most_images", [9, 1, 0])
async def test_chat_asks_with_as_many_frames_as_the_model_takes(model_server, picture, most_images):
    refusal = json_answer({"error": {"message": f"At most {most_images} image(s) may be provided"}}, 400)
    model_server.script["chat/completions"] = lambda body: (
        refusal if images_in(body) > most_images else chat_answer("<think>Hm.</think>A circle.")
    )
    async with bridge_for(f"chat:{model_server.url}", api_key="key", model="big") as bridge:
        assert await ask(bridge, "What is it?", (picture,) * 6) == "A circle."
    request = model_server.requests[-1]
    assert images_in(request["body"]) == min(4, most_images) and "What is it?" in str(
        request["body"]["messages"]
    )
    assert (request["body"]["model"], request["headers"]["Authorization"]) == ("big", "Bearer key")


@pytest.mark.parametrize(
    "answer", [json_answer({"answer": "Red."}), (200, "text/plain", [b"Re", b"d."]), json_answer("Red.")]
)
async def test_http_posts_the_question_and_frames(model_server, picture, answer):
    model_server.script["ask"] = answer
    async with bridge_for(f"{model_server.url}/ask") as bridge:
        assert await ask(bridge, "Color?", (picture,)) == "Red."
    body = model_server.requests[-1]["body"]
    assert body["question"] == "Color?" and body["frames"][0].startswith("data:image/jpeg;base64,")


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (json_answer({"error": "busy"}, 503), "503: busy"),
        (json_answer({"text": "Red."}), "neither"),
        ((200, "text/html", [b"<html>"]), "neither"),
        ((200, "text/plain", [b"x" * 2**21]), "over 1 MiB"),
        ((200, "text/plain", [DROP]), "broke"),
    ],
)
async def test_http_names_a_failure_once_and_keeps_its_url_secret(model_server, answer, cause, caplog):
    model_server.script["hidden"] = answer
    async with bridge_for(
        f"http:{model_server.url.replace('//', '//me:hidden@')}/hidden?key=hidden"
    ) as bridge:
        with pytest.raises(DuplexError, match=cause) as failure:
            await ask(bridge, "Color?")
    assert "hidden" not in str(failure.value) + caplog.text and len(model_server.requests) == 1
    if failure.value.code == "bridge_error":
        assert "127.0.0.1" not in str(failure.value) and "127.0.0.1" in caplog.text


class Oracle:
    async def __call__(self, question):
        return f"{question}!"


@pytest.mark.parametrize(
    "function",
    [
        lambda q: f"{q}!",
        Oracle(),
        functools.partial(lambda mark, question: question + mark, "!"),
        lambda s, /: s + "!",
    ],
)
async def test_any_callable_takes_a_question(function):
    assert await ask(FunctionBridge(function), "Why") == "Why!"


async def test_functions_are_tools_with_checked_arguments(picture):
    def scale(json: float, frames, times: int = 2):
        """Scales a number."""
        return {
            "value": json * times,
            "frames": len(frames),
            "on_the_loop": threading.current_thread() is loop,
        }

    loop, bridge = threading.current_thread(), FunctionBridge([scale, Oracle()])
    assert not bridge.delegate and bridge.tools[0].description == "Scales a number."
    assert list(bridge.tools[0].parameters["properties"]) == ["json", "times"]
    result = await run(bridge, "scale", (picture,), json="1.5")
    assert result == '{"value":3.0,"frames":1,"on_the_loop":false}'
    with pytest.raises(BridgeError, match=r"^an argument is wrong: json: Field required"):
        await run(bridge, "scale")


async def test_a_function_that_blocks_can_be_given_up_on():
    release = threading.Event()
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(ask(FunctionBridge(lambda question: release.wait(60)), "?"), 0.05)
    release.set()


async def test_a_function_is_found_in_a_file_or_a_module(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "my tools.py").write_text("import sys\ndef ask(question):\n    sys.exit(1)\n")
    with pytest.raises(BridgeError, match="tried to exit"):
        await ask(bridge_for(f"function:{tmp_path / 'my tools.py'}:ask"), "?")
    assert await ask(bridge_for("function:string:capwords"), "a b") == "A B"


async def check_the_shop(bridge):
    assert [tool.name for tool in bridge.tools] == ["add", "search", "refuse", "stall", "crash", "buy"]
    assert [tool.name for tool in bridge.tools if tool.read_only] == ["search"]
    assert (bridge.tools[0].description, bridge.tools[0].parameters["required"]) == (
        "Adds two numbers.",
        ["a", "b"],
    )
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(run(bridge, "stall"), 0.2)
    with pytest.raises(BridgeError, match=r"^refuse failed: .*out of stock"):
        await run(bridge, "refuse")
    assert await asyncio.gather(*(run(bridge, "add", a=a, b=2) for a in range(3))) == ["2", "3", "4"]


async def test_mcp_over_a_command_survives_a_crash_and_leaves_no_process():
    before = psutil.Process().children()
    async with bridge_for(f"mcp:{MCP_COMMAND}", question_tool="search", env={"SUFFIX": "!"}) as bridge:
        await check_the_shop(bridge)
        with pytest.raises(MCPError):
            await run(bridge, "crash")
        assert await ask(bridge, "tea") == "Found tea!."
    assert psutil.Process().children() == before


@pytest.mark.parametrize(("shared", "cart"), [(False, "rice"), (True, "tea, jam, rice")])
async def test_each_call_has_its_own_mcp_session_unless_the_operator_shares_one(shared, cart):
    before = psutil.Process().children()
    async with McpBridge(MCP_COMMAND, shared=shared) as bridge:
        async with bridge.open("sess_a") as first:
            assert [await run(first, "buy", thing=thing) for thing in ("tea", "jam")] == ["tea", "tea, jam"]
        assert len(psutil.Process().children()) == len(before) + shared
        async with bridge.open("sess_b") as second:
            assert await run(second, "buy", thing="rice") == cart


@pytest.mark.parametrize("code", [-32600, -32001, -32000, None])
async def test_mcp_connects_afresh_to_a_server_that_has_forgotten_its_session(code):
    sessions, numbers, runs = set(), itertools.count(), []

    async def serve(request):
        body = await request.json()
        if (session := request.headers.get("mcp-session-id")) and session not in sessions:
            error = {"jsonrpc": "2.0", "id": body.get("id"), "error": {"code": code, "message": "Who?"}}
            return JSONResponse(error, 404) if code else Response(status_code=404)
        match body["method"]:
            case "initialize":
                sessions.add(session := str(next(numbers)))
                about = {"serverInfo": {"name": "old", "version": "1"}, "capabilities": {"tools": {}}}
                result = {"protocolVersion": "2025-06-18", **about}
            case "tools/list":
                result = {"tools": [{"name": "ping", "inputSchema": {"type": "object"}}]}
            case "tools/call":
                runs.append(session)
                result = {"content": [{"type": "text", "text": "pong"}]}
            case _:
                return Response(status_code=400 if "id" in body else 202)
        answer = {"jsonrpc": "2.0", "id": body["id"], "result": result}
        return JSONResponse(answer, headers={"mcp-session-id": session})

    async with (
        hosting(Starlette(routes=[Route("/mcp", serve, methods=["POST"])])) as address,
        McpBridge(f"{address}/mcp") as bridge,
        bridge.open("sess_a") as own,
    ):
        assert await run(own, "ping") == "pong"
        sessions.clear()
        assert await run(own, "ping") == "pong"
    assert len(set(runs)) == len(runs) == 2


async def test_mcp_over_http():
    async with hosting(mcp_server.make_server().streamable_http_app()) as address:
        async with McpBridge(f"{address}/mcp") as bridge:
            assert not bridge.delegate, "no tool is guessed for a plain question"
            await check_the_shop(bridge)
        with pytest.raises(SetupError, match="cannot use the MCP server"):
            await McpBridge(f"{address}/elsewhere").__aenter__()


@pytest.mark.parametrize(
    ("spec", "options", "cause"),
    [
        ("chat", {}, "KIND:TARGET"),
        ("mail:me", {}, "choose from chat, function, http, mcp"),
        ("chat:http://127.0.0.1:9", {}, "cannot connect"),
        ("chat:http://127.0.0.1:9", {"modle": "x"}, "no argument 'modle'"),
        ("http:nowhere", {}, "not an http"),
        ("function:missing.py:f", {}, "cannot load 'missing.py'"),
        ("function:string:missing", {}, "nothing called 'missing'"),
        ("function:string:digits", {}, "must be a function"),
        ("function:string:capwords", {"question_tool": "other"}, "question_tool 'other'"),
        ("mcp:no-such-program --key=hidden", {}, "no-such-program"),
        (f"mcp:{sys.executable} -c pass", {}, "cannot use the MCP server"),
    ],
)
async def test_a_wrong_spec_is_named(spec, options, cause, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    with pytest.raises(SetupError, match=cause) as failure:
        await bridge_for(spec, **options).__aenter__()
    assert "hidden" not in str(failure.value)


async def calls_from(model_server, **request):
    async with HttpEngine(model_server.url) as engine:
        for _ in range(2):
            deltas = [d async for d in engine(Request([Message("user", "Go")], tools=[Tool("f")], **request))]
    return [(delta.call.name, delta.call.arguments) for delta in deltas if delta.call]


async def test_a_servers_tool_calls_are_joined_from_their_pieces(model_server):
    pieces = [
        {"index": 0, "id": "a", "function": {"name": "f", "arguments": ""}},
        {"index": 1, "id": "b", "function": {"name": "g"}},
        {"index": 0, "function": {"arguments": '{"x"'}},
        {"index": 0, "function": {"name": None, "arguments": ": 1}"}},
    ]
    steps = [sse({"choices": [{"delta": {"tool_calls": [piece]}}]}) for piece in pieces]
    model_server.script["chat/completions"] = (200, "text/event-stream", [*steps, sse("[DONE]")])
    assert await calls_from(model_server, must_call=True) == [("f", '{"x": 1}'), ("g", "{}")]
    body = model_server.requests[-1]["body"]
    assert (body["tools"][0]["function"]["name"], body["tool_choice"]) == ("f", "required")


async def test_fields_that_a_server_refuses_are_left_out_from_then_on(model_server):
    def answer(body):
        if "priority" in body:
            return json_answer({"error": {"message": "Unrecognized request argument: priority"}}, 400)
        if "tools" in body:
            return json_answer({"error": {"message": "this model does not support tools"}}, 400)
        return chat_answer('<tool_call>[{"name": "f", "arguments": {"x": 1}}]')

    model_server.script["chat/completions"] = answer
    assert await calls_from(model_server, priority=5) == [("f", '{"x": 1}')]
    assert len(model_server.requests) == 1 + 3 + 1
    assert "<tools>" in model_server.requests[-1]["body"]["messages"][0]["content"]


async def test_a_signature_keeps_its_secrets_defaults_and_known_types():
    def send(count: "int", frames: "list[Unimported]", key, limit: int = pydantic.Field(3, ge=1)):  # noqa: F821
        return [count + limit, key]

    bridge = FunctionBridge(functools.partial(send, key="hidden"))
    assert list(bridge.tools[0].parameters["properties"]) == ["count", "limit"]
    assert await run(bridge, "send", count="1") == '[4,"hidden"]'
    for wrong in ({"key": "other"}, {"limit": 0}):
        with pytest.raises(BridgeError, match=next(iter(wrong))):
            await run(bridge, "send", count=1, **wrong)


async def test_chat_never_gives_unfinished_thinking_as_its_answer(model_server):
    model_server.script["chat/completions"] = chat_answer("<think>Let me see")
    async with bridge_for(f"chat:{model_server.url}") as bridge:
        assert await ask(bridge, "Why?") == ""


@pytest.mark.parametrize("options", [{}, {"confirm": False}])
async def test_an_mcp_tool_asks_first_unless_it_is_read_only(options):
    async with McpBridge(MCP_COMMAND, **options) as bridge:
        asks = {tool.name: tool.asks_first for tool in bridge.tools}
    assert (asks["buy"], asks["search"]) == (not options, False)
