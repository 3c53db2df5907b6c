"""A chat model at an OpenAI-compatible URL."""

import contextlib
import logging
from collections.abc import AsyncGenerator, Mapping
from dataclasses import replace
from urllib.parse import quote

from duplex.chat import Delta, Engine, Request
from duplex.engines import dialect
from duplex.engines.affinity import rank_for
from duplex.engines.completions import ERROR_IN_STREAM, read_completion
from duplex.engines.content import Json, media_of, modality, sampling_fields, to_audio_urls, to_openai
from duplex.engines.dialect import Dialect, Quirks
from duplex.engines.refusals import RefusalError, classify
from duplex.engines.servers import LLAMA_CPP, OLLAMA, VLLM, ask_server
from duplex.engines.templates import load_chat_template
from duplex.engines.thoughts import thinking_switch
from duplex.engines.tools import describe_tool, flattened
from duplex.errors import MediaLimitError, ModelError, SetupError
from duplex.runtime import bodies
from duplex.runtime.endpoint import DEFAULT_TIMEOUT_S, Endpoint
from duplex.runtime.streams import within

logger = logging.getLogger(__name__)

_REFUSALS = ("http_400", "http_422", "http_500", ERROR_IN_STREAM)  # 500 is llama.cpp's, for its template


class HttpEngine(Engine):
    """A chat model at `url`, the base of an OpenAI-compatible API. Raises SetupError for a bad argument.

    `model` defaults to the first that the server lists. `timeout` is the longest wait for more of an answer.
    `chat_template` is Jinja, or its path or URL. It and `extra_body` are added to every request.
    `thinking` lets a model think before it answers; None leaves that to the server.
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
        thinking: bool | None = False,
    ) -> None:
        self._endpoint = Endpoint(url, api_key, timeout)
        self._model = model
        self._chat_template = chat_template
        self._extra_body = dict(extra_body or {})
        ranks = self._extra_body.pop("data_parallel_size", data_parallel_size)
        if type(ranks) is not int or ranks < 1:
            raise SetupError(f"data_parallel_size must be a whole number from 1, not {ranks!r}")
        self._ranks = ranks
        self._thinking = thinking
        self._dialect: Dialect | None = None

    async def start(self) -> None:
        """Asks the server what it can do, or raises SetupError. The first request does this if need be."""
        if template := await load_chat_template(self._chat_template):
            self._extra_body["chat_template"] = template
        served = await self._endpoint.find_model(self._model)
        self._model = served.name
        self.profile, self._dialect = await ask_server(
            self._endpoint, served, self._with_extras(self._switch())
        )
        logger.info("Chat model: %s at %s", served.name, self._endpoint.name)

    async def aclose(self) -> None:
        """Closes the connections to the server."""
        await self._endpoint.aclose()

    async def __call__(self, request: Request) -> AsyncGenerator[Delta, None]:
        """Streams the answer. Closing the stream, or cancelling its reader, hangs up on the server.

        Raises ContextOverflowError or MediaLimitError for too large a prompt, and otherwise ModelError.
        """
        if self._dialect is None:
            await self.start()
        assert self._dialect
        seconds = self._endpoint.timeout
        stalled = ModelError(f"{self._endpoint.name} sent nothing for {seconds:g} s")
        answer = within(seconds, self._dialect.ask(self._send, request), _is_progress, stalled)
        async with contextlib.aclosing(answer):
            async for delta in answer:
                yield delta

    async def prepare(self, request: Request) -> None:
        """Has the server cache the prompt, and fails or is cancelled as a request is."""
        if self._dialect and self.profile.context_tokens:  # a service that charges for it states no context
            await self._dialect.warm(self._send, request)

    async def tokenize(self, text: str) -> list[int]:
        """The ids that a vLLM server gives `text`, with none added. Raises ModelError."""
        body = {"model": self._model, "prompt": text, "add_special_tokens": False}
        try:
            return [int(token) for token in (await self._endpoint.ask("../tokenize", body))["tokens"]]
        except bodies.MALFORMED as error:
            raise ModelError(f"{self._endpoint.name} sent something that is not token ids") from error

    async def _send(self, request: Request, quirks: Quirks) -> AsyncGenerator[Delta, None]:
        for kind in map(modality, media_of(request.messages)):
            if (
                self.profile.images if kind == "image" else self.profile.clips
            ) == 0:  # Ollama would ignore it
                raise MediaLimitError(f"the model at {self._endpoint.name} takes no {kind} input")
        path = "../inference/v1/generate" if request.tokens else "chat/completions"
        body = await self._body(request, quirks)
        headers = {"X-Session-ID": quote(request.affinity)} if request.affinity else {}
        if (rank := rank_for(request.affinity, self._ranks)) is not None and dialect.RANK not in quirks:
            headers[dialect.RANK] = str(rank)
        try:
            async with (
                self._endpoint.request("POST", path, body=body, headers=headers) as response,
                contextlib.aclosing(read_completion(response, self._endpoint)) as deltas,
            ):
                async for delta in deltas:
                    yield delta
        except ModelError as error:
            refusal = classify(str(error), {*body, *headers} - {*self._extra_body})
            if isinstance(refusal, RefusalError) and error.code not in _REFUSALS:
                refusal = ModelError(str(error))
            raise refusal from error

    async def _body(self, request: Request, quirks: Quirks) -> Json:
        body: Json = {"model": self._model, "stream": True, "stream_options": {"include_usage": True}}
        sampling, top_logprobs = sampling_fields(request.sampling), request.sampling.top_logprobs
        if request.priority:
            body["priority"] = request.priority
        if tokens := request.tokens:
            return {name: value for name, value in body.items() if name not in quirks} | {
                "token_ids": list(tokens.ids),
                "content_parts": await to_audio_urls(tokens.clips),
                "output_mode": "text",
                "sampling_params": sampling | {"logprobs": top_logprobs or None} | self._extra_body,
            }
        # Ollama would go on past its context, by forgetting the prompt.
        most = sampling.pop("max_tokens") or (self.profile.server == OLLAMA and self.profile.context_tokens)
        if most:
            body["max_completion_tokens" if dialect.COMPLETION_TOKENS in quirks else "max_tokens"] = most
        body |= sampling | {"messages": await to_openai(request.messages, self._endpoint.name)}
        if top_logprobs and "logprobs" not in quirks:
            body |= {"logprobs": True, "top_logprobs": top_logprobs}
        if tools := request.tools:
            if dialect.FLAT_SCHEMAS in quirks:
                tools = [replace(tool, parameters=flattened(dict(tool.parameters))) for tool in tools]
            body["tools"] = [{"type": "function", "function": describe_tool(tool)} for tool in tools]
            body["tool_choice"] = "required" if request.must_call else "auto"
        if dialect.THINKS in quirks or self.profile.server in (VLLM, LLAMA_CPP):
            body |= self._switch()
            if self._thinking is False and self.profile.server not in (VLLM, LLAMA_CPP):
                body["reasoning_effort"] = "none"
        return self._with_extras({name: value for name, value in body.items() if name not in quirks})

    def _switch(self) -> Json:
        return {} if self._thinking is None else {"chat_template_kwargs": thinking_switch(self._thinking)}

    def _with_extras(self, body: Json) -> Json:
        """The user's own template variables go beside ours."""
        ours, theirs = (each.get("chat_template_kwargs") for each in (body, self._extra_body))
        both = (
            {"chat_template_kwargs": ours | theirs}
            if isinstance(ours, dict) and isinstance(theirs, dict)
            else {}
        )
        return body | self._extra_body | both


def _is_progress(delta: Delta) -> bool:
    return bool(delta.text.strip() or delta.call or delta.usage)
