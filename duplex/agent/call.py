"""What an agent's tools and hooks know of their call, and can do to it."""

import asyncio
import contextvars
import math
import re
import threading
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from duplex.conversation import Item
from duplex.errors import BridgeError, InputError
from duplex.session.session import DuplexSession

if TYPE_CHECKING:
    from duplex.agent.agent import Agent

_MOST_SCHEDULED = 64
_LONGEST_TEXT = 16_000
_DESTINATION = re.compile(r"\+?[0-9]{3,15}|sips?:[!-~]{1,250}")

# The running tool's call, and its way to speak inside the reply that called it.
TOOLS_VOICE = contextvars.ContextVar[tuple["Call", Callable[[str], None]] | None]("voice", default=None)


class Scheduled:
    """Words that have not been said yet."""

    def __init__(
        self, text: str, clock: Callable[[], float], after: float, waiting: list["Scheduled"]
    ) -> None:
        self.text, self._clock, self._due, self._waiting = text, clock, clock() + after, waiting

    @property
    def seconds_left(self) -> float:
        return max(0.0, self._due - self._clock())

    def cancel(self) -> None:
        if self in self._waiting:
            self._waiting.remove(self)


class Call:
    """`caller` is what the client secret or the telephone line says of them, and `state` is yours.

    Its methods return at once, on any thread. Once the call is over they do nothing.
    """

    def __init__(
        self, session: DuplexSession, caller: Mapping[str, Any], hand_over: Callable[["Agent"], None]
    ) -> None:
        self.id, self.caller = session.id, caller
        self.state: dict[str, Any] = {}
        self._session, self._hand_over = session, hand_over
        self._loop, self._thread = asyncio.get_running_loop(), threading.current_thread()
        self._scheduled: list[Scheduled] = []

    @property
    def items(self) -> tuple[Item, ...]:
        """The conversation so far, with the tools' calls and results."""
        return self._session.items

    @property
    def scheduled(self) -> tuple[Scheduled, ...]:
        """What `say` is still to say later, soonest first. Each has `text`, `seconds_left` and `cancel()`."""
        return tuple(sorted(self._scheduled, key=lambda each: each.seconds_left))

    def say(self, text: str, *, after: float = 0.0) -> None:
        """Says `text` as it is: in a tool's own reply, or at the first gap in the talk `after` seconds.

        Raises InputError for what is not text, a time that is not one, or over 64 that wait.
        """
        if not (isinstance(text, str) and len(text) <= _LONGEST_TEXT):
            raise InputError(f"say takes a text of up to {_LONGEST_TEXT:,} characters")
        if not 0 <= after < math.inf:
            raise InputError("after must be a number of seconds, from 0")
        if not after:
            tools = TOOLS_VOICE.get()
            self._soon(tools[1] if tools and tools[0] is self else self._session.say, text)
        elif len(self._scheduled) >= _MOST_SCHEDULED:
            raise InputError(f"{_MOST_SCHEDULED} texts are waiting to be said, which is the most")
        else:
            self._scheduled.append(Scheduled(text, self._loop.time, after, self._scheduled))

    def hang_up(self) -> None:
        """Stops listening, and ends the call once its tools have ended and all its words have played."""
        self._soon(self._session.hang_up)

    @property
    def can_transfer(self) -> bool:
        return self._session.can_transfer

    def transfer(self, to: str) -> None:
        """As `hang_up`, and then puts the caller through to a number, such as "+15550100", or a sip: address.

        Raises InputError if `to` is neither, and BridgeError unless the call `can_transfer`.
        """
        if not (isinstance(to, str) and _DESTINATION.fullmatch(to)):
            raise InputError("transfer takes a number such as +15550100, or a sip: address")
        if not self.can_transfer:
            raise BridgeError("this call cannot be transferred")
        self._soon(self._session.hang_up, to)

    def hand_over(self, agent: "Agent") -> None:
        """Gives the call to `agent`, with its history and state. Its start hooks and greeting follow.

        Raises InputError for a private agent, if the first was open to visitors.
        """
        self._hand_over(agent)

    def _soon(self, action: Callable[..., object], *arguments: object) -> None:
        def act() -> None:
            if self._session.is_open:
                action(*arguments)

        if threading.current_thread() is self._thread:
            act()
        elif not self._loop.is_closed():
            self._loop.call_soon_threadsafe(act)
