"""The models that all of a server's calls share."""

import contextlib
import functools
import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

import numpy as np

from duplex import assistant
from duplex.adapter import DuplexAdapter
from duplex.agent import Agent
from duplex.agent.bridges import AgentBridges
from duplex.agent.files import load_agent
from duplex.agent.session import AgentSession
from duplex.bridge import Bridges, bridge_for, listed
from duplex.chat import Engine
from duplex.engines import HttpEngine, TorchEngine, VllmEngine
from duplex.errors import DuplexError, EmptyAnswerError, SetupError
from duplex.events import ReplyEnded
from duplex.fallbacks import PATIENCE_S, FallbackEngine, FallbackRecognizer, FallbackSynthesizer
from duplex.media import SPEECH_RATE, Audio
from duplex.recording import Recorder
from duplex.runtime.endpoint import DEFAULT_TIMEOUT_S, is_url
from duplex.runtime.lanes import CPU_LANE
from duplex.runtime.plugins import check_arguments, find_plugin
from duplex.runtime.resource import Resource
from duplex.session.config import ReplyOptions, SessionConfig
from duplex.session.notices import Notices
from duplex.session.session import DuplexSession
from duplex.speech import (
    DEFAULT_STT,
    DEFAULT_TTS,
    ParakeetRecognizer,
    Recognizer,
    Synthesizer,
    Voice,
    WhisperRecognizer,
    recognizer_for,
    synthesizer_for,
)
from duplex.speech.whisper import WHISPER_BASE
from duplex.tools import Toolset
from duplex.tracing import Tracing
from duplex.vision import DEFAULT_DETECTOR, DEFAULT_EMBEDDER, Detector, Embedder, TorchDetector, TorchEmbedder

logger = logging.getLogger(__name__)

DEFAULT_LLM = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
DEFAULT_VLM = "HuggingFaceTB/SmolVLM2-500M-Video-Instruct"

_GRACE_S = 1.0

AdapterFactory = Callable[..., DuplexAdapter]


