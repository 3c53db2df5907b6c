"""What a session reports. Times are seconds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from duplex.adapter import Recollection, Watch, as_one
from duplex.chat import ToolCall, Usage
from duplex.conversation import Item, new_id
from duplex.errors import DuplexError
from duplex.media import Audio, Frame

ReplyStatus = Literal["completed", "interrupted", "cancelled", "failed"]
WatchState = Literal["on", "waiting_for_video", "failing"]
TaskState = Literal["running", "done", "failed", "cancelled"]


@dataclass(frozen=True)
class SpeechStarted:
    """The user took the floor. `at` counts from the first audio, and includes the pre-roll."""

    item_id: str
    at: float


@dataclass(frozen=True)
class SpeechStopped:
    """No item follows if the sound held no words."""

    item_id: str
    at: float


@dataclass(frozen=True)
class IdleTimedOut:
    """The user said nothing after a reply. An empty turn is added, and answered."""

    item_id: str
    began: float
    ended: float


@dataclass(frozen=True)
class ItemAdded:
    """With ItemChanged and ItemDeleted, it tells every change to the conversation."""

    item: Item
    previous_id: str | None
    from_microphone: bool = False
    from_reply: bool = False


@dataclass(frozen=True)
class ItemChanged:
    """`item` replaces the one with its id: its words came, it ended or was cut, or its media grew old."""

    item: Item


@dataclass(frozen=True)
class ItemDeleted:
    """It was deleted or retracted, or the history was full."""

    item_id: str


@dataclass(frozen=True)
class PartlyTranscribed:
    """All the words so far of a turn that has begun. The next of these, or Transcribed, replaces them.

    With no `text`, the turn was dropped, and its words are taken back.
    """

    item_id: str
    text: str


@dataclass(frozen=True)
class Transcribed:
    """The words of `item.content[index]`, or with `error`, why there are none."""

    item_id: str
    index: int
    text: str
    seconds: float
    error: DuplexError | None = None


@dataclass(frozen=True)
class ThinkingChanged:
    """Whether the user is waiting for an answer that is being made. It may end with no reply."""

    is_on: bool


@dataclass(frozen=True)
class ReplyStarted:
    """Exactly one ReplyEnded follows, before any other ReplyStarted."""

    reply_id: str
    spoken: bool
    metadata: Mapping[str, str] | None


@dataclass(frozen=True)
class ReplyText:
    """More of the reply. Spoken words are reported as their sound goes out."""

    reply_id: str
    text: str


@dataclass(frozen=True)
class ReplyAudio:
    """Play it on arrival: it is already paced. If you play less of it, truncate the item."""

    reply_id: str
    audio: Audio
    item_id: str = field(default="", kw_only=True)


@dataclass(frozen=True)
class ReplyTimed:
    """Where the time went, stage by stage, from the user's last sound to the reply's first."""

    reply_id: str
    stages: Mapping[str, float]


@dataclass(frozen=True)
class ReplyEnded:
    """`item` holds what was heard, and is None if the reply never began. `unheard` was ready to follow.

    `calls` are for the reader to run: add an item with each one's ToolResult, and request a reply.
    """

    reply_id: str
    status: ReplyStatus
    item: Item | None
    usage: Usage
    error: DuplexError | None
    unheard: str
    calls: tuple[ToolCall, ...]


@dataclass(frozen=True)
class AsideStarted:
    """A written reply outside the conversation. Exactly one AsideEnded follows, whatever else happens."""

    aside_id: str
    metadata: Mapping[str, str] | None


@dataclass(frozen=True)
class AsideEnded:
    aside_id: str
    metadata: Mapping[str, str] | None
    status: ReplyStatus
    text: str
    calls: tuple[ToolCall, ...]
    usage: Usage
    error: DuplexError | None


@dataclass(frozen=True)
class WatchChanged:
    """The standing instructions are now these, or their state has changed.

    `failing` names those that cannot be checked, while the others are on.
    """

    watches: tuple[Watch, ...]
    state: WatchState
    failing: frozenset[str] = frozenset()

    @property
    def instruction(self) -> str | None:
        """They all, a line each."""
        return as_one(self.watches)


@dataclass(frozen=True)
class Looked:
    """The model was shown the video as it was at `time`."""

    time: float
    usage: Usage


@dataclass(frozen=True)
class Alert:
    """The agent found `frame` worth a word. It also speaks `text`, at the next gap.

    `watch` names its standing instruction, unless there is none, or the model does not say which.
    """

    time: float
    text: str
    frame: Frame
    thumbnail: Frame
    watch: str | None = None
    id: str = field(default_factory=lambda: new_id("alert"))


@dataclass(frozen=True)
class AlertClip:
    """The seconds around an Alert. `preview` is a small MP4 file of them."""

    alert_id: str
    frames: tuple[Frame, ...]
    preview: bytes


@dataclass(frozen=True)
class Recalled:
    """A question about the video's past was answered."""

    answer: Recollection


@dataclass(frozen=True)
class SoundAlert:
    """As Alert, for a sound. `time` is in seconds of the microphone's sound."""

    time: float
    text: str
    sound: Audio
    watch: str | None = None
    id: str = field(default_factory=lambda: new_id("alert"))


@dataclass(frozen=True)
class TaskChanged:
    """A slow tool became a task, or ended. `result` is its answer, or why it has none."""

    task_id: str
    title: str
    state: TaskState
    result: str | None


@dataclass(frozen=True)
class HungUp:
    """The agent has said its last words. Close the session, and put the caller through to `transfer_to`."""

    transfer_to: str | None = None


@dataclass(frozen=True)
class RecordingChanged:
    is_on: bool


@dataclass(frozen=True)
class Failure:
    """A model or the adapter failed. The call goes on."""

    error: DuplexError


@dataclass(frozen=True)
class Answered:
    """On a server: a protocol's own answer to its client, which is logged to keep its place in order."""

    message: dict[str, Any] | bytes


SessionEvent = (
    SpeechStarted
    | SpeechStopped
    | IdleTimedOut
    | ItemAdded
    | ItemChanged
    | ItemDeleted
    | PartlyTranscribed
    | Transcribed
    | ThinkingChanged
    | ReplyStarted
    | ReplyText
    | ReplyAudio
    | ReplyTimed
    | ReplyEnded
    | AsideStarted
    | AsideEnded
    | WatchChanged
    | Looked
    | Alert
    | AlertClip
    | Recalled
    | SoundAlert
    | TaskChanged
    | HungUp
    | RecordingChanged
    | Failure
    | Answered
)
