"""Any turn-based chat model that takes the sound itself. A subclass need only state its limits."""

from duplex_adapters.audio_chat.adapter import AudioChatAdapter
from duplex_adapters.audio_chat.policy import AudioChatPolicy

__all__ = ["AudioChatAdapter", "AudioChatPolicy"]