@dataclass(kw_only=True, eq=False)
class Models(Resource):
    """The command line's model options, as an object. Start it, then make a `session` for each call.

    `llm`, `stt` and `tts` are each a hub id, a folder, a URL, or an object for this to start and close.
    Each may have a `_fallback` of the same kind, which is asked when it fails or is slow.
    `adapter` is an installed adapter's name, or a function from the engine and `adapter_args` to an adapter.
    `llm` defaults to the adapter's own model, or else to the embedded one.
    `eyes` is a vision model for the cascade to see with. "auto" gives the embedded `llm` the embedded one.
    `detector` and `embedder` help the cascade to watch and to remember. "auto" is as for `eyes`.
    `agent` is an Agent or FILE.py. With none, the embedded `llm` is the default assistant.
    `greeting` replaces the agent's own.
    `bridge` is a spec such as chat:URL, a toolset for this to start and close, or a list of them. With
    several specs, each name in `bridge_args` begins with its bridge's number, as in "2.model".
    `record` is a folder in which to record every call.
    `trace` makes OpenTelemetry spans, which hold words only if it is "words".
    """

    agent: Agent | str | Path | None = None
    greeting: str | None = None
    adapter: str | AdapterFactory = "cascade"
    adapter_args: Mapping[str, Any] = field(default_factory=dict)
    llm: str | Engine | None = None
    eyes: str | Engine | None = "auto"
    detector: str | Detector | None = "auto"
    embedder: str | Embedder | None = "auto"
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
    llm_fallback: str | Engine | None = None
    stt_fallback: str | Recognizer | None = None
    tts_fallback: str | Synthesizer | None = None
    llm_fallback_model: str | None = None
    stt_fallback_model: str | None = None
    tts_fallback_model: str | None = None
    llm_fallback_key: str | None = field(default=None, repr=False)
    stt_fallback_key: str | None = field(default=None, repr=False)
    tts_fallback_key: str | None = field(default=None, repr=False)
    thinking: bool = False
    bridge: Bridges = None
    bridge_args: Mapping[str, Any] = field(default_factory=dict)
    bridge_key: str | None = field(default=None, repr=False)
    timeout: float = DEFAULT_TIMEOUT_S
    record: str | Path | None = None
    trace: Literal["off", "on", "words"] = "off"
    config: SessionConfig = field(default_factory=SessionConfig)

    def __post_init__(self) -> None:
        self._cleanup = contextlib.AsyncExitStack()
        self._make_session: Callable[..., DuplexSession] | None = None
        self._own_agent: Agent | None = None
        self._parts: list[Resource] = []
        self.voices: Mapping[str, str | None] = {}  # and their languages, once it has started

    @property
    def trouble(self) -> str | None:
        """Why the started models cannot serve right now, if so."""
        return next(filter(None, (part.trouble for part in self._parts)), None)

    @property
    def uses_cpu(self) -> bool:
        return any(part.uses_cpu for part in self._parts)

    @property
    def fallbacks(self) -> "Models":
        """The fallbacks in place of the models. No key, voice or argument carries over to them."""
        own = {
            f"{part}{detail}": getattr(self, f"{part}_fallback{detail}")
            for part in ("llm", "stt", "tts")
            for detail in ("", "_model", "_key")
        }
        return Models(**own, thinking=self.thinking, timeout=self.timeout, config=self.config)

    @property
    def is_embedded(self) -> bool:
        """Whether the cascade talks with the default chat model."""
        return self.llm is None and self.adapter == "cascade"

    def is_private(self, has_keys: bool) -> bool:
        """Whether a client with no API key is kept from the instructions and the tools. Start it first."""
        if self._own_agent:
            return not self._own_agent.open_to_visitors
        return has_keys and bool(self.config.instructions)

    async def start(self) -> None:
        """Loads every model and runs it once, so that a wrong one fails here and the first call is quick.

        Raises SetupError.
        """
        self._own_agent = own_agent(self)
        agent = choose_agent(self, self._own_agent)
        observers = [await self._cleanup.enter_async_context(each) for each in _observers(self)]
        factory = choose_adapter(self)
        engine = await choose_engine(self, factory)
        senses = {name: choose_sense(self, name) for name in wanted_senses(self)}
        stt, tts, fallbacks = choose_recognizer(self), choose_synthesizer(self), self.fallbacks
        patience = max(PATIENCE_S, self.timeout / 2) if self.thinking else PATIENCE_S
        if fallbacks.llm:
            engine = FallbackEngine(engine, await choose_engine(fallbacks, factory), patience)
        if stt and (other_stt := choose_recognizer(fallbacks)):
            stt = FallbackRecognizer(stt, other_stt)
        if tts and (other_tts := choose_synthesizer(fallbacks)):
            tts = FallbackSynthesizer(tts, other_tts)
        make_adapter, bridges = bind_adapter(self, factory, engine, senses), choose_bridges(self)
        agents_bridges = await self._cleanup.enter_async_context(AgentBridges(agent)) if agent else None
        parts = [
            *((each, each) for each in bridges),
            # Those that take the most memory to load go while there is the most free.
            (self.stt, stt),
            *((getattr(self, name), sense) for name, sense in senses.items()),
            (self.llm or self.chat_template, engine),
            (self.tts, tts),
        ]
        if (rules := self.config.turn_detection) and isinstance(rules.is_finished, Resource):
            await self._cleanup.enter_async_context(rules.is_finished)
        # Whatever is mistyped should fail before the defaults have spent minutes on downloads.
        for _, part in sorted(parts, key=lambda part: part[0] in (None, "auto", DEFAULT_STT, DEFAULT_TTS)):
            if part:
                await self._cleanup.enter_async_context(part)
        self.config, self.voices = with_language_of(tts, stt, self.config), tts.voices if tts else {}
        self._parts = [part for _, part in parts if isinstance(part, Resource)]
        # A server's own limit comes first, since its error says which server it was.
        limit = self.timeout + _GRACE_S + patience * any((fallbacks.llm, fallbacks.stt, fallbacks.tts))

        def make_session(
            config: SessionConfig, caller: Mapping[str, Any], is_rehearsal: bool = False
        ) -> DuplexSession:
            options: dict[str, Any] = {"stt": stt, "tts": tts, "bridge": bridges}
            options["config"] = replace(config, timeout=min(config.timeout, limit))
            options["new_adapter"] = make_adapter
            options["observers"] = () if is_rehearsal else observers
            if not (agent and agents_bridges):
                return DuplexSession(make_adapter(), **options)
            options |= {"caller": caller, "yields": self._own_agent is None, "is_rehearsal": is_rehearsal}
            return AgentSession(make_adapter(), agent, agents_bridges, greeting=self.greeting, **options)

        self._make_session = make_session
        try:
            await self._warm_up(stt, tts, make_session(self.config, {}, is_rehearsal=True))
        except DuplexError as error:
            raise SetupError(f"a model failed its first request: {error}") from error

    async def aclose(self) -> None:
        """Frees the models. Close their sessions first."""
        self._make_session, self._parts = None, []
        await self._cleanup.aclose()

    def session(
        self, config: SessionConfig | None = None, *, caller: Mapping[str, Any] | None = None
    ) -> DuplexSession:
        """A new call, to enter with `async with`. Raises SetupError unless the models are started.

        `caller` is what the agent gets as `call.caller`.
        """
        if self._make_session is None:
            raise SetupError("the models are not started: use them inside `async with`")
        return self._make_session(config or self.config, dict(caller or {}))

    async def _warm_up(self, stt: Recognizer | None, tts: Synthesizer | None, session: DuplexSession) -> None:
        if stt:
            await stt.transcribe(Audio(np.zeros(SPEECH_RATE, np.float32), SPEECH_RATE), self.config.language)
        await Notices(tts, Voice(language=self.config.language), self.config.apology).record()
        async with session:
            session.request_reply(ReplyOptions(spoken=False, max_output_tokens=2, tool_choice="none"))
            async for event in session:
                if isinstance(event, ReplyEnded):
                    if event.error and not isinstance(event.error, EmptyAnswerError):  # it had two tokens
                        raise event.error
                    break
            await session.prepared()


