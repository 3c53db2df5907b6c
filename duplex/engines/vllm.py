"""vLLM in this process."""

import contextlib
import os
import uuid
from collections.abc import AsyncGenerator, Iterator
from typing import Any

from duplex.chat import Delta, Engine, Limits, Request, Usage, warm_cache
from duplex.engines.content import to_openai
from duplex.engines.refusals import classify
from duplex.engines.templates import load_chat_template
from duplex.engines.tools import with_tools_as_text
from duplex.errors import ModelError, SetupError, describe
from duplex.runtime.extras import require
from duplex.runtime.lanes import GPU_LANE


class VllmEngine(Engine):
    """`engine_args` go to vLLM's AsyncEngineArgs as they are.

    vLLM spawns a process, so a script that starts this needs the `if __name__ == "__main__"` guard.
    """

    def __init__(self, model: str, *, chat_template: str | None = None, **engine_args: Any) -> None:
        require("vllm", "the vllm engine", "vllm")
        self._model = model
        self._chat_template = chat_template
        self._engine_args = {"scheduling_policy": "priority"} | engine_args  # turns go ahead of looks
        self._llm: Any = None

    async def start(self) -> None:
        self._chat_template = await load_chat_template(self._chat_template)
        os.environ.setdefault("VLLM_LOGGING_STREAM", "ext://sys.stderr")
        os.environ.setdefault("VLLM_WORKER_MULTIPROC_METHOD", "spawn")  # forking beside threads can hang
        try:
            self._llm = await GPU_LANE.run(self._load)
        except Exception as error:
            raise SetupError(f"vLLM cannot start '{self._model}': {describe(error)}") from error
        config = self._llm.model_config
        allowed = (
            self._llm.renderer.get_mm_processor().info.allowed_mm_limits if config.is_multimodal_model else {}
        )
        self.limits = Limits(
            context_tokens=config.max_model_len, images=allowed.get("image", 0), clips=allowed.get("audio", 0)
        )

    def _load(self) -> Any:
        from vllm.engine.arg_utils import AsyncEngineArgs
        from vllm.v1.engine.async_llm import AsyncLLM

        return AsyncLLM.from_engine_args(AsyncEngineArgs(model=self._model, **self._engine_args))

    async def aclose(self) -> None:
        if self._llm is not None:
            self._llm.shutdown()
            self._llm = None

    def __call__(self, request: Request) -> AsyncGenerator[Delta, None]:
        return with_tools_as_text(self._answer, request)

    async def prepare(self, request: Request) -> None:
        await warm_cache(self, request)

    async def tokenize(self, text: str) -> list[int]:
        self._check_running()
        try:
            return list(self._llm.renderer.get_tokenizer().encode(text, add_special_tokens=False))
        except ValueError as error:
            raise ModelError(f"vLLM cannot tokenize the text: {describe(error)}") from error

    def _check_running(self) -> None:
        if self._llm is None:
            raise ModelError("the engine is not running: use it inside `async with`")

    async def _answer(self, request: Request) -> AsyncGenerator[Delta, None]:
        self._check_running()
        try:
            outputs = self._llm.generate(
                await self._render(request),
                _sampling_params(request),
                uuid.uuid4().hex,
                priority=request.priority,
                session_id=request.affinity,
            )
            async with contextlib.aclosing(outputs):
                output_tokens = 0
                async for output in outputs:
                    output_tokens += len(output.outputs[0].token_ids)
                    for delta in _deltas(output, output_tokens):
                        yield delta
        except Exception as error:
            if self._llm is None or self._llm.errored:
                raise ModelError("the vLLM engine has stopped: restart Duplex", code="engine_dead") from error
            raise classify(f"vLLM refused the request: {describe(error)}") from error

    async def _render(self, request: Request) -> Any:
        from vllm.renderers.params import ChatParams

        if tokens := request.tokens:
            prompt: dict[str, Any] = {"prompt_token_ids": list(tokens.ids)}
            if tokens.clips:
                prompt["multi_modal_data"] = {"audio": [(clip.samples, clip.rate) for clip in tokens.clips]}
            return (await self._llm.renderer.render_cmpl_async([prompt]))[0]
        params = ChatParams(
            chat_template=self._chat_template,
            chat_template_kwargs={"add_generation_prompt": True, "tokenize": False},
        )
        _, prompts = await self._llm.renderer.render_chat_async([await to_openai(request.messages)], params)
        return prompts[0]


def _sampling_params(request: Request) -> Any:
    from vllm.sampling_params import RequestOutputKind, SamplingParams

    sampling = request.sampling
    return SamplingParams(
        max_tokens=sampling.max_tokens,
        temperature=sampling.temperature,
        top_p=sampling.top_p,
        top_k=sampling.top_k,
        repetition_penalty=sampling.repetition_penalty,
        presence_penalty=sampling.presence_penalty,
        logit_bias=dict(sampling.logit_bias) or None,
        logprobs=sampling.top_logprobs or None,
        skip_special_tokens=sampling.skip_special_tokens,
        stop_token_ids=list(sampling.stop_tokens),
        output_kind=RequestOutputKind.DELTA,
    )


def _deltas(output: Any, output_tokens: int) -> Iterator[Delta]:
    completion = output.outputs[0]
    if completion.text:
        yield Delta(completion.text)
    for scores in completion.logprobs or []:
        yield Delta(scores={score.decoded_token: score.logprob for score in scores.values()})
    if output.finished:
        yield Delta(
            usage=Usage(
                prompt_tokens=len(output.prompt_token_ids or []),
                cached_tokens=output.num_cached_tokens or 0,
                output_tokens=output_tokens,
                hit_max_tokens=completion.finish_reason == "length",
            )
        )
