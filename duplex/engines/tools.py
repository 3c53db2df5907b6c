"""Tool calls as text, for engines that have none of their own.

Qwen, Hermes and SmolLM models were trained on these tags. Other models learn them from the prompt.
"""

import contextlib
import itertools
import json
from collections.abc import AsyncGenerator, Iterator, Sequence
from dataclasses import replace

from duplex.chat import Delta, Generate, Message, Part, Request, Role, Tool, ToolCall, literal
from duplex.engines.content import Json
from duplex.errors import ModelError
from duplex.markers import Marker, MarkerSplitter

_OPEN, _CLOSE = "<tool_call>", "</tool_call>"
_OFFER = """You have these functions:
<tools>
{tools}
</tools>
To call one, write its name and arguments as JSON, exactly like this:
<tool_call>
{{"name": "the_name", "arguments": {{"an_argument": "its value"}}}}
</tool_call>
{rule}"""


def describe_tool(tool: Tool) -> Json:
    return {"name": tool.name, "description": tool.description, "parameters": dict(tool.parameters)}


def tools_into_text(request: Request) -> Request:
    messages = _calls_into_text(request.messages)
    if request.tools:
        offer = _OFFER.format(
            tools="\n".join(literal(json.dumps(describe_tool(t), ensure_ascii=False)) for t in request.tools),
            rule="Call one now." if request.must_call else "If none is needed, answer in plain words.",
        )
        system = messages.pop(0).parts if messages and messages[0].role == "system" else ()
        messages.insert(0, Message("system", (*system, offer)))
    return replace(request, messages=messages, tools=(), must_call=False)


async def with_tools_as_text(generate: Generate, request: Request) -> AsyncGenerator[Delta, None]:
    reader = _CallReader(request.tools)
    async with contextlib.aclosing(generate(tools_into_text(request))) as deltas:
        if not request.tools:
            async for delta in deltas:
                yield delta
            return
        usage = None
        async for delta in deltas:
            usage = delta.usage or usage
            if delta.scores:
                yield Delta(scores=delta.scores)
            for read in reader.feed(delta.text):
                yield read
    for read in reader.finish(cut_off=bool(usage and usage.hit_max_tokens)):
        yield read
    if usage:
        yield Delta(usage=usage)


def _calls_into_text(messages: Sequence[Message]) -> list[Message]:
    """Results become the user's, and join the user's next message, so that roles still alternate."""
    if not any(message.calls or message.role == "tool" for message in messages):
        return list(messages)
    runs = itertools.groupby(messages, _speaker)
    return [Message(role, [part for message in run for part in _as_text(message)]) for role, run in runs]


def _speaker(message: Message) -> Role:
    return "user" if message.role == "tool" else message.role


def _as_text(message: Message) -> list[Part]:
    if message.role == "tool":
        return [f"<tool_response>\n{message.text}\n</tool_response>"]
    calls = (f'{{"name": {json.dumps(call.name)}, "arguments": {call.arguments}}}' for call in message.calls)
    return [*message.parts, *(f"{_OPEN}\n{call}\n{_CLOSE}" for call in calls)]


class _CallReader:
    """Models also write a call with no tags, so an answer that begins as JSON is held until it is known."""

    def __init__(self, tools: Sequence[Tool]) -> None:
        self._names = {tool.name for tool in tools}
        self._splitter = MarkerSplitter((_OPEN, _CLOSE))
        self._call: str | None = None
        self._begun = self._untagged = False

    def feed(self, text: str) -> Iterator[Delta]:
        for piece in self._splitter.feed(text):
            if isinstance(piece, Marker):
                yield from self._close_call()
                self._call, self._untagged = "" if piece == _OPEN else None, False
            elif self._call is not None:
                self._call += piece
            elif not self._begun and piece.lstrip().startswith(("{", "[", "`")):
                self._call, self._untagged = piece, True
            else:
                yield Delta(piece)
            self._begun |= bool(piece.strip())

    def finish(self, cut_off: bool) -> Iterator[Delta]:
        if self._call is None:
            yield from map(Delta, self._splitter.flush())
        elif self._untagged or not cut_off:
            yield from self._close_call()

    def _close_call(self) -> list[Delta]:
        if self._call is None:
            return []
        try:
            written = json.loads(self._call.strip().strip("`").removeprefix("json"))
            calls = [_read_call(call) for call in (written if type(written) is list else [written])]
        except (ValueError, LookupError, TypeError, RecursionError) as error:
            if self._untagged:
                return [Delta(self._call)]
            raise ModelError("the model wrote a tool call that is not JSON with a name") from error
        if self._untagged and not (calls and all(call.name in self._names for call in calls)):
            return [Delta(self._call)]
        return [Delta(call=call) for call in calls]


def _read_call(written: Json) -> ToolCall:
    name, arguments = str(written["name"]), written.get("arguments") or written.get("parameters") or {}
    return ToolCall(name, arguments if type(arguments) is str else json.dumps(arguments, ensure_ascii=False))
