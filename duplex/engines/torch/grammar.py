"""The grammar of a tool call, in llguidance's form of Lark."""

import json
from collections.abc import Sequence
from typing import Any

import llguidance

from duplex.chat import Tool
from duplex.engines.tools import call_head, closed_schema

_MOST_UNORDERED = 16
_SPACING = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": ", "lenient": True}


def call_grammar(tools: Sequence[Tool], opening: str) -> str:
    """`opening`, and then one call."""
    calls = " | ".join(f"tool_{n}" for n in range(len(tools)))
    rules = [f"start: {json.dumps(opening) if opening else ''} ({calls})"]
    for n, tool in enumerate(tools):
        own = _arguments(f"arguments_{n}", closed_schema(tool))
        if llguidance.LLMatcher.validate_grammar("\n".join([f"start: arguments_{n}", *own])):
            own = [f"arguments_{n}: {_json({'type': 'object'})}"]  # its tool will have to check them
        rules += [f'tool_{n}: {_text(call_head(tool))} arguments_{n} "}}"', *own]
    return "\n".join(rules)


def _arguments(rule: str, schema: dict[str, Any]) -> list[str]:
    """In any order. With a fixed one, a model that names a later argument first loses the earlier ones."""
    properties, required = schema.get("properties"), schema.get("required") or []
    if not (
        isinstance(properties, dict)
        and isinstance(required, list)
        and 1 < len(properties) <= _MOST_UNORDERED
        and not {"allOf", "anyOf"} & set(schema)
        and schema["additionalProperties"] is False
    ):
        return [f"{rule}: {_json(schema)}"]
    names = sorted(properties, key=lambda name: name not in required)
    needed = sum(name in required for name in names)
    # The parameter of `rest` has a bit for each argument that has been written.
    first = [f'"{{" {rule}_{n} {rule}_rest::{1 << n}' for n in range(len(names))] + ['"{}"'] * (not needed)
    more = [f'", " {rule}_{n} {rule}_rest::set_bit({n}) %if bit_clear({n})' for n in range(len(names))]
    end = f'"}}" %if is_ones([0:{needed}])' if needed else '"}"'
    members = (
        f"{rule}_{n}: {_text(_text(name) + ': ')} {_json(properties[name])}" for n, name in enumerate(names)
    )
    return [f"{rule}: {' | '.join(first)}", f"{rule}_rest::_ : {' | '.join([end, *more])}", *members]


def _text(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _json(schema: Any) -> str:
    return "%json " + json.dumps((schema if isinstance(schema, dict) else {}) | {"x-guidance": _SPACING})
