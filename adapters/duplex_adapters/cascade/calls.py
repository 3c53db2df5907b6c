"""Fits tool calls, whose results come whenever they do, to a chat, where each must follow its call."""

import itertools
import json
import re
from collections.abc import Sequence
from dataclasses import replace

from duplex import Item, Tool, ToolCall, ToolResult, literal
from duplex.chat import arguments_of
from duplex_adapters.tokens import clip

_NOT_YET = "It is under way. The result will come later: do not guess it, and do not call again."
_LATE = "(The result of your earlier call of {name} has come.)\n{text}"
_NOTE = "(A note from the application, which the user has not seen.)\n{text}"
_MOST_ROUNDS = 8
_ESCAPE = re.compile(r"(?<=[<\[])(\u200b|\\u200b)")  # what `literal` adds, as it is or as JSON spells it


def pair_results(turns: Sequence[Item], history: Sequence[Item], result_tokens: int) -> list[Item]:
    """A call whose result does not follow it gets a stand-in, and the late result comes as the user's."""
    paired: list[Item] = []
    open_calls: list[str] = []
    for role, run in itertools.groupby(turns, lambda item: item.role):
        items = list(run)
        results = {
            item.result.call_id: clip(item.result.text, result_tokens) for item in items if item.result
        }
        paired += [_result(call_id, results.pop(call_id, _NOT_YET)) for call_id in open_calls]
        for call_id, text in results.items():
            names = (item.call.name for item in reversed(history) if item.call and item.call.id == call_id)
            wording = _LATE if (name := next(names, None)) else _NOTE
            paired.append(Item("user", (wording.format(name=name, text=text),)))
        paired += items if role != "tool" else []
        open_calls = [item.call.id for item in items if item.call]
    return paired + [_result(call_id, _NOT_YET) for call_id in open_calls]


def replayable(call: ToolCall) -> ToolCall:
    """Servers parse the arguments in a history, and would refuse every later prompt for a bad one."""
    arguments = arguments_of(call)
    text = "{}" if arguments is None else _literal_json(arguments) or literal(call.arguments)
    return replace(call, name=literal(call.name), arguments=text, id=literal(call.id))


def literal_tool(tool: Tool) -> Tool:
    schema = _literal_json(dict(tool.parameters))
    parameters = json.loads(schema) if schema else tool.parameters
    return replace(
        tool, name=literal(tool.name), description=literal(tool.description), parameters=parameters
    )


def as_offered(call: ToolCall, tools: Sequence[Tool]) -> ToolCall:
    """The model knows a tool's name and its enums only in their literal form."""
    name = next((tool.name for tool in tools if literal(tool.name) == call.name), call.name)
    return replace(call, name=name, arguments=_ESCAPE.sub("", call.arguments))


def may_call(history: Sequence[Item]) -> bool:
    """A model that meets each result with another call would never get back to the user."""
    since_user = itertools.takewhile(lambda item: item.role != "user", reversed(history))
    roles = (item.role for item in since_user if item.call or item.result)
    return sum(role == "assistant" for role, _ in itertools.groupby(roles)) < _MOST_ROUNDS


def _literal_json(value: object) -> str | None:
    """None if it needs no change. It starts from the value, as JSON's escapes can hide a control token."""
    text = json.dumps(value, ensure_ascii=False, default=str)
    return safe if (safe := literal(text)) != text else None


def _result(call_id: str, text: str) -> Item:
    return Item("tool", (ToolResult(call_id, text),))
