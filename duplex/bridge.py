"""The other extension point: slow work that goes on beside the talk."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from duplex.chat import Tool
from duplex.errors import SetupError
from duplex.media import Frame
from duplex.runtime.plugins import check_arguments, find_plugin
from duplex.runtime.resource import Resource

# How a plain question is offered to a model that delegates by tool calls.
ASK = Tool(
    "delegate",
    "Ask a slower, stronger helper, who sees the recent video. Use it for what you cannot answer well "
    "yourself. Its answer is read to the user when it comes.",
    {
        "type": "object",
        "properties": {"question": {"type": "string", "description": "Complete in itself."}},
        "required": ["question"],
    },
)


@dataclass(frozen=True)
class Delegation:
    """A plain `question`, or else a call of `tool`. `frames` are the recent ones, oldest first."""

    question: str = ""
    frames: tuple[Frame, ...] = ()
    tool: str | None = field(default=None, kw_only=True)
    arguments: Mapping[str, Any] = field(default_factory=dict, kw_only=True)


class DelegationBridge(Resource, ABC):
    """Shared between calls. The session owns a task's id, time limit, cancellation and delivery."""

    takes_questions = True
    tools: Sequence[Tool] = ()

    @abstractmethod
    async def __call__(self, delegation: Delegation) -> str:
        """The answer to a question, which is spoken as it is; or a tool's result, for the model to word."""


def bridge_for(spec: str, **options: Any) -> DelegationBridge:
    """The bridge that a spec such as chat:URL names, not yet started. Raises SetupError."""
    kind, _, target = spec.partition(":")
    if kind in ("http", "https") and target.startswith("//"):
        kind, target = "http", spec
    if not target.strip():
        raise SetupError("a bridge is KIND:TARGET, such as chat:URL, function:FILE.py:NAME or mcp:COMMAND")
    factory = find_plugin("bridge", kind)
    check_arguments(f"the {kind} bridge", factory, options)
    bridge: DelegationBridge = factory(target, **options)
    return bridge
