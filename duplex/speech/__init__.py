"""Speech to text and text to speech, in this process or at a URL."""

from duplex.speech.base import Recognition, Recognizer, Synthesizer, Voice
from duplex.speech.choose import DEFAULT_STT, DEFAULT_TTS, recognizer_for, synthesizer_for
from duplex.speech.http import HttpRecognizer, HttpSynthesizer
from duplex.speech.piper import PiperSynthesizer
from duplex.speech.whisper import WhisperRecognizer

__all__ = [
    "DEFAULT_STT",
    "DEFAULT_TTS",
    "HttpRecognizer",
    "HttpSynthesizer",
    "PiperSynthesizer",
    "Recognition",
    "Recognizer",
    "Synthesizer",
    "Voice",
    "WhisperRecognizer",
    "recognizer_for",
    "synthesizer_for",
]
