"""Recognition and synthesis at an OpenAI-compatible URL."""

import asyncio
import json
import logging
import struct
from collections.abc import AsyncGenerator

import aiohttp

from duplex.errors import InputError, ModelError
from duplex.media import Audio
from duplex.media.pcm import PcmDecoder
from duplex.runtime import bodies
from duplex.runtime.endpoint import DEFAULT_TIMEOUT_S, Endpoint
from duplex.runtime.lanes import MEDIA_LANE
from duplex.runtime.resource import Resource
from duplex.speech.base import Recognizer, Synthesizer, Voice

logger = logging.getLogger(__name__)

_OPENAI_VOICES = {"alloy", "ash", "ballad", "cedar", "coral", "echo", "marin", "sage", "shimmer", "verse"}
_RAW_TYPES = ("audio/pcm", "audio/l16", "audio/raw")
_RAW_RATE = 24_000
_MOST_HEADER_BYTES = 1 << 20


class _AtUrl(Resource):
    _role: str
    _hints: tuple[str, ...]  # words in the names of such models

    def __init__(
        self,
        url: str,
        *,
        model: str | None = None,
        api_key: str | None = None,
        timeout: float = DEFAULT_TIMEOUT_S,
    ) -> None:
        self._endpoint = Endpoint(url, api_key, timeout)
        self._model = model

    async def start(self) -> None:
        self._model = (await self._endpoint.find_model(self._model, self._hints)).name
        logger.info("%s: %s at %s", self._role, self._model, self._endpoint.name)

    async def aclose(self) -> None:
        await self._endpoint.aclose()


class HttpRecognizer(_AtUrl, Recognizer):
    _role, _hints = "Recognizer", ("whisper", "transcribe", "asr")

    async def transcribe(self, audio: Audio, language: str | None) -> str:
        def form() -> aiohttp.FormData:
            fields = {"model": self._model, "language": language, "response_format": "json"}
            data = aiohttp.FormData({name: value for name, value in fields.items() if value})
            data.add_field("file", audio.wav(), filename="speech.wav", content_type="audio/wav")
            return data

        async with self._endpoint.request("POST", "audio/transcriptions", form=form) as response:
            body = await bodies.whole(response)
        try:
            return str(json.loads(body)["text"].strip())
        except bodies.MALFORMED as error:
            raise ModelError(f"{self._endpoint.name} sent something that is not a transcription") from error


class HttpSynthesizer(_AtUrl, Synthesizer):
    _role, _hints = "Synthesizer", ("tts", "kokoro", "piper")

    def __init__(
        self,
        url: str,
        *,
        voice: str | None = None,
        model: str | None = None,
        api_key: str | None = None,
        timeout: float = DEFAULT_TIMEOUT_S,
    ) -> None:
        super().__init__(url, model=model, api_key=api_key, timeout=timeout)
        self._voice = voice or "alloy"

    async def synthesize(self, text: str, voice: Voice) -> AsyncGenerator[Audio, None]:
        # Stock clients ask for one of OpenAI's voices, which a server with other names would refuse.
        foreign = voice.name in _OPENAI_VOICES and self._voice not in _OPENAI_VOICES
        body = {
            "model": self._model,
            "input": text,
            "voice": voice.name if voice.name and not foreign else self._voice,
            "speed": voice.speed,
            "response_format": "wav",  # unlike raw PCM, it states its rate
        }
        try:
            async with self._endpoint.request("POST", "audio/speech", body=body) as response:
                async for audio in _read_sound(response):
                    yield audio
        except (InputError, asyncio.IncompleteReadError, struct.error) as error:
            raise ModelError(f"{self._endpoint.name} sent something that is not audio") from error


async def _read_sound(response: aiohttp.ClientResponse) -> AsyncGenerator[Audio, None]:
    """16-bit WAV and raw PCM as they arrive; any other format once it is whole."""
    header = bytearray()
    raw = response.content_type in _RAW_TYPES
    layout = (_RAW_RATE, 1, None) if raw else await _read_wav_header(response.content, header)
    if layout is None:
        whole = bytes(header) + await bodies.whole(response)
        yield await MEDIA_LANE.run(lambda: Audio.read(whole))
        return
    (rate, channels, remaining), decoder = layout, PcmDecoder()
    async for data in bodies.chunks(response):
        if remaining is not None:  # tags may follow the samples
            data, remaining = data[:remaining], max(0, remaining - len(data))
        yield Audio(decoder.decode(data, "pcm16", channels), rate)


async def _read_wav_header(
    stream: aiohttp.StreamReader, seen: bytearray
) -> tuple[int, int, int | None] | None:
    """The rate, channels and data length, if this is 16-bit PCM. What was read is added to `seen`."""

    async def read(size: int) -> bytes:
        if len(seen) + size > _MOST_HEADER_BYTES:
            raise InputError("the WAV header has no end")
        seen.extend(data := await stream.readexactly(size))
        return data

    if not (await read(12)).startswith(b"RIFF"):
        return None
    codec = channels = rate = bits = 0
    while True:
        name, size = struct.unpack("<4sI", await read(8))
        if name == b"data":
            # A server that streams cannot know the length, and writes 0 or a huge one.
            return (rate, channels, size or None) if (codec, bits) == (1, 16) else None
        chunk = await read(size + size % 2)
        if name == b"fmt ":
            codec, channels, rate, _, _, bits = struct.unpack_from("<HHIIHH", chunk)
