"""Tools that the server runs for the model."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from duplex.chat import Tool
from duplex.media import Frame
from duplex.runtime.resource import Resource

DELEGATE = Tool(
    "delegate",
    "Ask a slower, stronger helper, who sees the recent video. Use it for what you cannot answer well "
    "yourself. Its answer is read to the user when it comes.",
    {
        "type": "object",
        "properties": {"question": {"type": "string", "description": "Complete in itself."}},
        "required": ["question"],
    },
)


def _text(name: str, *, is_required: bool = True) -> dict[str, Any]:
    return {"type": "object", "properties": {name: {"type": "string"}}, "required": [name] * is_required}


WATCH = Tool(
    "watch",
    "Alerts the user later, when the camera sees something, or gives a commentary.",
    _text("instruction"),
)
STOP_WATCHING = Tool("stop_watching", "Cancels one such alert, or all.", _text("which", is_required=False))
LIST_ALERTS = Tool("list_alerts", "Tells what is being watched for.", read_only=True)
RECALL = Tool("recall", "Answers about what the camera saw earlier.", _text("question"), read_only=True)
CAMERA_TOOLS = (WATCH, STOP_WATCHING, LIST_ALERTS, RECALL)


@dataclass(frozen=True)
class ToolContext:
    """The call for which a tool runs. `frames` are its recent video or pictures, oldest first.

    `say` has words spoken as they are. If the tool then returns "", the model adds none of its own.
    """

    session_id: str
    frames: tuple[Frame, ...] = ()
    say: Callable[[str], None] = field(default=lambda _: None, kw_only=True, compare=False)


class Toolset(Resource, ABC):
    """Started once, and opened for each call. The session owns time limits, cancelling and delivery."""

    tools: Sequence[Tool] = ()
    delegate: Tool | None = None  # DELEGATE, if it takes plain questions, whose answers are spoken as is

    def open(self, session_id: str) -> contextlib.AbstractAsyncContextManager["Toolset"]:
        """The toolset that one call uses, until it hangs up. Override it to keep state for each caller."""
        return contextlib.nullcontext(self)

    def read_back(self, tool: Tool, arguments: Mapping[str, Any]) -> str | None:
        """The question before a tool that asks first. None reads out its arguments. Raises BridgeError."""
        return None

    @abstractmethod
    async def run(self, tool: Tool, arguments: Mapping[str, Any], context: ToolContext) -> str:
        """Runs one of `tools`, or `delegate`. It is cancelled at its time limit, and when the call ends.

        The model and the client get the message of a BridgeError. Of any other error they get no word.
        """
