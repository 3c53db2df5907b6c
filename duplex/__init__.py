"""Agents that listen, watch and speak at the same time."""

from duplex import events
from duplex.adapter import (
    DuplexAdapter,
    DuplexCapability,
    Outcome,
    OutputChunk,
    Overlap,
    Recollection,
    SessionView,
    Watch,
)
from duplex.agent import Agent, Call
from duplex.bridge import Delegation, DelegationBridge
from duplex.chat import (
    ChatFunction,
    Delta,
    Engine,
    Generate,
    Message,
    Profile,
    Request,
    Sampling,
    TokenPrompt,
    Tool,
    ToolCall,
    Usage,
    literal,
    tool_call,
)
from duplex.conversation import AgentSpeech, Item, ToolResult, UserSpeech
from duplex.engines import as_engine
from duplex.errors import (
    BridgeError,
    ContextOverflowError,
    DuplexError,
    InputError,
    MediaLimitError,
    ModelError,
    SetupError,
)
from duplex.media import Audio, Frame
from duplex.models import Models
from duplex.session.config import ReplyOptions, SessionConfig
from duplex.session.session import DuplexSession
from duplex.speech import Voice
from duplex.tools import ToolContext, Toolset
from duplex.turns.ending import Turn
from duplex.turns.phrases import Phrasebook
from duplex.turns.rules import TurnDetection
from duplex.turns.smart_turn import SmartTurn

__all__ = [
    "Agent",
    "AgentSpeech",
    "Audio",
    "BridgeError",
    "Call",
    "ChatFunction",
    "ContextOverflowError",
    "Delegation",
    "DelegationBridge",
    "Delta",
    "DuplexAdapter",
    "DuplexCapability",
    "DuplexError",
    "DuplexSession",
    "Engine",
    "Frame",
    "Generate",
    "InputError",
    "Item",
    "MediaLimitError",
    "Message",
    "ModelError",
    "Models",
    "Outcome",
    "OutputChunk",
    "Overlap",
    "Phrasebook",
    "Profile",
    "Recollection",
    "ReplyOptions",
    "Request",
    "Sampling",
    "SessionConfig",
    "SessionView",
    "SetupError",
    "SmartTurn",
    "TokenPrompt",
    "Tool",
    "ToolCall",
    "ToolContext",
    "ToolResult",
    "Toolset",
    "Turn",
    "TurnDetection",
    "Usage",
    "UserSpeech",
    "Voice",
    "Watch",
    "as_engine",
    "events",
    "literal",
    "tool_call",
]
