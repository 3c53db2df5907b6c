"""Tries each part of a set of models on its own, and then all in one turn."""

import asyncio
import contextlib
import functools
import logging
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Literal

import av
import numpy as np

from duplex import events
from duplex.agent.bridges import AgentBridges
from duplex.chat import (
    UNLIMITED,
    Delta,
    Engine,
    Message,
    Profile,
    Request,
    Sampling,
    TokenPrompt,
    arguments_of,
)
from duplex.conversation import Item
from duplex.errors import DuplexError, EmptyAnswerError, ModelError
from duplex.media import SPEECH_RATE, Audio, Frame
from duplex.media.audio import Resampler, join
from duplex.models import (
    AdapterFactory,
    Models,
    bind_adapter,
    choose_adapter,
    choose_bridges,
    choose_engine,
    choose_recognizer,
    choose_sense,
    choose_synthesizer,
    own_agent,
    wanted_senses,
    with_language_of,
)
from duplex.session.config import ReplyOptions
from duplex.session.session import DuplexSession
from duplex.speech import Recognizer, Synthesizer, Voice
from duplex.tools import Toolset
from duplex.transports.webrtc.microphone import OpusMicrophone
from duplex.transports.webrtc.speaker import OpusSpeaker
from duplex.turns.vad import WINDOW, SileroDetector
from duplex.vision import Detector, Embedder

logger = logging.getLogger(__name__)

_QUESTION = "What is the capital of France?"
_MOST_TOKENS = 12
_MOST_CALL_TOKENS = 200
_MOST_QUOTED = 32
_UNPACED_S = 3600.0
_TIMEOUTS_A_TRIAL = 3  # a turn asks three models


@dataclass(frozen=True)
class Finding:
    """`detail` is what the part did, or why it was skipped. A broken part has an `error`."""

    part: str
    verdict: Literal["ok", "skipped", "broken"]
    seconds: float
    detail: str = ""
    error: Exception | None = None


class _SkippedError(Exception):
    pass


class _IdleEngine(Engine):
    """Lets an adapter be built, whatever is wrong with the chat model."""

    def __call__(self, request: Request) -> AsyncGenerator[Delta, None]:
        raise ModelError("the chat model is not started")