def own_agent(models: Models) -> Agent | None:
    """The one that was asked for. Raises SetupError."""
    return load_agent(str(models.agent)) if isinstance(models.agent, str | Path) else models.agent


def choose_agent(models: Models, own: Agent | None) -> Agent | None:
    if agent := own or (assistant.agent if models.is_embedded else None):
        return agent
    return Agent(silence_timeout=None) if models.greeting else None


def _observers(models: Models) -> list[Recorder | Tracing]:
    if models.trace not in ("off", "on", "words"):
        raise SetupError('trace must be "off", "on" or "words"')
    observers: list[Recorder | Tracing] = [Recorder(models.record)] if models.record else []
    return observers + ([] if models.trace == "off" else [Tracing(with_words=models.trace == "words")])


def wanted_senses(models: Models) -> dict[str, str | Resource]:
    """The models beside the chat model, by the names of the adapter's arguments."""
    eyes = (DEFAULT_VLM if models.is_embedded else None) if models.eyes == "auto" else models.eyes
    senses: dict[str, str | Resource | None] = {"eyes": eyes}
    for name, default in (("detector", DEFAULT_DETECTOR), ("embedder", DEFAULT_EMBEDDER)):
        chosen = getattr(models, name)
        senses[name] = (default if models.is_embedded and eyes else None) if chosen == "auto" else chosen
    return {name: sense for name, sense in senses.items() if sense}


def choose_sense(models: Models, name: str) -> Resource:
    if not isinstance(sense := wanted_senses(models)[name], str):
        return sense
    if name == "eyes":
        return HttpEngine(sense, timeout=models.timeout) if is_url(sense) else TorchEngine(sense)
    return TorchDetector(sense) if name == "detector" else TorchEmbedder(sense)


