"""Kokoro's voices in this process."""

from duplex.speech.kokoro.synthesizer import KOKORO, KokoroSynthesizer

__all__ = ["KOKORO", "KokoroSynthesizer"]
