"""Tools for a model's server, and tool calls as text for engines that have none of their own.

Qwen, Hermes and SmolLM models were trained on these tags. Other models learn them from the prompt.
"""

import contextlib
import functools
import itertools
import json
import operator
from collections.abc import AsyncGenerator, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from duplex.chat import Delta, Message, Part, Request, Role, Tool, ToolCall, literal
from duplex.engines.content import Json
from duplex.errors import ModelError
from duplex.markers import Marker, MarkerSplitter

_OPEN, _CLOSE = "<tool_call>", "</tool_call>"
_STARTS = (_OPEN, "[TOOL_CALLS]", "<|python_tag|>")
_DOUBTFUL_STARTS = ("{", "[{", "[\n", "[ {", "```", "<function=")
_MOST_REFS = 100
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


def flattened(schema: Json) -> Json:
    """The schema with its local $refs written out, and anyOf for oneOf. A recursive one is cut short."""
    refs_left = itertools.count(_MOST_REFS, -1)

    def flat(node: Any, path: tuple[str, ...]) -> Any:
        if isinstance(node, list):
            return [flat(each, path) for each in node]
        if not isinstance(node, dict):
            return node
        rest = {"anyOf" if name == "oneOf" else name: value for name, value in node.items()}
        reference, target = rest.pop("$ref") if isinstance(rest.get("$ref"), str) else None, {}
        if reference and reference not in path and next(refs_left) > 0:
            with contextlib.suppress(LookupError, TypeError, ValueError):
                target = dict(
                    flat(
                        functools.reduce(operator.getitem, reference.split("/")[1:], schema),
                        (*path, reference),
                    )
                )
        return target | {name: flat(value, path) for name, value in rest.items()}

    return dict(flat({name: schema[name] for name in schema if name not in ("$defs", "definitions")}, ("#",)))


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


async def with_written_calls(
    answer: AsyncGenerator[Delta, None], tools: Sequence[Tool], is_only_way: bool
) -> AsyncGenerator[Delta, None]:
    """Reads calls out of the text. Unless that `is_only_way`, they count only if the server sends none."""
    reader, usage = _CallReader(tools, is_only_way), None
    async with contextlib.aclosing(answer):
        async for delta in answer:
            usage = delta.usage or usage
            if delta.scores or delta.call:
                reader.sent += [delta.call.name] if delta.call else []
                yield Delta(call=delta.call, scores=delta.scores)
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


@dataclass
class _Written:
    text: str
    is_tagged: bool
    is_first: bool  # nothing was said before it


class _CallReader:
    """Models also write a call with no tags, so text that may be one is held until that is known."""

    def __init__(self, tools: Sequence[Tool], is_only_way: bool) -> None:
        self._names = {tool.name for tool in tools}
        self._is_only_way = is_only_way
        as_code = [f"{bracket}{name}(" for name in self._names if not is_only_way for bracket in ("[", "")]
        self._splitter = MarkerSplitter((*_STARTS, _CLOSE, *_DOUBTFUL_STARTS, *as_code))
        self._open: _Written | None = None
        self._closed: list[_Written] = []
        self._begun = False
        self.sent: list[str] = []  # the tools that the server itself called

    def feed(self, text: str) -> Iterator[Delta]:
        for piece in self._splitter.feed(text):
            if piece in (*_STARTS, _CLOSE):
                self._close()
                self._open = None if piece == _CLOSE else _Written("", is_tagged=True, is_first=False)
            elif self._open:
                self._open.text += piece
            elif isinstance(piece, Marker) or (not self._begun and piece.lstrip().startswith("`")):
                self._open = _Written(piece, is_tagged=False, is_first=not self._begun)
            else:
                yield Delta(piece)
            self._begun |= bool(piece.strip())
        while self._closed and self._is_only_way:
            yield from self._read(self._closed.pop(0))

    def finish(self, cut_off: bool) -> Iterator[Delta]:
        rest = self._splitter.held
        rest = "" if len(rest) > 1 and rest.startswith("<") else rest  # a tag that was cut off
        if self._open:
            self._open.text, rest = self._open.text + rest, ""
            if not (cut_off and self._open.is_tagged):
                self._close()
        for written in self._closed:
            yield from self._read(written)
        if rest:
            yield Delta(rest)

    def _close(self) -> None:
        self._closed += [self._open] if self._open else []

    def _read(self, written: _Written) -> list[Delta]:
        """A call with no tags after other words may be only a quotation, so it is never made."""
        if self.sent and (written.is_tagged or any(name in written.text for name in self.sent)):
            return []
        try:
            value = json.loads(written.text.strip().strip("`").removeprefix("json"))
            calls = [_read_call(call) for call in (value if type(value) is list else [value])]
        except (ValueError, LookupError, TypeError, RecursionError) as error:
            if written.is_tagged:
                raise ModelError("the model wrote a tool call that is not JSON with a name") from error
            calls = []
        if written.is_tagged or (written.is_first and calls and all(c.name in self._names for c in calls)):
            return [Delta(call=call) for call in calls]
        return [Delta(written.text)]


def _read_call(written: Json) -> ToolCall:
    name, arguments = str(written["name"]), written.get("arguments") or written.get("parameters") or {}
    return ToolCall(name, arguments if type(arguments) is str else json.dumps(arguments, ensure_ascii=False))
