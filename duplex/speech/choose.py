"""From a hub id, a folder or a URL to the class that runs it."""

from pathlib import Path

from duplex.runtime.endpoint import DEFAULT_TIMEOUT_S, is_socket_url, is_url
from duplex.speech.base import Recognizer, Synthesizer
from duplex.speech.http import HttpRecognizer, HttpSynthesizer
from duplex.speech.kokoro import KokoroSynthesizer
from duplex.speech.parakeet import ParakeetRecognizer
from duplex.speech.piper import PiperSynthesizer
from duplex.speech.realtime import RealtimeRecognizer
from duplex.speech.whisper import WhisperRecognizer

DEFAULT_STT = "nvidia/parakeet-tdt-0.6b-v3"
DEFAULT_TTS = "rhasspy/piper-voices"


def recognizer_for(
    stt: str, *, model: str | None = None, api_key: str | None = None, timeout: float = DEFAULT_TIMEOUT_S
) -> Recognizer:
    if is_socket_url(stt):
        return RealtimeRecognizer(stt, model=model, api_key=api_key, timeout=timeout)
    if is_url(stt):
        return HttpRecognizer(stt, model=model, api_key=api_key, timeout=timeout)
    return ParakeetRecognizer(stt) if b"parakeet" in _description(stt) else WhisperRecognizer(stt)


def synthesizer_for(
    tts: str,
    *,
    voice: str | None = None,
    model: str | None = None,
    api_key: str | None = None,
    timeout: float = DEFAULT_TIMEOUT_S,
) -> Synthesizer:
    if is_url(tts):
        return HttpSynthesizer(tts, voice=voice, model=model, api_key=api_key, timeout=timeout)
    is_kokoro = any(sign in _description(tts) for sign in (b"kokoro", b"style_text_to_speech_2"))
    if is_kokoro and not tts.endswith(".onnx"):
        return KokoroSynthesizer(tts, voice=voice, variant=model)
    return PiperSynthesizer(tts, voice=voice)


def _description(model: str) -> bytes:
    config = Path(model).expanduser() / "config.json"
    return config.read_bytes() if config.is_file() else model.lower().encode(errors="replace")
