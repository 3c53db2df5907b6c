"""Writing calls to disk, reading them back, and replaying them."""

from duplex.recording.reader import Recording
from duplex.recording.recorder import Recorder

__all__ = ["Recorder", "Recording"]
