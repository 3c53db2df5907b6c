"""Agents that listen, watch and speak at the same time."""

from duplex.adapter import DuplexAdapter, DuplexCapability, Outcome, OutputChunk, Overlap, SessionView
from duplex.chat import Delta, Engine, Limits, Message, Request, Sampling, Usage, literal
from duplex.conversation import AgentSpeech, Item, UserSpeech
from duplex.engines import as_engine
from duplex.errors import (
    ContextOverflowError,
    DuplexError,
    InputError,
    MediaLimitError,
    ModelError,
    SetupError,
)
from duplex.media import Audio, Frame
from duplex.models import Models
from duplex.session import events
from duplex.session.config import ReplyOptions, SessionConfig
from duplex.session.session import DuplexSession
from duplex.turns.rules import TurnDetection

__all__ = [
    "AgentSpeech",
    "Audio",
    "ContextOverflowError",
    "Delta",
    "DuplexAdapter",
    "DuplexCapability",
    "DuplexError",
    "DuplexSession",
    "Engine",
    "Frame",
    "InputError",
    "Item",
    "Limits",
    "MediaLimitError",
    "Message",
    "ModelError",
    "Models",
    "Outcome",
    "OutputChunk",
    "Overlap",
    "ReplyOptions",
    "Request",
    "Sampling",
    "SessionConfig",
    "SessionView",
    "SetupError",
    "TurnDetection",
    "Usage",
    "UserSpeech",
    "as_engine",
    "events",
    "literal",
]
