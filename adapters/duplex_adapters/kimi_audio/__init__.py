"""Kimi-Audio: a model whose prompt is two streams, one of sound and one of text."""

from duplex_adapters.kimi_audio.adapter import KimiAudioAdapter
from duplex_adapters.kimi_audio.prompt import KimiMessage, KimiPrompt, build_prompt, flatten
from duplex_adapters.kimi_audio.runtime import KimiRuntime

__all__ = ["KimiAudioAdapter", "KimiMessage", "KimiPrompt", "KimiRuntime", "build_prompt", "flatten"]
