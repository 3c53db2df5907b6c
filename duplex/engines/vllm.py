"""vLLM in this process."""

import asyncio
import contextlib
import functools
import gc
import json
import logging
import os
import uuid
from collections.abc import AsyncGenerator, Iterator
from typing import Any

from duplex.chat import Delta, Engine, Message, Profile, Request, Usage
from duplex.engines.affinity import rank_for
from duplex.engines.content import sampling_fields, to_openai
from duplex.engines.dialect import TOOLS_AS_TEXT, Dialect, Quirks, in_process
from duplex.engines.refusals import classify
from duplex.engines.templates import load_chat_template
from duplex.engines.thoughts import mentions_thinking, thinking_switch
from duplex.engines.tools import CLOSE_CALL, OPEN_CALL, call_head, closed_schema
from duplex.errors import ModelError, SetupError, describe
from duplex.runtime.extras import require
from duplex.runtime.failures import failing_as
from duplex.runtime.lanes import GPU_LANE

logger = logging.getLogger(__name__)

_CHECK_EVERY_S = 0.5
_RESTART_PAUSES_S = (0, 5, 30)  # a GPU's memory may take a while to come back
_RESTARTING = "the vLLM engine has stopped, and is restarting"
_GIVEN_UP = "the vLLM engine has stopped, and would not start again: restart Duplex"


class VllmEngine(Engine):
    """vLLM on `model`, a hub name or a folder. Raises SetupError without the `vllm` extra.

    `chat_template` is Jinja, or its path or URL. `engine_args` go to vLLM's AsyncEngineArgs as they are.
    `thinking` lets a model think before it answers.
    vLLM spawns a process, so a script that starts this needs the `if __name__ == "__main__"` guard.
    """

    def __init__(
        self, model: str, *, chat_template: str | None = None, thinking: bool = False, **engine_args: Any
    ) -> None:
        require("vllm", "the vllm engine", "vllm")
        self._model = model
        self._chat_template = chat_template
        self._engine_args = {"scheduling_policy": "priority"} | engine_args  # turns go ahead of looks
        self._thinking = thinking
        self._dialect = Dialect(model, [TOOLS_AS_TEXT])
        self._llm: Any = None
        self._keeper: asyncio.Task[None] | None = None

    @property
    def trouble(self) -> str | None:
        """Says so while a dead core is being replaced, and for good once three tries have failed."""
        if self._keeper is None or (self._llm is not None and not self._llm.errored):
            return None
        return _GIVEN_UP if self._keeper.done() else _RESTARTING

    async def start(self) -> None:
        """Starts vLLM, or raises SetupError. If cancelled, vLLM is shut down as soon as it has loaded."""
        self._chat_template = await load_chat_template(self._chat_template)
        os.environ.setdefault("VLLM_LOGGING_STREAM", "ext://sys.stderr")
        os.environ.setdefault("VLLM_WORKER_MULTIPROC_METHOD", "spawn")  # forking beside threads can hang
        with failing_as(SetupError, f"vLLM cannot start '{self._model}'"):
            self._llm = await GPU_LANE.run(self._load)
        config = self._llm.model_config
        allowed = (
            self._llm.renderer.get_mm_processor().info.allowed_mm_limits if config.is_multimodal_model else {}
        )
        thinks = None
        with contextlib.suppress(Exception):  # a model that is given token ids may have no chat template
            tokenizer = self._llm.renderer.get_tokenizer()
            prompt = await self._render(self._llm.renderer, Request([Message("user", "Hello")]))
            text = tokenizer.decode(prompt["prompt_token_ids"], skip_special_tokens=False)
            self._dialect = in_process(self._model, text, tokenizer)
            thinks = mentions_thinking(str(self._chat_template or tokenizer.chat_template))
        self.profile = Profile(
            server="vLLM",
            context_tokens=config.max_model_len,
            images=allowed.get("image", 0),
            clips=allowed.get("audio", 0),
            tools=False,
            thinks=thinks,
        )
        self._keeper = asyncio.create_task(self._keep_alive())

    def _load(self) -> Any:
        from vllm.engine.arg_utils import AsyncEngineArgs
        from vllm.v1.engine.async_llm import AsyncLLM

        llm = AsyncLLM.from_engine_args(AsyncEngineArgs(model=self._model, **self._engine_args))
        with contextlib.ExitStack() as if_cancelled:
            if_cancelled.callback(llm.shutdown)
            GPU_LANE.give_way()
            if_cancelled.pop_all()
        return llm

    async def _keep_alive(self) -> None:
        while self._llm is not None:
            await asyncio.sleep(_CHECK_EVERY_S)  # vLLM tells only the requests that are under way
            if self._llm.errored:
                await self._restart()

    async def _restart(self) -> None:
        logger.error("The vLLM engine has stopped, and is restarting")
        self._fail_requests()
        try:
            await GPU_LANE.run(self._llm.shutdown)
        except Exception as error:
            logger.warning("vLLM did not shut down cleanly (%s)", type(error).__name__)
        self._llm = None
        for pause in _RESTART_PAUSES_S:
            await asyncio.sleep(pause)
            await GPU_LANE.run(gc.collect)  # the last engine's caches and sockets are held in cycles
            try:
                self._llm = await GPU_LANE.run(self._load)
            except Exception as error:
                logger.error("vLLM did not start again: %s", describe(error))
            else:
                logger.info("The vLLM engine is running again")
                return

    def _fail_requests(self) -> None:
        """Shutting down cancels the task that would tell them, so they would wait for ever."""
        self._llm.output_processor.propagate_error(self._llm.dead_error)

    async def aclose(self) -> None:
        """Stops vLLM, with no wait for a restart. Requests that are under way raise ModelError."""
        if keeper := self._keeper:
            self._keeper = None
            keeper.cancel()
            await asyncio.wait([keeper])
        if self._llm is not None:
            self._fail_requests()
            self._llm.shutdown()
            self._llm = None

    def __call__(self, request: Request) -> AsyncGenerator[Delta, None]:
        """Streams the answer. Closing the stream, or cancelling its reader, aborts the request in vLLM.

        Raises ContextOverflowError or MediaLimitError for too large a prompt, and otherwise ModelError,
        whose code is "engine_dead" while there is `trouble`.
        """
        return self._dialect.ask(functools.partial(self._answer, constraint=_constraint(request)), request)

    async def prepare(self, request: Request) -> None:
        """Has vLLM cache the prompt, behind other work. It fails or is cancelled as a request is."""
        await self._dialect.warm(self._answer, request)

    async def tokenize(self, text: str) -> list[int]:
        """The model's ids for `text`, with none added. Raises ModelError."""
        with failing_as(ModelError, "vLLM cannot tokenize the text"):
            return list(self._running().renderer.get_tokenizer().encode(text, add_special_tokens=False))

    def _running(self) -> Any:
        if trouble := self.trouble:
            raise ModelError(trouble, code="engine_dead")
        if self._llm is None:
            raise ModelError("the engine is not running: use it inside `async with`")
        return self._llm

    async def _answer(
        self, request: Request, _: Quirks, constraint: str | None = None
    ) -> AsyncGenerator[Delta, None]:
        llm = self._running()
        try:
            outputs = llm.generate(
                await self._render(llm.renderer, request),
                _sampling_params(request, constraint),
                uuid.uuid4().hex,
                priority=request.priority,
                session_id=request.affinity,
                data_parallel_rank=rank_for(request.affinity, _ranks(llm.vllm_config.parallel_config)),
            )
            async with contextlib.aclosing(outputs):
                output_tokens = 0
                async for output in outputs:
                    output_tokens += len(output.outputs[0].token_ids)
                    for delta in _deltas(output, output_tokens):
                        yield delta
        except Exception as error:
            if llm.errored:
                raise ModelError(self.trouble or "the vLLM engine has stopped", code="engine_dead") from error
            raise classify(f"vLLM refused the request: {describe(error)}") from error

    async def _render(self, renderer: Any, request: Request) -> Any:
        from vllm.renderers.params import ChatParams

        if tokens := request.tokens:
            prompt: dict[str, Any] = {"prompt_token_ids": list(tokens.ids)}
            if tokens.clips:
                prompt["multi_modal_data"] = {"audio": [(clip.samples, clip.rate) for clip in tokens.clips]}
            return (await renderer.render_cmpl_async([prompt]))[0]
        params = ChatParams(
            chat_template=self._chat_template,
            chat_template_kwargs={"add_generation_prompt": True, "tokenize": False}
            | thinking_switch(self._thinking),
        )
        _, prompts = await renderer.render_chat_async([await to_openai(request.messages)], params)
        return prompts[0]


