"""Narrows a tool's choices to those that were mentioned, since small models fill in all they are offered."""

import difflib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from unicode_rbnf import RbnfEngine

from duplex.chat import Message, Request, Tool
from duplex.engines.tools import flattened

_RECENT_MESSAGES, _RECENT_WORDS = 6, 150
_MOST_CHOICES = 500
_SHORTEST_NAME = 4  # letters, which leaves out "get"
_ALIKE = 0.82  # a recognizer may have misspelled it
_ENGLISH = RbnfEngine.for_language("en")


@dataclass(frozen=True)
class _Mention:
    argument: str
    choice: str
    span: range
    likeness: float

    def explains(self, other: "_Mention") -> bool:
        """As "medium roast" does the "medium" in it, or a choice does its near miss."""
        if self.likeness > other.likeness:
            return self.span.start < other.span.stop and other.span.start < self.span.stop
        return self.likeness == other.likeness and {*other.span} < {*self.span}


def recent_talk(messages: Sequence[Message]) -> str:
    recent = [message for message in messages[-_RECENT_MESSAGES:] if message.role != "system"]
    return " ".join(" ".join([each.text, *(call.arguments for call in each.calls)]) for each in recent)


def names_a_harmless_tool(request: Request) -> bool:
    """As "What time is it?" does get_time."""
    said = {word for last in request.messages[-1:] if last.role == "user" for word in _words(last.text)}
    names = (word for tool in request.tools if tool.read_only for word in _words(tool.name))
    return any(len(word) >= _SHORTEST_NAME and word in said for word in names)


def grounded(tool: Tool, talk: str) -> Tool:
    """An argument that nobody mentioned is left out or, if it is required, keeps all its choices."""
    schema = flattened(dict(tool.parameters))
    properties, required = schema.get("properties"), schema.get("required")
    if not isinstance(properties, dict):
        return tool
    choices = {name: found for name, each in properties.items() if (found := _choices_in(each))}
    if sum(map(len, choices.values())) > _MOST_CHOICES:
        return tool
    words = _words(talk)[-_RECENT_WORDS:]
    required = required if isinstance(required, list) else []
    mentions: list[_Mention] = []
    for name, listed in choices.items():
        # "Eight o'clock" must not rule out "8 pm". For an optional one, this would let too much in.
        shared = set.intersection(*(set(_words(each)) for each in listed)) if name in required else set()
        for choice in listed:
            own = _words(choice)
            for form in {tuple(own), tuple(word for word in own if word not in shared)}:
                mentions += _mentions(name, choice, form, words)
    mentions = [each for each in mentions if not any(other.explains(each) for other in mentions)]
    kept = dict(properties)
    for name in choices:
        if said := sorted({each.choice for each in mentions if each.argument == name}):
            kept[name] = {"enum": said}
        elif name not in required:
            del kept[name]
    return replace(tool, parameters=schema | {"properties": kept})


def with_own_arguments(narrowed: Tool, own: Tool, written: str) -> Tool:
    """Gives back all their choices to the arguments that the call has `written` so far."""
    if narrowed is own:
        return own
    properties = flattened(dict(own.parameters))["properties"]
    begun = {name: each for name, each in properties.items() if f'"{name}":' in written}
    schema = dict(narrowed.parameters)
    return replace(own, parameters=schema | {"properties": schema["properties"] | begun})


def _choices_in(schema: Any) -> list[str]:
    if not isinstance(schema, dict):
        return []
    if isinstance(options := schema.get("anyOf"), list):
        others = [option for option in options if option != {"type": "null"}]
        return _choices_in(others[0]) if len(others) == 1 else []
    listed = schema.get("enum")
    return listed if isinstance(listed, list) and all(isinstance(each, str) for each in listed) else []


def _mentions(argument: str, choice: str, own: Sequence[str], words: list[str]) -> Iterator[_Mention]:
    matcher = difflib.SequenceMatcher(b="".join(own))
    for length in range(max(1, len(own) - 1), len(own) + 2):
        for start in range(len(words) - length + 1):
            matcher.set_seq1("".join(words[start : start + length]))
            if matcher.real_quick_ratio() >= _ALIKE <= matcher.quick_ratio() and matcher.ratio() >= _ALIKE:
                yield _Mention(argument, choice, range(start, start + length), matcher.ratio())


def _words(text: str) -> list[str]:
    spelled = re.sub(
        r"(?<![0-9])[0-9]{1,3}(?![0-9])", lambda n: f" {_ENGLISH.format_number(n[0]).text} ", text
    )
    return re.findall(r"[^\W_]+", spelled.casefold())