def choose_adapter(models: Models) -> AdapterFactory:
    return find_plugin("adapter", models.adapter) if isinstance(models.adapter, str) else models.adapter


def bind_adapter(
    models: Models, factory: AdapterFactory, engine: Engine, senses: Mapping[str, Resource]
) -> Callable[[], DuplexAdapter]:
    """Tries the adapter's arguments at once, before the model has taken minutes to load."""
    arguments = dict(models.adapter_args) | dict(senses)
    make_adapter = functools.partial(factory, engine, **arguments)
    if arguments:
        check_arguments("the adapter", factory, arguments)
        try:
            make_adapter()
        except (TypeError, AttributeError) as error:
            raise SetupError(f"the adapter cannot take that {' or '.join(arguments)}") from error
    return make_adapter


async def choose_engine(models: Models, adapter: AdapterFactory | None) -> Engine:
    """Like the other parts that are chosen here, it is not yet started."""
    default = DEFAULT_LLM if models.is_embedded else getattr(adapter, "default_llm", DEFAULT_VLM)
    llm = default if models.llm is None else models.llm
    if not isinstance(llm, str):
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
            thinking=models.thinking,
        )
    if own := {"chat_template", "model", "thinking"} & set(arguments):
        raise SetupError(f"'{min(own)}' has its own option, and is no engine argument")
    needs_vllm = getattr(adapter, "needs_vllm", False)
    if needs_vllm and kind == "torch":
        raise SetupError("this adapter runs only on vLLM: use --engine vllm, or a vLLM server's URL")
    if needs_vllm or kind == "vllm" or (kind == "auto" and await CPU_LANE.run(_vllm_has_gpu)):
        return VllmEngine(llm, chat_template=template, thinking=models.thinking, **arguments)
    check_arguments("the torch engine", TorchEngine, arguments)
    return TorchEngine(llm, chat_template=template, thinking=models.thinking, **arguments)


def choose_recognizer(models: Models) -> Recognizer | None:
    if not isinstance(models.stt, str):
        return models.stt
    if models.stt == DEFAULT_STT and not ParakeetRecognizer.knows(models.config.language):
        return WhisperRecognizer(WHISPER_BASE)
    return recognizer_for(models.stt, model=models.stt_model, api_key=models.stt_key, timeout=models.timeout)


def choose_synthesizer(models: Models) -> Synthesizer | None:
    if not isinstance(models.tts, str):
        return models.tts
    return synthesizer_for(
        models.tts, voice=models.voice, model=models.tts_model, api_key=models.tts_key, timeout=models.timeout
    )


def choose_bridges(models: Models) -> list[Toolset]:
    """A key or an argument must name its bridge if there are several, so that no other is sent it."""
    bridges = listed(models.bridge)
    options: dict[str, dict[str, Any]] = {
        str(n): {} for n, each in enumerate(bridges, 1) if isinstance(each, str)
    }
    key = {"api_key": models.bridge_key} if models.bridge_key else {}
    for name, value in (key | dict(models.bridge_args) if options else {}).items():
        number, _, argument = name.rpartition(".")
        if not number and len(options) == 1:
            (number,) = options
        if number not in options:
            raise SetupError(f"say which bridge gets '{argument}', as in --bridge-arg 1.{argument}=VALUE")
        options[number][argument] = value
    return [bridge_for(b, **options[str(n)]) if isinstance(b, str) else b for n, b in enumerate(bridges, 1)]


def with_language_of(tts: Synthesizer | None, stt: Recognizer | None, config: SessionConfig) -> SessionConfig:
    """Users speak the started voice's language unless one is set.

    English, the default, says nothing of them. It is assumed only for the Whisper in this process,
    whose guess is slower and often wrong.
    """
    if config.language is not None or not (tts and tts.language):
        return config
    is_known = tts.language != "en" or isinstance(stt, WhisperRecognizer)
    return replace(config, language=tts.language) if is_known else config


def _vllm_has_gpu() -> bool:
    if find_spec("vllm") is None:
        return False
    import torch

    return torch.cuda.is_available()
