"""Qwen2-Audio: sound and text in, text out."""

from duplex import Sampling
from duplex_adapters.audio_chat import AudioChatAdapter

__all__ = ["Qwen2AudioAdapter"]


class Qwen2AudioAdapter(AudioChatAdapter):
    default_llm = "Qwen/Qwen2-Audio-7B-Instruct"
    max_clips = 5
    clip_seconds = 30.0  # it drops the rest of a longer clip, with no error
    tokens_per_second = 25.0
    context_tokens = 8192
    sampling = Sampling(repetition_penalty=1.1)
