"""Follows standing instructions, and remembers what it saw, with any vision model."""

from duplex_adapters.watcher.watcher import VideoWatcher

__all__ = ["VideoWatcher"]
