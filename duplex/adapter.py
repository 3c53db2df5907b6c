"""The extension point: what a model must say to take part in a call."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from duplex.chat import Example, Tool, ToolCall, Usage
from duplex.conversation import Item
from duplex.errors import DuplexError
from duplex.media import Audio, Frame
from duplex.tools import Toolset


@dataclass(frozen=True, kw_only=True)
class DuplexCapability:
    """What an adapter does beyond text. The session supplies the speech that it lacks."""

    audio_in: bool = False  # `respond` starts on the sound, without waiting for a transcript
    video_in: bool = False  # `on_input` gets video frames
    audio_out: bool = False  # `respond` yields its own voice
    proactive: bool = False  # `watch` follows the video, and can take a standing instruction
    recalls: bool = False  # `recall` answers about the video's past
    calls_tools: bool = False  # well enough to be offered those for watching in a call that has no others
    listens: bool = False  # turns bring the sounds before them, and `listen` follows a standing instruction


@dataclass(frozen=True, eq=False)
class Watch:
    """A standing instruction, such as "tell me when someone comes in". Setting it again makes a new one."""

    name: str
    instruction: str


@dataclass(frozen=True)
class Recollection:
    """An answer about the past. `time`, on the video's clock, and `frame` are None if it was not seen."""

    text: str
    time: float | None = None
    frame: Frame | None = None


@dataclass(frozen=True)
class OutputChunk:
    """A piece of a reply. With `audio_out`, `text` is the transcript of `audio`.

    `call` calls one of the session's tools. `delegation` is short for a call of `delegate`.
    With `watch`, the text is a whole alert, for that one of `session.watches`.
    Its `frame` is then one of `session.window`, if it is not about the newest.
    With an `error` as well, that instruction could not be checked.
    """

    text: str = ""
    audio: Audio | None = field(default=None, kw_only=True)
    delegation: str | None = field(default=None, kw_only=True)
    call: ToolCall | None = field(default=None, kw_only=True)
    usage: Usage | None = field(default=None, kw_only=True)
    watch: Watch | None = field(default=None, kw_only=True)
    frame: Frame | None = field(default=None, kw_only=True)
    error: DuplexError | None = field(default=None, kw_only=True)


@dataclass(frozen=True, kw_only=True)
class Overlap:
    """The user's speech over a reply, which is paused until this has been judged."""

    seconds: float
    transcript: str | None  # the words so far; None with no recognizer
    is_aside: bool  # the session's own judgment: an acknowledgment, or too short to mean anything


class Outcome(Enum):
    HEARD = "heard"  # played to its end
    CUT = "cut"  # begun, then stopped
    FAILED = "failed"  # ended by an error, after what was ready had played
    SILENT = "silent"  # the adapter had nothing to say
    DISCARDED = "discarded"  # dropped before any of it was heard


@dataclass(frozen=True, kw_only=True)
class SessionView:
    """A snapshot of a call. For a reply, `items` may end with a turn or a result that is yet withdrawn."""

    id: str
    items: tuple[Item, ...]
    frame: Frame | None  # the video's newest, or None while there is no video
    time: float  # seconds on the video's clock, which never runs backward
    instructions: str | None
    watches: tuple[Watch, ...]  # the standing instructions
    watch_revision: int  # grows whenever one is set or cancelled
    max_output_tokens: int | None
    tools: tuple[Tool, ...]  # the client's and the server's
    must_call: bool
    can_delegate: bool  # whether a bridge takes a plain question
    add_watch: Callable[[str], object]  # for a hook, when the user gave an instruction in a turn
    set_watch: Callable[[str | None], None]  # likewise, in place of them all
    spawn: Callable[[Coroutine[Any, Any, None]], asyncio.Task[None]]  # the task ends with the session
    recognize: Callable[[Audio], Awaitable[str]] | None = None  # the call's recognizer, if it has one
    language: str | None = None  # of the user's speech, if the call is set to one
    examples: Sequence[Example] = ()  # the agent's
    window: tuple[Frame, ...] = ()  # while there are `watches`: the last 30 s, small, and timed by that clock
    video_since: float = 0.0  # when the video last came on
    waits_for_looks: bool = False  # the video is a recording, which goes on only when a look has ended
    has_camera: bool = False  # whether the call has had video, or has said that it is off

    @property
    def watch_instruction(self) -> str | None:
        """All the standing instructions as one text, for a model that takes them so."""
        return as_one(self.watches)


def as_one(watches: Sequence[Watch]) -> str | None:
    return "\n".join(each.instruction for each in watches) or None


class DuplexAdapter(ABC):
    """One per call. The `on_` hooks run one at a time, in order, and finish before a later `respond`."""

    bridge: Toolset | None = None  # in place of the session's; whoever made it starts it

    def capabilities(self) -> DuplexCapability:
        """Asked once, as the call begins."""
        return DuplexCapability()

    async def prepare(self, session: SessionView) -> None:
        """The instructions or the tools are new, for a model to read ahead. It runs beside the hooks."""
        return

    async def on_input(self, session: SessionView, item: Item | Frame) -> None:
        """An item joined the conversation, or a video frame came. A slow hook skips frames."""
        return

    async def on_partial(self, session: SessionView) -> None:
        """The user is still speaking, and `session.items` ends with their words so far. It must be quick."""
        return

    async def on_transcript(self, session: SessionView, item: Item) -> None:
        """With `audio_in`: the words are now known of an item that joined the conversation without them."""
        return

    async def transcribe(self, audio: Audio) -> str | None:
        """With `audio_in` and no recognizer: the words of a turn that is over, or None to do without."""
        return None

    def should_respond(self, session: SessionView) -> bool:
        """Whether to speak unasked: by default, if the user or a server's tool had the last word."""
        hears = self.capabilities().audio_in
        for item in reversed(session.items):
            if item.result and item.bridged:
                return True
            has_say = item.text or item.frames or item.call or (hears and item.role == "user")
            if item.role != "system" and has_say:
                return item.role == "user"
        return False

    def should_barge_in(self, session: SessionView, overlap: Overlap) -> bool:
        """Whether the overlap ends the reply. If not, real words are answered after the reply."""
        return not overlap.is_aside

    @abstractmethod
    def respond(self, session: SessionView) -> AsyncIterator[OutputChunk]:
        """Streams a reply; yielding nothing is silence.

        It starts before the user's turn is known to be over, and may be thrown away,
        so it must change nothing. Keep state in the hooks. If it calls a tool that is quick,
        it is called again within the same reply, with the result at the end of `session.items`.
        """

    async def watch(self, session: SessionView) -> AsyncIterator[OutputChunk]:
        """One look at `session.frame`, for a `proactive` adapter. Yielding nothing is silence.

        Looks run one at a time, on the newest frame, whoever is speaking, and may keep state.
        Their text is an alert, which the session speaks at the next gap.
        """
        yield OutputChunk()

    async def listen(self, session: SessionView, sound: Audio) -> AsyncIterator[OutputChunk]:
        """As `watch`, for an adapter that `listens`: a few seconds in which the sound's level changed.

        It is called only while there is a standing instruction.
        """
        yield OutputChunk()

    async def recall(self, session: SessionView, question: str) -> Recollection:
        """For an adapter that `recalls`: answers from what `watch` has seen. It may run beside a look."""
        raise NotImplementedError

    async def on_barge_in(self, session: SessionView) -> None:
        """The user cut a reply short. `on_reply_end` follows."""
        return

    async def on_reply_end(self, session: SessionView, outcome: Outcome) -> None:
        """Called once for each reply that used `respond`, and after an alert or a bridge's answer.

        `session.items` holds what was heard.
        """
        return
