"""Reads a streamed chat completion, in any of the shapes that servers give it."""

import json
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from dataclasses import dataclass, field, replace

import aiohttp

from duplex.chat import Delta, ToolCall, Usage
from duplex.engines.content import Json
from duplex.engines.thoughts import TAKEN_OUT
from duplex.errors import ModelError
from duplex.runtime import bodies
from duplex.runtime.endpoint import Endpoint

ERROR_IN_STREAM = "error_in_stream"

_THOUGHT_FIELDS = ("reasoning", "reasoning_content", "thinking")


async def read_completion(response: aiohttp.ClientResponse, server: Endpoint) -> AsyncGenerator[Delta, None]:
    """Raises ModelError if it fails, or stops short."""
    answer = _Answer(server)
    async for data in _events(response, server):
        for delta in answer.read(data):
            yield delta
    for delta in answer.finish():
        yield delta


async def _events(response: aiohttp.ClientResponse, server: Endpoint) -> AsyncIterator[str]:
    """The data of each server-sent event; or the whole body, from a server that does not stream."""
    if response.content_type == "application/json":
        yield (await bodies.whole(response)).decode(errors="replace")
        return
    async for line in bodies.lines(response):
        name, _, value = line.partition(":")
        if name == "data" and value.strip():
            yield value.strip()
        elif name == "error":  # llama.cpp
            yield json.dumps({"error": server.complaint(value)})


@dataclass
class _Call:
    index: object
    name: str = ""
    arguments: str = ""
    echo: Json = field(default_factory=dict)

    def is_followed_by(self, piece: Json, name: str) -> bool:
        """Some servers give all calls one index, or none. Others repeat the id or the name in each piece."""
        if name and piece.get("id") and self.echo.get("id"):
            return bool(piece["id"] != self.echo["id"] or (self.is_whole and _arguments_in(piece)))
        return bool(
            name and self.name and (self.is_whole or (piece.get("index") is None and not self.arguments))
        )

    @property
    def is_whole(self) -> bool:
        try:
            return isinstance(json.loads(self.arguments), dict)
        except ValueError:
            return False


class _Answer:
    def __init__(self, server: Endpoint) -> None:
        self._server = server
        self._usage = Usage()
        self._ended = False
        self._calls: list[_Call] = []

    def read(self, data: str) -> list[Delta]:
        if data == "[DONE]":
            self._ended = True
            return []
        try:
            chunk = json.loads(data)
            if chunk.get("error") or chunk.get("object") == "error":
                raise ModelError(
                    f"{self._server.name} failed while answering: {self._server.complaint(data)}",
                    code=ERROR_IN_STREAM,
                )
            return list(self._deltas(chunk))
        except bodies.MALFORMED as error:
            raise ModelError(f"{self._server.name} sent something that is not a chat completion") from error

    def finish(self) -> Iterator[Delta]:
        if not self._ended:
            raise ModelError(f"{self._server.name} stopped before the end of its answer")
        for call in self._calls:
            if call.is_whole or not self._usage.hit_max_tokens:
                yield Delta(
                    call=ToolCall(call.name, call.arguments or "{}", echo={self._server.name: call.echo})
                )
        yield Delta(usage=self._usage)

    def _deltas(self, chunk: Json) -> Iterator[Delta]:
        if usage := chunk.get("usage"):
            self._usage = replace(
                self._usage,
                prompt_tokens=usage.get("prompt_tokens") or 0,
                cached_tokens=(usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0,
                output_tokens=usage.get("completion_tokens") or 0,
            )
            if (usage.get("completion_tokens_details") or {}).get("reasoning_tokens"):
                yield Delta(TAKEN_OUT)
        for choice in chunk.get("choices") or []:
            step = choice.get("delta") or choice.get("message") or {"content": choice.get("text")}
            for piece in step.get("tool_calls") or []:
                self._add_to_call(piece)
            if is_thought := any(map(step.get, _THOUGHT_FIELDS)):
                yield Delta(TAKEN_OUT)
            if text := _text_in(step.get("content") or step.get("refusal") or ""):
                yield Delta(text)
            for token in (
                (choice.get("logprobs") or {}).get("content") or [] if text or not is_thought else []
            ):
                yield Delta(scores={top["token"]: top["logprob"] for top in token.get("top_logprobs") or []})
            if reason := choice.get("finish_reason"):
                self._ended, self._usage = True, replace(self._usage, hit_max_tokens=reason == "length")

    def _add_to_call(self, piece: Json) -> None:
        index, name = piece.get("index"), (piece.get("function") or {}).get("name") or ""
        call = next((call for call in reversed(self._calls) if index in (call.index, None)), None)
        if call is None or call.is_followed_by(piece, name):
            self._calls.append(call := _Call(index))
        call.name += "" if name == call.name else name
        call.arguments += _arguments_in(piece)
        extra = {
            key: value for key, value in piece.items() if value and key not in ("index", "type", "function")
        }
        call.echo = extra | ({"id": str(extra["id"])} if "id" in extra else {}) | call.echo


def _arguments_in(piece: Json) -> str:
    arguments = (piece.get("function") or {}).get("arguments")
    return arguments if isinstance(arguments, str) else "" if arguments is None else json.dumps(arguments)


def _text_in(content: str | list[Json]) -> str:
    if isinstance(content, str):
        return content
    kinds = {"thinking": TAKEN_OUT, "reasoning": TAKEN_OUT}
    return "".join(kinds.get(part.get("type", "")) or part.get("text") or "" for part in content)
