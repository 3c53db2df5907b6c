"""Tools for a model's server, and tool calls as text for engines that have none of their own.

Qwen, Hermes and SmolLM models were trained on these tags. Other models learn them from the prompt.
"""

import contextlib
import functools
import itertools
import json
import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from duplex.chat import Message, Part, Request, Role, Tool, literal
from duplex.engines.content import Json

OPEN_CALL, CLOSE_CALL = "<tool_call>", "</tool_call>"
_MOST_REFS = 100
# Small models are easily tipped into calling a tool at every turn, or never, so try any change on some.
_OFFER = """
### Tools

You may call these functions to help the user:
<tools>
{tools}
</tools>

{rule} To call one, write its name and arguments as JSON, exactly like this:
<tool_call>
{{"name": "the_name", "arguments": {{"an_argument": "its value"}}}}
</tool_call>"""
_RESULT = "(The function returned: {text})\nUnless another function is needed, answer me in plain words."


def describe_tool(tool: Tool) -> Json:
    return {"name": tool.name, "description": tool.description, "parameters": dict(tool.parameters)}


def call_head(tool: Tool) -> str:
    return f'{{"name": {json.dumps(tool.name, ensure_ascii=False)}, "arguments": '


def closed_schema(tool: Tool) -> Json:
    """For a grammar: a model gets no arguments but those that are listed, unless the schema allows others."""
    closed = {"additionalProperties": False} if "properties" in tool.parameters else {}
    return {"type": "object"} | closed | flattened(dict(tool.parameters))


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
            rule="Call one now." if request.must_call else "If none of them fits the request, just answer.",
        )
        system = messages.pop(0).parts if messages and messages[0].role == "system" else ()
        messages.insert(0, Message("system", (*system, offer)))
    return replace(request, messages=messages, tools=(), must_call=False)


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
        return [_RESULT.format(text=message.text)] if message.text else []
    calls = (f'{{"name": {json.dumps(call.name)}, "arguments": {call.arguments}}}' for call in message.calls)
    return [*message.parts, *(f"{OPEN_CALL}\n{call}\n{CLOSE_CALL}" for call in calls)]
