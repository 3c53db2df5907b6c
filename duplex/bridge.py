"""Bridges: toolsets that take slow work, and the specs that name them."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from duplex.chat import Tool
from duplex.errors import SetupError
from duplex.media import Frame
from duplex.runtime.plugins import check_arguments, find_plugin
from duplex.tools import DELEGATE, ToolContext, Toolset

Bridges = str | Toolset | Sequence[str | Toolset] | None


@dataclass(frozen=True)
class Delegation:
    """A plain `question`, or else a call of `tool`. `frames` are the recent ones, oldest first."""

    question: str = ""
    frames: tuple[Frame, ...] = ()
    tool: str | None = field(default=None, kw_only=True)
    arguments: Mapping[str, Any] = field(default_factory=dict, kw_only=True)
    session_id: str = field(default="", kw_only=True)


class DelegationBridge(Toolset):
    """A toolset that is one function. It takes plain questions, and calls of any `tools` that it lists."""

    delegate: Tool | None = DELEGATE

    @abstractmethod
    async def __call__(self, delegation: Delegation) -> str:
        """The answer to a question, which is spoken as it is; or a tool's result, for the model to word."""

    async def run(self, tool: Tool, arguments: Mapping[str, Any], context: ToolContext) -> str:
        frames, session_id = context.frames, context.session_id
        if tool is self.delegate:
            return await self(Delegation(arguments["question"], frames, session_id=session_id))
        return await self(Delegation("", frames, tool=tool.name, arguments=arguments, session_id=session_id))


def listed(bridges: Bridges) -> list[str | Toolset]:
    return [bridges] if isinstance(bridges, str | Toolset) else list(bridges or ())


def bridge_for(spec: str, **options: Any) -> Toolset:
    """The bridge that a spec such as chat:URL names, not yet started. Raises SetupError."""
    kind, _, target = spec.partition(":")
    if kind in ("http", "https") and target.startswith("//"):
        kind, target = "http", spec
    if not target.strip():
        raise SetupError("a bridge is KIND:TARGET, such as chat:URL, function:FILE.py:NAME or mcp:COMMAND")
    factory = find_plugin("bridge", kind)
    check_arguments(f"the {kind} bridge", factory, options)
    bridge: Toolset = factory(target, **options)
    return bridge
