"""Speech to text and text to speech, in this process or at a URL."""

from duplex.speech.base import Recognition, Recognizer, Synthesizer, Transcript, Voice
from duplex.speech.choose import DEFAULT_STT, DEFAULT_TTS, recognizer_for, synthesizer_for
from duplex.speech.http import HttpRecognizer, HttpSynthesizer
from duplex.speech.kokoro import KokoroSynthesizer
from duplex.speech.parakeet import ParakeetRecognizer
from duplex.speech.piper import PiperSynthesizer
from duplex.speech.realtime import RealtimeRecognizer
from duplex.speech.whisper import WhisperRecognizer

__all__ = [
    "DEFAULT_STT",
    "DEFAULT_TTS",
    "HttpRecognizer",
    "HttpSynthesizer",
    "KokoroSynthesizer",
    "ParakeetRecognizer",
    "PiperSynthesizer",
    "RealtimeRecognizer",
    "Recognition",
    "Recognizer",
    "Synthesizer",
    "Transcript",
    "Voice",
    "WhisperRecognizer",
    "recognizer_for",
    "synthesizer_for",
]
