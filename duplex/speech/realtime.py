"""Recognition while the user speaks, in a Realtime transcription session at a ws:// URL."""

import asyncio
import base64
import contextlib
import json
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

import aiohttp
import numpy as np

from duplex.errors import ModelError
from duplex.media import SPEECH_RATE, Audio
from duplex.media.audio import Resampler
from duplex.runtime import bodies
from duplex.runtime.endpoint import DEFAULT_TIMEOUT_S, RealtimeEndpoint, setup_error
from duplex.speech.base import Recognition, Recognizer, Transcript, primary_language

logger = logging.getLogger(__name__)

_HINTS = ("transcribe", "whisper", "asr", "voxtral")
_TRANSCRIPTION = "conversation.item.input_audio_transcription"
_COMMIT = "input_audio_buffer.commit"
_SHORTEST_COMMIT_S = 0.12  # servers refuse under 0.1
_MOST_CHARACTERS = 100_000

Json = dict[str, Any]
Socket = aiohttp.ClientWebSocketResponse


@dataclass(frozen=True)
class _Dialect:
    settings: Json
    rate: int = 24_000
    chunk_seconds: float = 0.08
    commits_twice: bool = False  # once to begin a stretch of sound, and once to end it


def _dialect_of(greeting: Json, model: str, language: str | None) -> _Dialect:
    if "session" not in greeting:  # vLLM, which has no turn detection, and takes no language
        return _Dialect({"model": model}, SPEECH_RATE, commits_twice=True)
    wanted: Json = {"model": model, "language": language} if language else {"model": model}
    if "speech_model" in greeting["session"]:
        # speaches cannot turn its detector off, only deafen it, and runs it on 3 s of sound for each chunk.
        deaf = {"threshold": 1, "create_response": False, "prefix_padding_ms": 0, "silence_duration_ms": 550}
        session = {"input_audio_transcription": wanted, "turn_detection": deaf}
        return _Dialect({"session": session}, chunk_seconds=0.5)
    if language and model.startswith(("gpt-transcribe", "gpt-live-transcribe")):
        wanted = {"model": model, "languages": [language]}
    sound = {"format": {"type": "audio/pcm", "rate": 24_000}, "transcription": wanted, "turn_detection": None}
    return _Dialect({"session": {"type": "transcription", "audio": {"input": sound}}})


