"""What a wire protocol must do."""

import base64
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, Literal, TypeVar

from duplex.endings import Ending
from duplex.errors import DuplexError
from duplex.events import SessionEvent
from duplex.media import Audio
from duplex.media.pcm import Encoding, encode
from duplex.session.session import DuplexSession

MOST_MESSAGE_BYTES = 21 << 20  # Realtime's 15 MiB of audio, as base64

Json = dict[str, Any]
Message = Json | bytes
Parsed = TypeVar("Parsed")

_JSON = json.JSONEncoder(separators=(",", ":"))


@dataclass(frozen=True)
class Handshake:
    """What a client asks for as it connects. `settings` are JSON texts, and follow `hosts_settings`.

    A visitor may neither see nor change the agent's instructions and tools.
    """

    query: Mapping[str, str] = field(default_factory=dict)
    settings: tuple[str, ...] = ()
    hosts_settings: str = ""  # from a client secret
    is_visitor: bool = False
    caller: Mapping[str, Any] = field(default_factory=dict, repr=False)  # for the agent
    opening: Any = None  # what `introduce` keeps of the client's first message


@dataclass(frozen=True)
class ResumeOffer:
    token: str = field(repr=False)
    seconds: float


@dataclass(slots=True)  # made for every packet, and a frozen one takes four times as long
class PushAudio:
    pcm: bytes
    rate: int
    encoding: Encoding


@dataclass(frozen=True)
class PushFrame:
    image: bytes
    time: float | None


@dataclass(frozen=True)
class Compute:
    """Costly `work`, such as decoding a picture. `then` gets its result before the next command is taken."""

    work: Callable[[], Any]
    then: Callable[[Any], None]


@dataclass(frozen=True)
class HangUp:
    """The client has ended the call."""


# What the call must meter or send. For all else a protocol calls the session, whose methods never wait.
Command = PushAudio | PushFrame | Compute | HangUp | Json | bytes


class Protocol(ABC, Generic[Parsed]):
    """One for each call: messages in, commands out; events in, messages out. It never awaits.

    The constructor, `parse` and `handle` raise DuplexError to refuse what they are given.
    """

    subprotocol: ClassVar[str | None] = None  # of a WebSocket
    channel: ClassVar[str] = ""  # the label of a WebRTC data channel
    id_field: ClassVar[str | None] = None  # a client that resumes names the last id that came
    client_opens: ClassVar[bool] = False  # its first messages go to `introduce`, before there is a session
    beat_seconds: ClassVar[float | None] = None
    can_transfer: ClassVar[bool] = False
    can_resume = False

    @classmethod
    def screen(cls, headers: Mapping[str, str]) -> None:
        """Raises InputError for a client that it cannot serve."""
        return

    @classmethod
    def introduce(cls, data: str | bytes, handshake: Handshake) -> Handshake | None:
        """The handshake with what `data` adds to it, or None to wait for another message."""
        return handshake

    def __init__(self, session: DuplexSession, handshake: Handshake) -> None:
        self.session = session

    @property
    def unplayed(self) -> float:
        """Seconds of sound known not to have played yet. A reply's end and a hang-up wait for them."""
        return 0.0

    def greet(self, has_speaker: bool, resume: ResumeOffer | None) -> Iterable[Message]:
        """A connection begins. If it `has_speaker`, the reply's sound goes there, and not into messages."""
        return ()

    @abstractmethod
    def parse(self, data: str | bytes) -> Parsed:
        """It must change nothing, since for a long message it runs on another thread."""

    @abstractmethod
    def handle(self, message: Parsed) -> Iterable[Command]:
        """Each command is carried out before the next is taken. A message among them is sent as an answer."""

    @abstractmethod
    def write(self, event: SessionEvent) -> Iterable[Message]:
        """After a drop it is given events again, from the start of the reply that was under way."""

    def beat(self, now: float) -> Iterable[Message]:
        """Every `beat_seconds`, once all events are written. `now` counts from the call's start."""
        return ()

    def farewell(self, ending: Ending) -> Iterable[Message]:
        return ()

    @classmethod
    def write_error(cls, error: DuplexError, cause: Parsed | None = None) -> Iterable[Message]:
        """`cause` is the message that was refused, if it could be parsed. With no answer, the log is told."""
        return ()

    @classmethod
    def write_refusal(cls, error: DuplexError) -> Iterable[Message]:
        """The call is not taken."""
        return cls.write_error(error)

    @classmethod
    def encode(cls, message: Message, message_id: str) -> str | bytes:
        if isinstance(message, bytes):
            return message
        return _JSON.encode(message | {cls.id_field: message_id} if cls.id_field else message)


def as_base64(audio: Audio, encoding: Literal["pcm16", "pcmu", "pcma"]) -> str:
    return base64.b64encode(encode(audio, encoding)).decode()
