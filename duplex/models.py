"""The models that all of a server's calls share."""

import contextlib
import functools
import inspect
import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from typing import Any, Literal

import numpy as np

from duplex.adapter import DuplexAdapter
from duplex.bridge import DelegationBridge, bridge_for
from duplex.chat import Engine
from duplex.engines import HttpEngine, TorchEngine, VllmEngine
from duplex.errors import DuplexError, SetupError
from duplex.events import ReplyEnded
from duplex.media import SPEECH_RATE, Audio
from duplex.runtime.endpoint import DEFAULT_TIMEOUT_S, is_url
from duplex.runtime.lanes import CPU_LANE
from duplex.runtime.plugins import check_arguments, find_plugin
from duplex.runtime.resource import Resource
from duplex.session.config import ReplyOptions, SessionConfig
from duplex.session.session import DuplexSession
from duplex.speech import (
    DEFAULT_STT,
    DEFAULT_TTS,
    PiperSynthesizer,
    Recognizer,
    Synthesizer,
    Voice,
    recognizer_for,
    synthesizer_for,
)

logger = logging.getLogger(__name__)

DEFAULT_LLM = "HuggingFaceTB/SmolVLM2-500M-Video-Instruct"

AdapterFactory = Callable[..., DuplexAdapter]


@dataclass(kw_only=True, eq=False)
class Models(Resource):
    """The command line's model options, as an object. Start it, then make a `session` for each call.

    `llm`, `stt` and `tts` are each a hub id, a folder, a URL, or an object for this to start and close.
    `adapter` is an installed adapter's name, or a function from the engine and `adapter_args` to an adapter.
    `bridge` is a spec such as chat:URL, or an object for this to start and close.
    """

    adapter: str | AdapterFactory = "cascade"
    adapter_args: Mapping[str, Any] = field(default_factory=dict)
    llm: str | Engine = DEFAULT_LLM
    stt: str | Recognizer | None = DEFAULT_STT
    tts: str | Synthesizer | None = DEFAULT_TTS
    engine: Literal["auto", "vllm", "torch"] = "auto"
    engine_args: Mapping[str, Any] = field(default_factory=dict)
    chat_template: str | None = None
    voice: str | None = None
    llm_model: str | None = None
    stt_model: str | None = None
    tts_model: str | None = None
    llm_key: str | None = field(default=None, repr=False)
    stt_key: str | None = field(default=None, repr=False)
    tts_key: str | None = field(default=None, repr=False)
    bridge: str | DelegationBridge | None = None
    bridge_args: Mapping[str, Any] = field(default_factory=dict)
    bridge_key: str | None = field(default=None, repr=False)
    timeout: float = DEFAULT_TIMEOUT_S
    config: SessionConfig = field(default_factory=SessionConfig)

    def __post_init__(self) -> None:
        self._cleanup = contextlib.AsyncExitStack()
        self._make_session: Callable[[SessionConfig], DuplexSession] | None = None
        self._engine: Engine | None = None

    @property
    def trouble(self) -> str | None:
        """Why the started models cannot serve right now, if so."""
        return self._engine.trouble if self._engine else None

    async def start(self) -> None:
        """Loads every model and runs it once, so that a wrong one fails here and the first call is quick."""
        factory = find_plugin("adapter", self.adapter) if isinstance(self.adapter, str) else self.adapter
        if self.llm == DEFAULT_LLM:
            self.llm = getattr(factory, "default_llm", DEFAULT_LLM)
        engine = await self._choose_engine(getattr(factory, "needs_vllm", False))
        stt, tts = self._choose_recognizer(), self._choose_synthesizer()
        make_adapter, bridge = self._configure_adapter(factory, engine), self._choose_bridge()
        parts = [(self.bridge, bridge), (self.llm, engine), (self.stt, stt), (self.tts, tts)]
        if (rules := self.config.turn_detection) and isinstance(rules.is_finished, Resource):
            await self._cleanup.enter_async_context(rules.is_finished)
        # Whatever is mistyped should fail before the defaults have spent minutes on downloads.
        for _, part in sorted(parts, key=lambda part: part[0] in (DEFAULT_LLM, DEFAULT_STT, DEFAULT_TTS)):
            if part:
                await self._cleanup.enter_async_context(part)
        if self.config.language is None and isinstance(tts, PiperSynthesizer):
            self.config = replace(self.config, language=tts.language)  # a guess is slower, and often wrong
        self._engine = engine
        self._make_session = lambda config: DuplexSession(
            make_adapter(engine), stt=stt, tts=tts, bridge=bridge, config=config
        )
        try:
            await self._warm_up(stt, tts)
        except DuplexError as error:
            raise SetupError(f"a model failed its first request: {error}") from error

    async def aclose(self) -> None:
        self._make_session = self._engine = None
        await self._cleanup.aclose()

    def session(self, config: SessionConfig | None = None) -> DuplexSession:
        if self._make_session is None:
            raise SetupError("the models are not started: use them inside `async with`")
        return self._make_session(config or self.config)

    async def _warm_up(self, stt: Recognizer | None, tts: Synthesizer | None) -> None:
        if stt:
            await stt.transcribe(Audio(np.zeros(SPEECH_RATE, np.float32), SPEECH_RATE), self.config.language)
        if tts:
            async for _ in tts.synthesize("Ready.", Voice()):
                pass
        async with self.session() as session:
            session.request_reply(ReplyOptions(spoken=False, max_output_tokens=2, tool_choice="none"))
            async for event in session:
                if isinstance(event, ReplyEnded):
                    if event.error:
                        raise event.error
                    return

    def _configure_adapter(
        self, factory: AdapterFactory, engine: Engine
    ) -> Callable[[Engine], DuplexAdapter]:
        if self.adapter_args:
            check_arguments("the adapter", factory, self.adapter_args)
            try:
                factory(engine, **self.adapter_args)  # before the model has taken minutes to load
            except (TypeError, AttributeError) as error:
                raise SetupError(f"the adapter cannot take that {' or '.join(self.adapter_args)}") from error
        return functools.partial(factory, **self.adapter_args)

    def _choose_bridge(self) -> DelegationBridge | None:
        if not isinstance(self.bridge, str):
            return self.bridge
        key = {"api_key": self.bridge_key} if self.bridge_key else {}
        return bridge_for(self.bridge, **key | dict(self.bridge_args))

    async def _choose_engine(self, needs_vllm: bool) -> Engine:
        if not isinstance(self.llm, str):
            return self.llm
        if is_url(self.llm):
            if self.engine != "auto":
                logger.warning("The chat model is at a URL, so the engine '%s' is not used", self.engine)
            return HttpEngine(
                self.llm,
                model=self.llm_model,
                api_key=self.llm_key,
                timeout=self.timeout,
                chat_template=self.chat_template,
                extra_body=self.engine_args,
            )
        if "chat_template" in self.engine_args or "model" in self.engine_args:
            raise SetupError(
                "the model and its chat template have their own options, and are no engine arguments"
            )
        if needs_vllm and self.engine == "torch":
            raise SetupError("this adapter runs only on vLLM: use --engine vllm, or a vLLM server's URL")
        if (
            needs_vllm
            or self.engine == "vllm"
            or (self.engine == "auto" and await CPU_LANE.run(_vllm_has_gpu))
        ):
            return VllmEngine(self.llm, chat_template=self.chat_template, **self.engine_args)
        known = sorted(set(inspect.signature(TorchEngine).parameters) - {"model", "chat_template"})
        if unknown := sorted(set(self.engine_args) - set(known)):
            raise SetupError(
                f"the torch engine has no argument '{unknown[0]}': it takes {' and '.join(known)}"
            )
        return TorchEngine(self.llm, chat_template=self.chat_template, **self.engine_args)

    def _choose_recognizer(self) -> Recognizer | None:
        if not isinstance(self.stt, str):
            return self.stt
        return recognizer_for(self.stt, model=self.stt_model, api_key=self.stt_key, timeout=self.timeout)

    def _choose_synthesizer(self) -> Synthesizer | None:
        if not isinstance(self.tts, str):
            return self.tts
        return synthesizer_for(
            self.tts, voice=self.voice, model=self.tts_model, api_key=self.tts_key, timeout=self.timeout
        )


def _vllm_has_gpu() -> bool:
    if find_spec("vllm") is None:
        return False
    import torch

    return torch.cuda.is_available()
