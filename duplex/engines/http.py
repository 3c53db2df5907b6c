"""A chat model at an OpenAI-compatible URL."""

import asyncio
import contextlib
import json
import logging
import re
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping
from dataclasses import replace
from urllib.parse import quote

import aiohttp

from duplex.chat import Delta, Engine, Limits, Request, ToolCall, Usage, warm_cache
from duplex.engines.affinity import rank_for
from duplex.engines.content import Json, sampling_fields, to_audio_urls, to_openai
from duplex.engines.refusals import classify
from duplex.engines.templates import load_chat_template
from duplex.engines.tools import describe_tool, with_tools_as_text
from duplex.errors import ModelError, SetupError
from duplex.runtime import bodies
from duplex.runtime.endpoint import DEFAULT_TIMEOUT_S, Endpoint

logger = logging.getLogger(__name__)

# Fields that a request can do without, and how a server refuses each. Tools are then offered as text.
_DISPENSABLE = {
    "priority": "priority",
    "logprobs": "logprobs",
    "tools": r"tool[-_ ]call[-_ ]parser|tools? .*requires|not support.* tools?\b",
}


class _FieldRefusedError(Exception):
    """The request is worth making again, without what the server refused."""


class HttpEngine(Engine):
    """A chat model at `url`, the base of an OpenAI-compatible API. Raises SetupError for a bad argument.

    `model` defaults to the first that the server lists. `timeout` is the longest silence, in seconds.
    `chat_template` is Jinja, or its path or URL. It and `extra_body` are added to every request.
    `data_parallel_size`, here or in `extra_body`, is that of a vLLM server. Each call then keeps to one rank.
    """

    def __init__(
        self,
        url: str,
        *,
        model: str | None = None,
        api_key: str | None = None,
        timeout: float = DEFAULT_TIMEOUT_S,
        chat_template: str | None = None,
        extra_body: Mapping[str, object] | None = None,
        data_parallel_size: int = 1,
    ) -> None:
        self._endpoint = Endpoint(url, api_key, timeout)
        self._model = model
        self._chat_template = chat_template
        self._extra_body = dict(extra_body or {})
        ranks = self._extra_body.pop("data_parallel_size", data_parallel_size)
        if type(ranks) is not int or ranks < 1:
            raise SetupError(f"data_parallel_size must be a whole number from 1, not {ranks!r}")
        self._ranks = ranks
        self._started = False
        self._refused: set[str] = set()

    async def start(self) -> None:
        """Asks the server for its model, or raises SetupError. The first request does this if need be."""
        if template := await load_chat_template(self._chat_template):
            self._extra_body["chat_template"] = template
        served = await self._endpoint.find_model(self._model)
        self._model, self.limits = served.name, Limits(context_tokens=served.context_tokens)
        self._started = True
        logger.info("Chat model: %s at %s", served.name, self._endpoint.name)

    async def aclose(self) -> None:
        """Closes the connections to the server."""
        await self._endpoint.aclose()

    async def __call__(self, request: Request) -> AsyncGenerator[Delta, None]:
        """Streams the answer. Closing the stream, or cancelling its reader, hangs up on the server.

        Raises ContextOverflowError or MediaLimitError for too large a prompt, and otherwise ModelError.
        """
        if not self._started:
            await self.start()
        while True:
            as_text = "tools" in self._refused
            stream = with_tools_as_text(self._answer, request) if as_text else self._answer(request)
            with contextlib.suppress(_FieldRefusedError):
                async with contextlib.aclosing(stream) as deltas:
                    async for delta in deltas:
                        yield delta
                return

    async def prepare(self, request: Request) -> None:
        """Has vLLM cache the prompt, and fails or is cancelled as a request is. Others might charge."""
        if self.limits.context_tokens:  # only vLLM states its context
            await warm_cache(self, request)

    async def tokenize(self, text: str) -> list[int]:
        """The ids that a vLLM server gives `text`, with none added. Raises ModelError."""
        body = {"model": self._model, "prompt": text, "add_special_tokens": False}
        async with self._endpoint.request("POST", "../tokenize", body=body) as reply:
            try:
                return [int(token) for token in json.loads(await bodies.whole(reply))["tokens"]]
            except bodies.MALFORMED as error:
                raise ModelError(f"{self._endpoint.name} sent something that is not token ids") from error

    async def _answer(self, request: Request) -> AsyncGenerator[Delta, None]:
        body = await self._body(request)
        headers = {"X-Session-ID": quote(request.affinity)} if request.affinity else {}
        if (rank := rank_for(request.affinity, self._ranks)) is not None:
            headers["X-data-parallel-rank"] = str(rank)
        answer = _Answer(self._endpoint)
        path = "../inference/v1/generate" if request.tokens else "chat/completions"
        try:
            async with self._endpoint.request("POST", path, body=body, headers=headers) as reply:
                async for data in _each_within(self._endpoint.timeout, _events(reply, self._endpoint)):
                    for delta in answer.read(data):
                        yield delta
        except ModelError as error:
            if rank is not None and f"data_parallel_rank {rank} is out of range" in str(error):
                logger.warning("%s has no rank %d, so requests go without one", self._endpoint.name, rank)
                self._ranks = 1
                raise _FieldRefusedError from error
            refusal = classify(str(error))
            if error.code in ("http_400", "http_422") and type(refusal) is ModelError:
                self._give_up_a_field(body, str(error))
            raise refusal from error
        for delta in answer.finish():
            yield delta

    def _give_up_a_field(self, body: Json, complaint: str) -> None:
        """Raises _FieldRefusedError if the request is worth making again."""
        for field, refusal in _DISPENSABLE.items():
            if field in body and field not in self._extra_body and re.search(refusal, complaint, re.I):
                logger.info("%s refuses '%s', so requests go without that field", self._endpoint.name, field)
                self._refused.add(field)
                raise _FieldRefusedError

    async def _body(self, request: Request) -> Json:
        body: Json = {"model": self._model, "stream": True, "stream_options": {"include_usage": True}}
        sampling, top_logprobs = sampling_fields(request.sampling), request.sampling.top_logprobs
        if request.priority and "priority" not in self._refused:
            body["priority"] = request.priority
        if tokens := request.tokens:
            return body | {
                "token_ids": list(tokens.ids),
                "content_parts": await to_audio_urls(tokens.clips),
                "output_mode": "text",
                "sampling_params": sampling | {"logprobs": top_logprobs or None} | self._extra_body,
            }
        body |= sampling | {"messages": await to_openai(request.messages)}
        if top_logprobs and "logprobs" not in self._refused:
            body |= {"logprobs": True, "top_logprobs": top_logprobs}
        if request.tools:
            body["tools"] = [{"type": "function", "function": describe_tool(tool)} for tool in request.tools]
            body["tool_choice"] = "required" if request.must_call else "auto"
        return body | self._extra_body


