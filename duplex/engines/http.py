"""A chat model at an OpenAI-compatible URL."""

import json
import logging
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping
from dataclasses import replace
from urllib.parse import quote

import aiohttp

from duplex.chat import Delta, Engine, Limits, Request, Usage
from duplex.engines.content import Json, to_openai
from duplex.engines.refusals import classify
from duplex.engines.templates import load_chat_template
from duplex.errors import ModelError
from duplex.runtime.endpoint import DEFAULT_TIMEOUT_S, Endpoint, error_message

logger = logging.getLogger(__name__)


class HttpEngine(Engine):
    """`model` defaults to the first that the server lists. `extra_body` is added to every request."""

    def __init__(
        self,
        url: str,
        *,
        model: str | None = None,
        api_key: str | None = None,
        timeout: float = DEFAULT_TIMEOUT_S,
        chat_template: str | None = None,
        extra_body: Mapping[str, object] | None = None,
    ) -> None:
        self._endpoint = Endpoint(url, api_key, timeout)
        self._model = model
        self._chat_template = chat_template
        self._extra_body = dict(extra_body or {})
        self._started = False

    async def start(self) -> None:
        if template := await load_chat_template(self._chat_template):
            self._extra_body["chat_template"] = template
        served = await self._endpoint.find_model(self._model)
        self._model, self.limits = served.name, Limits(context_tokens=served.context_tokens)
        self._started = True
        logger.info("Chat model: %s at %s", served.name, self._endpoint.name)

    async def aclose(self) -> None:
        await self._endpoint.aclose()

    async def __call__(self, request: Request) -> AsyncGenerator[Delta, None]:
        if not self._started:
            await self.start()
        body = await self._body(request)
        headers = {"X-Session-ID": quote(request.affinity)} if request.affinity else None
        answer = _Answer(self._endpoint.name)
        try:
            async with self._endpoint.request(
                "POST", "chat/completions", body=body, headers=headers
            ) as reply:
                async for data in _events(reply):
                    for delta in answer.read(data):
                        yield delta
        except ModelError as error:
            raise classify(str(error)) from error
        yield answer.finish()

    async def _body(self, request: Request) -> Json:
        sampling = request.sampling
        body: Json = {
            "model": self._model,
            "messages": await to_openai(request.messages),
            "stream": True,
            "stream_options": {"include_usage": True},
            "max_tokens": sampling.max_tokens,
            "temperature": sampling.temperature,
            "top_p": sampling.top_p,
        }
        # Strict servers refuse fields that they do not know, so these go only when they are asked for.
        if sampling.repetition_penalty != 1:
            body["repetition_penalty"] = sampling.repetition_penalty
        if sampling.logit_bias:
            body["logit_bias"] = {str(token): bias for token, bias in sampling.logit_bias.items()}
        if sampling.top_logprobs:
            body |= {"logprobs": True, "top_logprobs": sampling.top_logprobs}
        if not sampling.skip_special_tokens:
            body["skip_special_tokens"] = False
        if request.priority:
            body["priority"] = request.priority
        return body | self._extra_body


async def _events(response: aiohttp.ClientResponse) -> AsyncIterator[str]:
    """The data of each server-sent event; or the whole body, from a server that does not stream."""
    if response.content_type == "application/json":
        yield await response.text(errors="replace")
        return
    async for line in response.content:
        field, _, value = line.decode(errors="replace").partition(":")
        if field == "data" and value.strip():
            yield value.strip()
        elif field == "error":  # llama.cpp
            yield json.dumps({"error": error_message(value)})


class _Answer:
    """Reads one completion's chunks, and notices when they stop short."""

    def __init__(self, server: str) -> None:
        self._server = server
        self._usage = Usage()
        self._ended = False

    def read(self, data: str) -> list[Delta]:
        if data == "[DONE]":
            self._ended = True
            return []
        try:
            chunk = json.loads(data)
            if chunk.get("error") or chunk.get("object") == "error":
                raise ModelError(f"{self._server} failed while answering: {error_message(data)}")
            return list(self._deltas(chunk))
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise ModelError(f"{self._server} sent something that is not a chat completion") from error

    def finish(self) -> Delta:
        if not self._ended:
            raise ModelError(f"{self._server} stopped before the end of its answer")
        return Delta(usage=self._usage)

    def _deltas(self, chunk: Json) -> Iterator[Delta]:
        if usage := chunk.get("usage"):
            self._usage = replace(
                self._usage,
                prompt_tokens=usage.get("prompt_tokens") or 0,
                cached_tokens=(usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0,
                output_tokens=usage.get("completion_tokens") or 0,
            )
        for choice in chunk.get("choices") or []:
            if text := (choice.get("delta") or choice.get("message") or {}).get("content"):
                if not isinstance(text, str):
                    raise TypeError("content must be text")
                yield Delta(text)
            for token in (choice.get("logprobs") or {}).get("content") or []:
                yield Delta(scores={top["token"]: top["logprob"] for top in token["top_logprobs"]})
            if reason := choice.get("finish_reason"):
                self._ended, self._usage = True, replace(self._usage, hit_max_tokens=reason == "length")
