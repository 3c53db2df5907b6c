"""The record of what was seen, said and heard."""

import functools
import secrets
from dataclasses import dataclass, field
from typing import Literal

from duplex.chat import Role, ToolCall
from duplex.media import Audio, Frame


def new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(10)}"


@dataclass(frozen=True)
class UserSpeech:
    """`transcript` is None until the words are known; `audio` is None once it is old."""

    audio: Audio | None
    transcript: str | None = None


@dataclass(frozen=True)
class AgentSpeech:
    """The words of a reply that were heard.

    Each of `marks` is a moment in the sound, and how much of the transcript had been heard by then.
    """

    transcript: str
    seconds: float
    marks: tuple[tuple[float, int], ...]

    def until(self, seconds: float) -> "AgentSpeech":
        marks = tuple(mark for mark in self.marks if mark[0] <= seconds)
        return AgentSpeech(self.transcript[: marks[-1][1] if marks else 0], min(seconds, self.seconds), marks)


@dataclass(frozen=True)
class ToolResult:
    call_id: str
    text: str


Content = str | Frame | UserSpeech | AgentSpeech | ToolCall | ToolResult


@dataclass(frozen=True)
class Item:
    """A ToolCall is the whole of an assistant's item, and a ToolResult of a tool's."""

    role: Role
    content: tuple[Content, ...]
    id: str = field(default_factory=lambda: new_id("item"), kw_only=True)
    status: Literal["in_progress", "completed", "incomplete"] = field(default="completed", kw_only=True)
    bridged: bool = field(default=False, kw_only=True)  # a tool's call or result, where the server runs it
    sounds: Audio | None = field(default=None, kw_only=True)  # what stood out since the user's last turn

    @functools.cached_property
    def text(self) -> str:
        """What was typed or said, as far as it is known."""
        words = (part for part in self.content if isinstance(part, str | UserSpeech | AgentSpeech))
        return "\n".join(filter(None, (part if isinstance(part, str) else part.transcript for part in words)))

    @property
    def frames(self) -> tuple[Frame, ...]:
        return tuple(part for part in self.content if isinstance(part, Frame))

    @property
    def call(self) -> ToolCall | None:
        return next((part for part in self.content if isinstance(part, ToolCall)), None)

    @property
    def result(self) -> ToolResult | None:
        return next((part for part in self.content if isinstance(part, ToolResult)), None)

    @functools.cached_property
    def characters(self) -> int:
        call, result = self.call, self.result
        return len(self.text) + len(call.arguments if call else "") + len(result.text if result else "")