class Checkup:
    """The parts that it starts stay open until `cleanup` closes."""

    def __init__(self, models: Models, cleanup: contextlib.AsyncExitStack) -> None:
        self._models, self._cleanup = models, cleanup
        self._broken: list[str] = []
        self._factory: AdapterFactory | None = None
        self._engine: Engine | None = None
        self._stt: Recognizer | None = None
        self._tts: Synthesizer | None = None
        self._bridges: list[Toolset] = []
        self._question: Audio | None = None

    async def findings(self) -> AsyncIterator[Finding]:
        trials = {
            **({"agent": self._try_agent} if self._models.agent else {}),
            "adapter": self._try_adapter,
            "chat model": self._try_chat_model,
            "profile": self._tell_profile,
            "recognizer": self._try_recognizer,
            "voice": self._try_voice,
            "bridge": self._try_bridge,
            "tool call": self._try_tool_call,
            "voice detector": _try_detector,
            "whole turn": self._try_turn,
            "WebRTC codecs": _try_codecs,
        }
        trials |= {name: functools.partial(self._try_sense, name) for name in wanted_senses(self._models)}
        fallbacks = self._models.fallbacks
        behind = Checkup(fallbacks, self._cleanup)
        trials |= {"chat fallback": behind._try_chat_model} if fallbacks.llm else {}
        trials |= {"stt fallback": behind._try_recognizer} if fallbacks.stt else {}
        trials |= {"voice fallback": behind._try_voice} if fallbacks.tts else {}
        for part, trial in trials.items():
            yield await self._examine(part, trial)

    async def _examine(self, part: str, trial: Callable[[], Awaitable[str]]) -> Finding:
        began = time.monotonic()
        try:
            detail = await trial()
        except _SkippedError as reason:
            return Finding(part, "skipped", 0, str(reason))
        except Exception as error:  # a plugin or a native library can raise anything
            logger.debug("The %s failed", part, exc_info=True)
            self._broken.append(part)
            return Finding(part, "broken", time.monotonic() - began, error=error)
        return Finding(part, "ok", time.monotonic() - began, detail)

    @contextlib.asynccontextmanager
    async def _in_time(self) -> AsyncIterator[None]:
        """For what a server's own timeout misses: code in this process, and an answer that trickles."""
        seconds = _TIMEOUTS_A_TRIAL * self._models.timeout
        try:
            async with asyncio.timeout(seconds):
                yield
        except TimeoutError as error:
            raise ModelError(f"it did not finish in {seconds:g} s") from error

    async def _try_agent(self) -> str:
        agent = own_agent(self._models)
        assert agent
        bridges = await (await self._cleanup.enter_async_context(AgentBridges(agent))).of(agent)
        names = [*agent.functions, *(tool.name for bridge in bridges for tool in bridge.tools)]
        return f"it loaded, with {', '.join(names) or 'no tools'}"

    async def _try_sense(self, name: str) -> str:
        sense = await self._cleanup.enter_async_context(choose_sense(self._models, name))
        picture = Frame(np.full((64, 64, 3), (255, 0, 0), np.uint8))
        async with self._in_time():
            if isinstance(sense, Detector):
                await sense.detect(picture)
                return f"it took a picture, and knows {len(sense.labels)} kinds of thing"
            if isinstance(sense, Embedder):
                likeness = await sense.embed(picture) @ await sense.embed("red")
                return f'a red picture and "red" have a likeness of {likeness:.2f}'
            assert isinstance(sense, Engine)
            question = Message("user", [picture, "What color is this?"])
            async with contextlib.aclosing(
                sense(Request([question], Sampling(max_tokens=_MOST_TOKENS)))
            ) as deltas:
                return f"of a red picture, it said {_quoted(''.join([delta.text async for delta in deltas]))}"

    async def _try_adapter(self) -> str:
        self._factory = choose_adapter(self._models)
        with contextlib.suppress(Exception):  # the chat model's own trial reports it
            self._engine = await choose_engine(self._models, self._factory)
        return type(bind_adapter(self._models, self._factory, self._engine or _IdleEngine(), {})()).__name__

    async def _try_chat_model(self) -> str:
        engine = self._engine or await choose_engine(self._models, self._factory)
        self._engine = await self._cleanup.enter_async_context(engine)
        request = Request([Message("user", [_QUESTION])], Sampling(max_tokens=_MOST_TOKENS))
        async with self._in_time():
            if getattr(self._factory, "needs_vllm", False):  # such a model may have no chat template
                request = replace(request, messages=(), tokens=TokenPrompt(await engine.tokenize(_QUESTION)))
            async with contextlib.aclosing(engine(request)) as deltas:
                answer = "".join([delta.text async for delta in deltas])
        if not answer.strip() and self._models.adapter == "cascade":  # another's model may choose silence
            raise EmptyAnswerError("the model answered with nothing")
        return f"{type(engine).__name__} said {_quoted(answer)}"

    async def _tell_profile(self) -> str:
        if "chat model" in self._broken or not self._engine:
            raise _SkippedError("it needs the chat model")
        return _described(self._engine.profile)

    async def _try_tool_call(self) -> str:
        """The call is not run, since it may have effects."""
        tools = [tool for each in self._bridges for tool in each.tools or filter(None, [each.delegate])]
        if self._models.adapter != "cascade":
            raise _SkippedError("only the cascade is tried")
        if not (tools and self._engine) or "chat model" in self._broken:
            raise _SkippedError("it needs the chat model and a bridge")
        order = f"Call the function {tools[0].name} now. Make up any arguments that it needs."
        request = Request([Message("user", order)], Sampling(max_tokens=_MOST_CALL_TOKENS), tools=tools)
        async with self._in_time(), contextlib.aclosing(self._engine(request)) as stream:
            deltas = [delta async for delta in stream]
        for call in (delta.call for delta in deltas if delta.call):
            if any(tool.name == call.name for tool in tools) and arguments_of(call) is not None:
                return f"the model called {call.name}, which was not run"
        said = _quoted("".join(delta.text for delta in deltas))
        raise ModelError(f"the model did not call {tools[0].name} when told to: it said {said}")

    async def _try_recognizer(self) -> str:
        if not (stt := choose_recognizer(self._models)):
            raise _SkippedError("--stt is none")
        self._stt = await self._cleanup.enter_async_context(stt)
        silence = Audio(np.zeros(SPEECH_RATE, np.float32), SPEECH_RATE)
        async with self._in_time():
            await stt.transcribe(silence, self._models.config.language)
        return f"{type(stt).__name__} took a second of silence"

    async def _try_voice(self) -> str:
        if not (tts := choose_synthesizer(self._models)):
            raise _SkippedError("--tts is none")
        self._tts = await self._cleanup.enter_async_context(tts)
        resampler = Resampler(SPEECH_RATE)
        async with self._in_time():
            chunks = [resampler.push(audio) async for audio in tts.synthesize(_QUESTION, Voice())]
        self._question = Audio(join(chunks), SPEECH_RATE)
        if not self._question.level:
            raise ModelError("it made no sound")
        return f"{type(tts).__name__} spoke for {self._question.seconds:.1f} s"

    async def _try_bridge(self) -> str:
        if not (bridges := choose_bridges(self._models)):
            raise _SkippedError("there is no --bridge")
        self._bridges = [await self._cleanup.enter_async_context(bridge) for bridge in bridges]
        kinds = " and ".join(type(bridge).__name__ for bridge in bridges)
        tools = ", ".join(tool.name for bridge in bridges for tool in bridge.tools)
        return (
            f"{kinds} started{f' with {tools}' * bool(tools)}; no task was sent, since one may have effects"
        )

    async def _try_turn(self) -> str:
        lacking = [part for part in self._broken if part not in ("agent", "bridge", "tool call")]
        if lacking or not (self._factory and self._engine):
            raise _SkippedError(f"it needs the {' and the '.join(lacking)}")
        adapter = bind_adapter(self._models, self._factory, self._engine, {})()
        config = replace(
            with_language_of(self._tts, self._stt, self._models.config), turn_detection=None, lead=_UNPACED_S
        )
        session = DuplexSession(adapter, stt=self._stt, tts=self._tts, bridge=self._bridges, config=config)
        async with self._in_time(), session:
            if self._question and (self._stt or adapter.capabilities().audio_in):
                padded = np.pad(self._question.samples, SPEECH_RATE // 2)  # an abrupt start is misheard
                session.push_audio(padded, rate=SPEECH_RATE)
                session.commit_audio()
            else:
                session.add_item(Item("user", (_QUESTION,)))
            session.request_reply(ReplyOptions(max_output_tokens=_MOST_TOKENS, tool_choice="none"))
            return await _read_turn(session)


async def _read_turn(session: DuplexSession) -> str:
    heard = ""
    while True:
        match await anext(session):
            case events.Failure(DuplexError() as error) | events.ReplyEnded(error=DuplexError() as error):
                raise error
            case events.Transcribed(error=DuplexError() as error):
                raise error
            case events.Transcribed(text=""):
                raise ModelError("the recognizer heard no words in the voice's question")
            case events.Transcribed(text=text):
                heard = f"heard {_quoted(text)}, and "
            case events.ReplyEnded(item=item):
                return heard + (f"answered {_quoted(item.text)}" if item else "chose to stay silent")


def _described(profile: Profile) -> str:
    def most(count: int | None) -> str:
        return {None: "unknown", 0: "no", UNLIMITED: "yes"}.get(count, f"up to {count}")

    facts = {
        "server": profile.server,
        "context": f"{profile.context_tokens:,} tokens" if profile.context_tokens else "unknown",
        "images": most(profile.images),
        "audio": most(profile.clips),
        "tools": {None: "unknown", True: "by the server", False: "in the prompt"}[profile.tools],
        "thinking": {None: "unknown", True: "yes", False: "no"}[profile.thinks],
    }
    return "; ".join(f"{name}: {fact}" for name, fact in facts.items() if fact)


def _quoted(text: str) -> str:
    text = text.strip()
    return f'"{text[:_MOST_QUOTED]}{"…" * (len(text) > _MOST_QUOTED)}"'


async def _try_detector() -> str:
    SileroDetector()(np.zeros(WINDOW, np.float32))
    return "Silero ran"


async def _try_codecs() -> str:
    OpusMicrophone(lambda _: None)
    await OpusSpeaker().recv()
    for name in ("vp8", "h264"):
        av.CodecContext.create(name, "r")
    return "Opus encodes; Opus, VP8 and H.264 have decoders"
