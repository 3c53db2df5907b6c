"""The models that all of a server's calls share."""

import contextlib
import functools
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
        self._parts: list[Resource] = []

    @property
    def trouble(self) -> str | None:
        """Why the started models cannot serve right now, if so."""
        return next(filter(None, (part.trouble for part in self._parts)), None)

    async def start(self) -> None:
        """Loads every model and runs it once, so that a wrong one fails here and the first call is quick."""
        factory = choose_adapter(self)
        self.llm = _llm_for(self, factory)
        engine = await choose_engine(self, factory)
        stt, tts = choose_recognizer(self), choose_synthesizer(self)
        make_adapter, bridge = bind_adapter(self, factory, engine), choose_bridge(self)
        parts = [(self.bridge, bridge), (self.llm, engine), (self.stt, stt), (self.tts, tts)]
        if (rules := self.config.turn_detection) and isinstance(rules.is_finished, Resource):
            await self._cleanup.enter_async_context(rules.is_finished)
        # Whatever is mistyped should fail before the defaults have spent minutes on downloads.
        for _, part in sorted(parts, key=lambda part: part[0] in (DEFAULT_LLM, DEFAULT_STT, DEFAULT_TTS)):
            if part:
                await self._cleanup.enter_async_context(part)
        self.config = with_language_of(tts, self.config)
        self._parts = [part for _, part in parts if isinstance(part, Resource)]
        self._make_session = lambda config: DuplexSession(
            make_adapter(), stt=stt, tts=tts, bridge=bridge, config=config
        )
        try:
            await self._warm_up(stt, tts)
        except DuplexError as error:
            raise SetupError(f"a model failed its first request: {error}") from error

    async def aclose(self) -> None:
        self._make_session, self._parts = None, []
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


def choose_adapter(models: Models) -> AdapterFactory:
    return find_plugin("adapter", models.adapter) if isinstance(models.adapter, str) else models.adapter


def bind_adapter(models: Models, factory: AdapterFactory, engine: Engine) -> Callable[[], DuplexAdapter]:
    """Tries the adapter's arguments at once, before the model has taken minutes to load."""
    make_adapter = functools.partial(factory, engine, **models.adapter_args)
    if models.adapter_args:
        check_arguments("the adapter", factory, models.adapter_args)
        try:
            make_adapter()
        except (TypeError, AttributeError) as error:
            raise SetupError(f"the adapter cannot take that {' or '.join(models.adapter_args)}") from error
    return make_adapter


async def choose_engine(models: Models, adapter: AdapterFactory | None) -> Engine:
    """Like the other parts that are chosen here, it is not yet started."""
    if not isinstance(llm := _llm_for(models, adapter), str):
        return llm
    kind, arguments, template = models.engine, models.engine_args, models.chat_template
    if is_url(llm):
        if kind != "auto":
            logger.warning("The chat model is at a URL, so the engine '%s' is not used", kind)
        return HttpEngine(
            llm,
            model=models.llm_model,
            api_key=models.llm_key,
            timeout=models.timeout,
            chat_template=template,
            extra_body=arguments,
        )
    if "chat_template" in arguments or "model" in arguments:
        raise SetupError(
            "the model and its chat template have their own options, and are no engine arguments"
        )
    needs_vllm = getattr(adapter, "needs_vllm", False)
    if needs_vllm and kind == "torch":
        raise SetupError("this adapter runs only on vLLM: use --engine vllm, or a vLLM server's URL")
    if needs_vllm or kind == "vllm" or (kind == "auto" and await CPU_LANE.run(_vllm_has_gpu)):
        return VllmEngine(llm, chat_template=template, **arguments)
    check_arguments("the torch engine", TorchEngine, arguments)
    return TorchEngine(llm, chat_template=template, **arguments)


def choose_recognizer(models: Models) -> Recognizer | None:
    if not isinstance(models.stt, str):
        return models.stt
    return recognizer_for(models.stt, model=models.stt_model, api_key=models.stt_key, timeout=models.timeout)


def choose_synthesizer(models: Models) -> Synthesizer | None:
    if not isinstance(models.tts, str):
        return models.tts
    return synthesizer_for(
        models.tts, voice=models.voice, model=models.tts_model, api_key=models.tts_key, timeout=models.timeout
    )


def choose_bridge(models: Models) -> DelegationBridge | None:
    if not isinstance(models.bridge, str):
        return models.bridge
    key = {"api_key": models.bridge_key} if models.bridge_key else {}
    return bridge_for(models.bridge, **key | dict(models.bridge_args))


def with_language_of(tts: Synthesizer | None, config: SessionConfig) -> SessionConfig:
    """Users speak the started voice's language unless one is set: a guess is slower, and often wrong."""
    if config.language is None and isinstance(tts, PiperSynthesizer):
        return replace(config, language=tts.language)
    return config


def _llm_for(models: Models, adapter: AdapterFactory | None) -> str | Engine:
    return getattr(adapter, "default_llm", DEFAULT_LLM) if models.llm == DEFAULT_LLM else models.llm


def _vllm_has_gpu() -> bool:
    if find_spec("vllm") is None:
        return False
    import torch

    return torch.cuda.is_available()
