"""The settings of a call, and of one reply."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from duplex.chat import Tool
from duplex.conversation import Item
from duplex.errors import InputError
from duplex.media.audio import check_rate
from duplex.speech import Voice
from duplex.turns.rules import TurnDetection


@dataclass(frozen=True, kw_only=True)
class SessionConfig:
    instructions: str | None = None  # None leaves them to the adapter
    turn_detection: TurnDetection | None = field(default_factory=TurnDetection)  # None: commit by hand
    language: str | None = None  # of the user's speech; None has the recognizer guess
    spoken: bool = True  # False, or having no voice, gives text replies
    voice: Voice = field(default_factory=Voice)
    max_output_tokens: int | None = None
    output_rate: int = 24_000
    lead: float = 0.08  # how many seconds ahead of real time audio is sent; what is sent cannot be paused
    tools: Sequence[Tool] = ()  # for the session's reader to run; the bridges' are offered beside them
    tool_choice: str = "auto"  # or "none", "required", or a tool's name
    task_timeout: float = 120.0  # seconds for each run of a bridge's tool
    max_tasks: int = 4  # that run at once
    task_apology: str = "Sorry, I could not get an answer to that."  # for a delegated question that failed
    apology: str | None = None  # for a reply that failed. None is the usual one in its language; "" is none
    timeout: float = math.inf  # seconds that any model may keep the call waiting

    def __post_init__(self) -> None:
        check_rate(self.output_rate)
        if not self.lead >= 0.04:
            raise InputError(f"the lead must be at least 0.04 seconds, not {self.lead}")
        if not (self.task_timeout > 0 and self.max_tasks > 0 and self.timeout > 0):
            raise InputError("timeout, task_timeout and max_tasks must be over 0")


@dataclass(frozen=True, kw_only=True)
class ReplyOptions:
    """What differs from the session's settings for one requested reply."""

    instructions: str | None = None
    spoken: bool | None = None
    voice: Voice | None = None
    max_output_tokens: int | Literal["inf"] | None = None  # "inf" lifts the session's cap
    tools: Sequence[Tool] | None = None
    tool_choice: str | None = None
    metadata: Mapping[str, str] | None = None  # comes back in ReplyStarted
    items: Sequence[Item] | None = None  # what the model sees, in place of the conversation
    is_kept: bool = True  # whether it stays in the conversation

    @property
    def is_aside(self) -> bool:
        """Then it is offered none of the server's tools."""
        return self.items is not None or not self.is_kept