class RealtimeRecognizer(Recognizer):
    """For vLLM, speaches and OpenAI. Each turn has its own connection, so a lost one costs only that turn."""

    def __init__(
        self,
        url: str,
        *,
        model: str | None = None,
        api_key: str | None = None,
        timeout: float = DEFAULT_TIMEOUT_S,
    ) -> None:
        self._endpoint = RealtimeEndpoint(url, api_key, timeout)
        self._model = model or self._endpoint.model_in_url or ""
        self._query = {"intent": "transcription"}
        self._turns: set[asyncio.Task[None]] = set()

    async def start(self) -> None:
        self._model = (await self._endpoint.find_model(self._model or None, _HINTS)).name
        try:
            try:
                await (await self._endpoint.connect(self._query)).close()
            except ModelError as error:
                if error.code != "http_403":
                    raise
                self._query["model"] = self._model  # speaches demands it here, and OpenAI forbids it
            await self.transcribe(Audio(np.zeros(SPEECH_RATE // 2, np.float32), SPEECH_RATE), None)
        except ModelError as error:
            raise setup_error(error) from error
        logger.info("Recognizer: %s at %s", self._model, self._endpoint.name)

    async def aclose(self) -> None:
        for turn in self._turns:
            turn.cancel()
        await asyncio.gather(*self._turns, return_exceptions=True)
        await self._endpoint.aclose()

    async def transcribe(self, audio: Audio, language: str | None) -> str:
        with contextlib.closing(self.stream(language, lambda _: None)) as turn:
            turn.push(audio)
            return (await turn.flush()).text

    def stream(self, language: str | None, on_partial: Callable[[str], None]) -> Recognition:
        turn = _Turn(
            self._endpoint,
            lambda: self._endpoint.connect(self._query),
            lambda greeting: _dialect_of(greeting, self._model, language and primary_language(language)),
            on_partial,
        )
        self._turns.add(turn.work)
        turn.work.add_done_callback(self._turns.discard)
        return turn


class _Turn(Recognition):
    """A flush commits only the sound since the last one, and the words of these stretches are joined."""

    def __init__(
        self,
        endpoint: RealtimeEndpoint,
        connect: Callable[[], Awaitable[Socket]],
        dialect_of: Callable[[Json], _Dialect],
        on_partial: Callable[[str], None],
    ) -> None:
        self._endpoint, self._on_partial = endpoint, on_partial
        self._unsent: asyncio.Queue[Audio | None] = asyncio.Queue()  # None ends a stretch
        self._has_new_sound = False
        self._unanswered = 0
        self._final = self._draft = self._told = ""
        self._answered, self._news = asyncio.Event(), asyncio.Event()
        self._failure = ModelError(f"the connection to {endpoint.name} was closed in mid-turn")
        self.work = asyncio.create_task(self._run(connect, dialect_of))
        self.work.add_done_callback(lambda _: self._news.set())

    def push(self, audio: Audio) -> None:
        if audio.seconds:
            self._has_new_sound = True
            self._unsent.put_nowait(audio)

    async def flush(self) -> Transcript:
        if self._has_new_sound:
            self._has_new_sound = False
            self._unanswered += 1
            self._unsent.put_nowait(None)
        while self._unanswered:
            if self.work.done():
                raise self._failure
            self._news.clear()
            with self._endpoint.explaining():
                async with asyncio.timeout(self._endpoint.timeout):
                    await self._news.wait()
        return Transcript(self._final)

    def close(self) -> None:
        self.work.cancel()

    async def _run(
        self, connect: Callable[[], Awaitable[Socket]], dialect_of: Callable[[Json], _Dialect]
    ) -> None:
        try:
            with self._endpoint.explaining():
                async with await connect() as socket:
                    dialect = dialect_of(await self._next_event(socket))
                    await socket.send_json({"type": "session.update", **dialect.settings})
                    sending = asyncio.create_task(self._send(socket, dialect))
                    try:
                        while True:
                            self._hear(await self._next_event(socket))
                    finally:
                        sending.cancel()
        except ModelError as error:
            self._failure = error
        except bodies.MALFORMED:
            self._failure = ModelError(f"{self._endpoint.name} sent something that is not a transcription")

    async def _send(self, socket: Socket, dialect: _Dialect) -> None:
        with contextlib.suppress(aiohttp.ClientError, OSError):  # the reader learns why, and tells
            while True:
                if dialect.commits_twice:
                    await socket.send_json({"type": _COMMIT})
                await self._send_stretch(socket, dialect)
                self._answered.clear()
                await socket.send_json({"type": _COMMIT} | ({"final": True} if dialect.commits_twice else {}))
                await self._answered.wait()  # vLLM drops the sound that comes before its answer

    async def _send_stretch(self, socket: Socket, dialect: _Dialect) -> None:
        async def append(pcm: bytes) -> None:
            await socket.send_json(
                {"type": "input_audio_buffer.append", "audio": base64.b64encode(pcm).decode()}
            )

        resampler, chunk = Resampler(dialect.rate), 2 * round(dialect.chunk_seconds * dialect.rate)
        held, seconds = bytearray(), 0.0
        while audio := await self._unsent.get():
            held += Audio(resampler.push(audio), dialect.rate).pcm16()
            seconds += audio.seconds
            while len(held) >= chunk:
                await append(bytes(held[:chunk]))
                del held[:chunk]
        held += Audio(resampler.flush(), dialect.rate).pcm16()
        held += bytes(2 * round(max(0, _SHORTEST_COMMIT_S - seconds) * dialect.rate))
        if held:
            await append(bytes(held))

    async def _next_event(self, socket: Socket) -> Json:
        message = await socket.receive()
        if message.type not in (aiohttp.WSMsgType.TEXT, aiohttp.WSMsgType.BINARY):
            reason = self._endpoint.complaint(message.extra or "no reason was given")
            raise ModelError(f"the connection to {self._endpoint.name} broke: {reason}")
        event: Json = json.loads(message.data)
        if event["type"] in ("error", f"{_TRANSCRIPTION}.failed"):
            complaint = self._endpoint.complaint(message.data)
            if "prefix_padding_ms" not in complaint:  # speaches demands that field, and then complains of it
                raise ModelError(f"{self._endpoint.name} reported an error: {complaint}")
        return event

    def _hear(self, event: Json) -> None:
        if event["type"] in ("transcription.delta", f"{_TRANSCRIPTION}.delta"):
            self._draft += event.get("delta") or ""
        elif event["type"] in ("transcription.done", f"{_TRANSCRIPTION}.completed"):
            words = event["transcript" if "transcript" in event else "text"]
            self._final, self._draft = _joined(self._final, words), ""
            self._unanswered = max(0, self._unanswered - 1)
            self._answered.set()
        else:
            return
        if len(so_far := _joined(self._final, self._draft)) > _MOST_CHARACTERS:
            raise ModelError(f"{self._endpoint.name} sent over {_MOST_CHARACTERS} characters for one turn")
        self._news.set()
        if so_far != self._told:
            self._told = so_far
            self._on_partial(so_far)


def _joined(earlier: str, later: str) -> str:
    return f"{earlier} {later.strip()}".strip()
