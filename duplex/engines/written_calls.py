"""Reads the tool calls that a model writes into its text, so that they are made and never spoken."""

import ast
import contextlib
import json
import re
from collections.abc import AsyncGenerator, Iterator, Sequence
from dataclasses import dataclass

from duplex.chat import Delta, Tool, ToolCall
from duplex.errors import ModelError
from duplex.markers import MarkerSplitter

_TAGS = ("<tool_call>", "<tools>", "[TOOL_CALLS]", "<|python_tag|>")
_END_TAGS = ("</tool_call>", "</tools>")
_FENCE = "```"
_OPENERS = ("{", "[{", "[\n", "[ {", _FENCE, "<function=")
_CLOSERS = ("}", "]")
_BEGINNINGS = ('{"name"', '{"arguments"', '{"parameters"', '{"type"', '{"function"', "<function=")
_NEW_SENTENCE = re.compile(r"(?:^|[.!?:。\n])\s*$")
_UNREADABLE = (ValueError, LookupError, TypeError, AttributeError, RecursionError, SyntaxError, MemoryError)


async def with_written_calls(
    answer: AsyncGenerator[Delta, None], tools: Sequence[Tool], is_only_way: bool
) -> AsyncGenerator[Delta, None]:
    """Unless writing them `is_only_way`, they count only if the server sends no call of its own."""
    reader, usage = _Reader(tools, is_only_way), None
    async with contextlib.aclosing(answer):
        async for delta in answer:
            usage = delta.usage or usage
            if delta.scores or delta.call:
                reader.sent += [delta.call.name] if delta.call else []
                yield Delta(call=delta.call, scores=delta.scores)
            for read in reader.feed(delta.text):
                yield read
    for read in reader.finish(is_cut_off=bool(usage and usage.hit_max_tokens)):
        yield read
    if usage:
        yield Delta(usage=usage)


@dataclass
class _Written:
    text: str
    is_tagged: bool
    stands_alone: bool = True  # inside a sentence it may be only a quotation, and is never made


class _Reader:
    """Models also write a call with no tags, so text that may be one is held until that is known."""

    def __init__(self, tools: Sequence[Tool], is_only_way: bool) -> None:
        self._names = {tool.name for tool in tools}
        self._is_only_way = is_only_way
        as_code = [f"{name}(" for name in self._names if not is_only_way]
        self._beginnings = (*_BEGINNINGS, *as_code)
        self._openers = (*_OPENERS, *as_code, *(f"[{each}" for each in as_code))
        self._splitter = MarkerSplitter((*_TAGS, *_END_TAGS, *self._openers, *_CLOSERS))
        self._open: _Written | None = None
        self._closed: list[_Written] = []
        self._said = ""  # the last of it
        self.sent: list[str] = []  # the tools that the server itself called

    def feed(self, text: str) -> Iterator[Delta]:
        for piece in self._splitter.feed(text):
            yield from self._take(piece)
            while self._closed and self._is_only_way:
                yield from self._read(self._closed.pop(0))

    def finish(self, is_cut_off: bool) -> Iterator[Delta]:
        rest = self._splitter.held
        rest = "" if len(rest) > 1 and rest.startswith("<") else rest  # a tag that was cut off
        if self._open and not (is_cut_off and self._open.is_tagged):
            self._open.text += rest
            self._closed.append(self._open)
        for written in self._closed:
            yield from self._read(written)
        if rest and not self._open:
            yield Delta(rest)

    def _take(self, piece: str) -> Iterator[Delta]:
        if piece in (*_TAGS, *_END_TAGS):
            self._closed += [self._open] if self._open else []
            self._open = _Written("", is_tagged=True) if piece in _TAGS else None
        elif self._open:
            self._open.text += piece
            if not self._open.is_tagged:
                yield from self._settle(self._open, piece)
        elif piece in self._openers:
            self._open = _Written(piece, is_tagged=False, stands_alone=bool(_NEW_SENTENCE.search(self._said)))
        else:
            yield self._say(piece)

    def _settle(self, written: _Written, piece: str) -> Iterator[Delta]:
        """Lets the words go on as soon as it is plain what this is."""
        head = (
            re.sub(r"\s", "", written.text[:200])
            .replace("'", '"')
            .lstrip("`")
            .removeprefix("json")
            .lstrip("[")
        )
        may_be = "json".startswith(head) or any(
            each.startswith(head[: len(each)]) for each in self._beginnings
        )
        is_fenced = written.text.startswith(_FENCE)
        calls = self._calls_in(written) if (piece == _FENCE if is_fenced else piece in _CLOSERS) else None
        if not may_be or calls == []:
            self._open = None
            yield self._say(written.text)
        elif calls and written.stands_alone:
            self._open = None
            self._closed.append(written)

    def _say(self, text: str) -> Delta:
        self._said = (self._said + text)[-20:]
        return Delta(text)

    def _read(self, written: _Written) -> list[Delta]:
        if self.sent and (written.is_tagged or any(name in written.text for name in self.sent)):
            return []
        if (calls := self._calls_in(written)) and written.stands_alone:
            return [Delta(call=call) for call in calls]
        if written.is_tagged and calls is None:
            raise ModelError("the model wrote a tool call that is not JSON with a name")
        return [] if written.is_tagged else [self._say(written.text)]

    def _calls_in(self, written: _Written) -> list[ToolCall] | None:
        """None if it cannot be read, or not yet."""
        text = written.text.strip().strip("`").removeprefix("json").strip()
        text = re.sub(
            r"^([\w-]+)\[ARGS](.*)", r'{"name": "\1", "arguments": \2}', text, flags=re.S
        )  # Mistral
        try:
            # Templates that print their tools as Python's dicts teach a model to write its calls so.
            value = ast.literal_eval(text) if text.lstrip("[{ \n").startswith("'") else json.loads(text)
            entries = value if isinstance(value, list) else [value]
            if not (written.is_tagged or all(map(self._is_call, entries))):
                return []
            return list(map(_call_of, entries))
        except _UNREADABLE:
            return None

    def _is_call(self, entry: object) -> bool:
        """Even of a tool that was not offered, since the model is then told so."""
        return (
            isinstance(entry, dict)
            and "name" in entry
            and ("arguments" in entry or entry["name"] in self._names)
        )


def _call_of(entry: dict[str, object]) -> ToolCall:
    arguments = entry.get("arguments") or entry.get("parameters") or {}
    text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    return ToolCall(str(entry["name"]), text)