async def _events(response: aiohttp.ClientResponse, server: Endpoint) -> AsyncIterator[str]:
    """The data of each server-sent event; or the whole body, from a server that does not stream."""
    if response.content_type == "application/json":
        yield (await bodies.whole(response)).decode(errors="replace")
        return
    async for line in bodies.lines(response):
        field, _, value = line.partition(":")
        if field == "data" and value.strip():
            yield value.strip()
        elif field == "error":  # llama.cpp
            yield json.dumps({"error": server.complaint(value)})


async def _each_within(seconds: float, events: AsyncIterator[str]) -> AsyncIterator[str]:
    """A proxy's keep-alive comments would hide a hang from the socket's own time limit."""
    while True:
        async with asyncio.timeout(seconds):
            data = await anext(events, None)
        if data is None:
            return
        yield data


class _Answer:
    """Reads one completion's chunks, and notices when they stop short."""

    def __init__(self, server: Endpoint) -> None:
        self._server = server
        self._usage = Usage()
        self._ended = False
        self._calls: dict[object, dict[str, str]] = {}

    def read(self, data: str) -> list[Delta]:
        if data == "[DONE]":
            self._ended = True
            return []
        try:
            chunk = json.loads(data)
            if chunk.get("error") or chunk.get("object") == "error":
                raise ModelError(
                    f"{self._server.name} failed while answering: {self._server.complaint(data)}"
                )
            return list(self._deltas(chunk))
        except bodies.MALFORMED as error:
            raise ModelError(f"{self._server.name} sent something that is not a chat completion") from error

    def finish(self) -> Iterator[Delta]:
        if not self._ended:
            raise ModelError(f"{self._server.name} stopped before the end of its answer")
        whole = list(self._calls.values())[: -1 if self._usage.hit_max_tokens else None]
        for call in whole:
            yield Delta(call=ToolCall(call["name"], call["arguments"] or "{}"))
        yield Delta(usage=self._usage)

    def _deltas(self, chunk: Json) -> Iterator[Delta]:
        if usage := chunk.get("usage"):
            self._usage = replace(
                self._usage,
                prompt_tokens=usage.get("prompt_tokens") or 0,
                cached_tokens=(usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0,
                output_tokens=usage.get("completion_tokens") or 0,
            )
        for choice in chunk.get("choices") or []:
            step = choice.get("delta") or choice.get("message") or {"content": choice.get("text")}
            for piece in step.get("tool_calls") or []:
                self._add_to_call(piece)
            if text := step.get("content"):
                if not isinstance(text, str):
                    raise TypeError("content must be text")
                yield Delta(text)
            for token in (choice.get("logprobs") or {}).get("content") or []:
                yield Delta(scores={top["token"]: top["logprob"] for top in token["top_logprobs"]})
            if reason := choice.get("finish_reason"):
                self._ended, self._usage = True, replace(self._usage, hit_max_tokens=reason == "length")

    def _add_to_call(self, piece: Json) -> None:
        """A piece with no index is a whole call."""
        call = self._calls.setdefault(piece.get("index", len(self._calls)), {"name": "", "arguments": ""})
        for key in call:
            value = (piece.get("function") or {}).get(key) or ""
            call[key] += value if isinstance(value, str) else json.dumps(value)
