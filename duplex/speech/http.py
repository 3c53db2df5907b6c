"""Recognition and synthesis at an OpenAI-compatible URL."""

import asyncio
import contextlib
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
from duplex.speech.base import Recognizer, Synthesizer, Voice, primary_language
from duplex.speech.installed import choose_voice, language_in_name, names_in

logger = logging.getLogger(__name__)

_OPENAI_VOICES = {"alloy", "ash", "ballad", "cedar", "coral", "echo", "marin", "sage", "shimmer", "verse"}
_REFUSALS = ("http_400", "http_404", "http_422")
_SAFE_SPEEDS = (0.5, 2.0)
_REMEMBERED_S = 300.0
_MOST_REMEMBERED = 256
_RAW_TYPES = ("audio/pcm", "audio/l16", "audio/raw")
_RAW_RATE = 24_000
_MOST_HEADER_BYTES = 1 << 20

_Choices = tuple[tuple[str, float], ...]  # voices and speeds, best first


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
        try:
            return await self._transcribe(audio, language and primary_language(language))
        except ModelError as error:
            if not (language and error.code in _REFUSALS and "language" in str(error).lower()):
                raise
        logger.warning("%s refused a call's language, and is left to detect it", self._endpoint.name)
        return await self._transcribe(audio, None)

    async def _transcribe(self, audio: Audio, language: str | None) -> str:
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
    """`voice` is the server's own, or a list with commas that begins with it. Calls may ask for others."""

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
        self.voices = {name: language_in_name(name) for name in names_in(voice) or ["alloy"]}
        self._refused: dict[_Choices, int] = {}  # how many of each, so that they are not sent again
        self._forgets_at = 0.0

    async def synthesize(self, text: str, voice: Voice) -> AsyncGenerator[Audio, None]:
        try:
            async with contextlib.AsyncExitStack() as stack:
                async for audio in _read_sound(await self._ask(stack, text, voice)):
                    yield audio
        except (InputError, asyncio.IncompleteReadError, struct.error) as error:
            raise ModelError(f"{self._endpoint.name} sent something that is not audio") from error

    async def _ask(self, stack: contextlib.AsyncExitStack, text: str, voice: Voice) -> aiohttp.ClientResponse:
        """Asks for the call's voice and speed, and if they are refused, for the nearest that will do."""

        async def send(name: str, speed: float) -> aiohttp.ClientResponse:
            # Unlike raw PCM, WAV states its rate.
            body = {
                "model": self._model,
                "input": text,
                "voice": name,
                "speed": speed,
                "response_format": "wav",
            }
            return await stack.enter_async_context(self._endpoint.request("POST", "audio/speech", body=body))

        choices, now = self._choices(voice), asyncio.get_running_loop().time()
        if now >= self._forgets_at:  # a refusal may have been only a passing fault
            self._refused, self._forgets_at = {}, now + _REMEMBERED_S
        is_refused = False
        for choice in choices[self._refused.get(choices, 0) :]:
            try:
                response = await send(*choice)
            except ModelError as error:
                is_refused = error.code in _REFUSALS
                # Some servers answer 500 to a name that they lack. As that may pass, it is not remembered.
                if choice == choices[-1] or not (is_refused or error.code == "http_500"):
                    raise
            else:
                break
        if is_refused and len(self._refused) < _MOST_REMEMBERED:
            logger.info(
                "%s refused a call's voice or speed, so '%s' speaks at %g", self._endpoint.name, *choice
            )
            self._refused[choices] = choices.index(choice)
        return response

    def _choices(self, voice: Voice) -> _Choices:
        own = choose_voice(self.voices, voice)
        # Stock clients ask for one of OpenAI's voices, which must not displace one that was chosen here.
        is_foreign = voice.name in _OPENAI_VOICES and own not in _OPENAI_VOICES
        asked = voice.name if voice.name and voice.name not in self.voices and not is_foreign else own
        safe_speed = min(max(voice.speed, _SAFE_SPEEDS[0]), _SAFE_SPEEDS[1])
        choices = [(name, speed) for speed in (voice.speed, safe_speed, 1.0) for name in (asked, own)]
        return tuple(dict.fromkeys(choices))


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