def _ranks(parallel: Any) -> int:
    return int(
        parallel.data_parallel_size_local if parallel.local_engines_only else parallel.data_parallel_size
    )


def _constraint(request: Request) -> str | None:
    """A structural tag, which keeps each call to its tool's schema and leaves the words around it free."""
    structures = [
        {
            "begin": f"{OPEN_CALL}\n{call_head(tool)}",
            "schema": json.loads(_compilable(json.dumps(closed_schema(tool)))),
            "end": f"}}\n{CLOSE_CALL}",
        }
        for tool in request.tools
    ]
    tag = {"type": "structural_tag", "structures": structures, "triggers": [OPEN_CALL]}
    return json.dumps(tag) if structures else None


@functools.lru_cache(maxsize=256)
def _compilable(schema: str) -> str:
    """vLLM would refuse every turn for one schema that its grammar cannot express."""
    import xgrammar

    try:
        xgrammar.Grammar.from_json_schema(schema)
    except (RuntimeError, ValueError):
        return '{"type": "object"}'
    return schema


def _sampling_params(request: Request, constraint: str | None) -> Any:
    from vllm.sampling_params import RequestOutputKind, SamplingParams, StructuredOutputsParams

    fields = sampling_fields(request.sampling) | {"logprobs": request.sampling.top_logprobs or None}
    structure = StructuredOutputsParams(structural_tag=constraint) if constraint else None
    return SamplingParams(**fields, structured_outputs=structure, output_kind=RequestOutputKind.DELTA)


def _deltas(output: Any, output_tokens: int) -> Iterator[Delta]:
    completion = output.outputs[0]
    if completion.text:
        yield Delta(completion.text)
    for scores in completion.logprobs or []:
        yield Delta(scores={score.decoded_token: score.logprob for score in scores.values()})
    if output.finished:
        usage = Usage(
            prompt_tokens=len(output.prompt_token_ids or []),
            cached_tokens=output.num_cached_tokens or 0,
            output_tokens=output_tokens,
            hit_max_tokens=completion.finish_reason == "length",
        )
        yield Delta(usage=usage)
