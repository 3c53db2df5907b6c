"""What a wire protocol must do."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, TypeVar

from duplex.errors import DuplexError
from duplex.events import SessionEvent
from duplex.media.pcm import Encoding
from duplex.session.session import DuplexSession

MOST_MESSAGE_BYTES = 21 << 20  # Realtime's 15 MiB of audio, as base64

Json = dict[str, Any]
Message = Json | bytes
Parsed = TypeVar("Parsed")


@dataclass(frozen=True)
class Handshake:
    """What a client asks for as it connects. `settings` are JSON texts, and follow `hosts_settings`.

    A visitor may neither see nor change the agent's instructions and tools.
    """

    query: Mapping[str, str] = field(default_factory=dict)
    settings: tuple[str, ...] = ()
    hosts_settings: str = ""  # from a client secret
    is_visitor: bool = False


@dataclass(frozen=True)
class ResumeOffer:
    token: str = field(repr=False)
    seconds: float


@dataclass(frozen=True)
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


# What the call must meter or send. For all else a protocol calls the session, whose methods never wait.
Command = PushAudio | PushFrame | Compute | Json | bytes


class Protocol(ABC, Generic[Parsed]):
    """One for each call: messages in, commands out; events in, messages out. It never awaits.

    The constructor, `parse` and `handle` raise DuplexError to refuse what they are given.
    """

    subprotocol: ClassVar[str | None] = None  # of a WebSocket
    channel: ClassVar[str] = ""  # the label of a WebRTC data channel
    can_resume = False

    def __init__(self, session: DuplexSession, handshake: Handshake) -> None:
        self.session = session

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

    @classmethod
    @abstractmethod
    def write_error(cls, error: DuplexError, cause: Parsed | None = None) -> Iterable[Message]:
        """`cause` is the client's message that was refused, if it could be parsed."""

    @classmethod
    def encode(cls, message: Message, message_id: str) -> str | bytes:
        """A protocol that can resume puts the id on the message: its client names the last one that came."""
        return message if isinstance(message, bytes) else json.dumps(message, separators=(",", ":"))
