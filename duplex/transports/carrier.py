"""What carries messages and media between a client and a call. It knows no protocol."""

from abc import ABC, abstractmethod
from typing import Protocol

from duplex.endings import Ending
from duplex.errors import DuplexError
from duplex.media import Audio, Frame


class Receiver(Protocol):
    """The call's end of a carrier."""

    async def receive(self, data: str | bytes | DuplexError) -> None:
        """A message, or why one was lost. It may wait, to slow a client that sends too much."""

    def hear(self, audio: Audio) -> None:
        """Sound from a media track."""

    def see(self, frame: Frame | None) -> None:
        """A frame from a media track, or None when the video has stopped."""


class Speaker(Protocol):
    """A media track, which plays the reply's sound at `rate` and wants `lead` seconds of it in hand."""

    rate: int
    lead: float

    def play(self, audio: Audio) -> None: ...

    def clear(self) -> None:
        """Drops what has not been played."""


class Carrier(ABC):
    """One connection. A call can outlast it, and go on over the next."""

    transport: str
    speaker: Speaker | None = None

    @abstractmethod
    async def open(self, wants_video: bool) -> None:
        """Takes the call, unless it has already. Raises DuplexError to refuse it."""

    async def comes_up(self) -> bool:
        """Waits until messages can pass, after `open`. False if they never will."""
        return True

    async def receive(self) -> str | bytes | None:
        """One message, before `read`, for a protocol whose client speaks first. None if it has gone."""
        return None

    @abstractmethod
    def give_up(self) -> None:
        """Makes `comes_up` and `read` return, as if the client were lost."""

    @abstractmethod
    async def send(self, message: str | bytes) -> None:
        """May wait for a client that is not reading. Raises InputError if it is too large for the client."""

    @abstractmethod
    async def read(self, receiver: Receiver) -> Ending:
        """Gives `receiver` all that the client sends, until the client has gone."""

    @abstractmethod
    async def close(self, ending: Ending) -> None:
        """Frees everything, even if it never opened. It does not wait long for the client."""
