"""The extension point: what a model must say to take part in a call."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Coroutine
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from duplex.chat import Usage
from duplex.conversation import Item
from duplex.media import Audio, Frame


@dataclass(frozen=True, kw_only=True)
class DuplexCapability:
    """What an adapter does beyond text. The session supplies the speech that it lacks."""

    audio_in: bool = False  # `respond` starts on the sound, without waiting for a transcript
    video_in: bool = False  # `on_input` gets video frames
    audio_out: bool = False  # `respond` yields its own voice
    proactive: bool = False  # `should_respond` is also asked after a frame, when nobody is speaking


@dataclass(frozen=True)
class OutputChunk:
    """A piece of a reply. With `audio_out`, `text` is the transcript of `audio`."""

    text: str = ""
    audio: Audio | None = field(default=None, kw_only=True)
    usage: Usage | None = field(default=None, kw_only=True)


@dataclass(frozen=True, kw_only=True)
class Overlap:
    """The user's speech over a reply, which is paused until this has been judged."""

    seconds: float
    transcript: str | None  # None while the user is still speaking, or with no recognizer
    is_aside: bool  # the session's own judgment: an acknowledgment, or too short to mean anything


class Outcome(Enum):
    HEARD = "heard"  # played to its end
    CUT = "cut"  # begun, then stopped
    FAILED = "failed"  # ended by an error, after what was ready had played
    SILENT = "silent"  # the adapter had nothing to say
    DISCARDED = "discarded"  # dropped before any of it was heard


@dataclass(frozen=True, kw_only=True)
class SessionView:
    """A snapshot of a call. For a reply, `items` ends with the user's turn, which may yet be withdrawn."""

    id: str
    items: tuple[Item, ...]
    frame: Frame | None  # the video's newest, or None while there is no video
    instructions: str | None
    max_output_tokens: int | None
    spawn: Callable[[Coroutine[Any, Any, None]], asyncio.Task[None]]  # the task ends with the session


class DuplexAdapter(ABC):
    """One per call. The `on_` hooks run one at a time, in order, and finish before a later `respond`."""

    def capabilities(self) -> DuplexCapability:
        return DuplexCapability()

    async def on_input(self, session: SessionView, item: Item | Frame) -> None:
        """An item joined the conversation, or a video frame came. A slow hook skips frames."""
        return

    def should_respond(self, session: SessionView) -> bool:
        """Whether to speak now: by default, if the user had the last word. Not asked of requested replies."""
        hears = self.capabilities().audio_in
        for item in reversed(session.items):
            if item.role != "system" and (item.text or item.frames or (hears and item.role == "user")):
                return item.role == "user"
        return False

    def should_barge_in(self, session: SessionView, overlap: Overlap) -> bool:
        """Whether the overlap ends the reply. If not, real words are answered after the reply."""
        return not overlap.is_aside

    @abstractmethod
    def respond(self, session: SessionView) -> AsyncIterator[OutputChunk]:
        """Streams a reply; yielding nothing is silence.

        It starts before the user's turn is known to be over, and may be thrown away,
        so it must change nothing. Keep state in the hooks.
        """

    async def on_barge_in(self, session: SessionView) -> None:
        """The user cut a reply short. `on_reply_end` follows."""
        return

    async def on_reply_end(self, session: SessionView, outcome: Outcome) -> None:
        """Called once for each call of `respond`. `session.items` holds what was heard."""
        return
