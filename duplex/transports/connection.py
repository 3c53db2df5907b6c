"""What carries a call between a client and the server. A call can outlast one, and go on over the next."""

from abc import ABC, abstractmethod
from enum import Enum

from duplex.realtime.call import RealtimeCall
from duplex.realtime.playback import Speaker
from duplex.session.session import DuplexSession


class Ending(Enum):
    HUNG_UP = "hung_up"
    LOST = "lost"
    NEVER_CONNECTED = "never_connected"
    SLOW_READER = "slow_reader"
    REPLACED = "replaced"  # by a newer connection to the same call
    IDLE = "idle"
    SHUTDOWN = "shutdown"
    FAILED = "failed"


class Connection(ABC):
    transport: str
    speaker: Speaker | None = None  # if it plays the reply's sound itself

    @abstractmethod
    async def open(self, session: DuplexSession) -> None:
        """Takes the call. Raises DuplexError to refuse it."""

    async def comes_up(self) -> bool:
        """Waits until events can pass, after `open`. False if they never will."""
        return True

    @abstractmethod
    def give_up(self) -> None:
        """Makes `comes_up` and `read` return, as if the client were lost."""

    @abstractmethod
    async def send(self, message: str) -> None:
        """May wait for a client that is not reading. Raises InputError if it is too large for the client."""

    @abstractmethod
    async def read(self, call: RealtimeCall) -> Ending:
        """Gives `call` all that the client sends, until the client has gone."""

    @abstractmethod
    async def close(self, ending: Ending) -> None:
        """Frees everything, even if it never opened. It does not wait long for the client."""
