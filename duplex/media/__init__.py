"""Audio and video values, and their decoding."""

from duplex.media.audio import SPEECH_RATE, Audio
from duplex.media.frame import Frame

__all__ = ["SPEECH_RATE", "Audio", "Frame"]
