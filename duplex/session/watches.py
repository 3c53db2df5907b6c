"""A call's standing instructions, by name."""

import itertools
from collections.abc import Callable

from duplex.adapter import DuplexCapability, Watch
from duplex.errors import InputError
from duplex.events import WatchChanged, WatchState
from duplex.session.log import EventLog

MOST_WATCHES = 8
LONGEST_INSTRUCTION, LONGEST_NAME = 2000, 64


class Watches:
    """A method that raises InputError has changed nothing."""

    def __init__(self, capability: DuplexCapability, log: EventLog, on_change: Callable[[], None]) -> None:
        self._can_follow = (capability.proactive and capability.video_in) or capability.listens
        self._log, self._on_change = log, on_change
        self._numbers = itertools.count(1)
        self._state: WatchState = "on"
        self._failing: frozenset[str] = frozenset()
        self.all: tuple[Watch, ...] = ()
        self.revision = 0

    def set(self, instruction: str | None) -> None:
        self._become((self._new(instruction, None),) if instruction and instruction.strip() else ())

    def add(self, instruction: str, name: str | None = None) -> str:
        """With no name, the same words as another's replace that one, so that nothing is told twice."""
        same = (each.name for each in self.all if each.instruction == instruction.strip())
        name = next(same, None) if name is None else name.strip()
        others = [each for each in self.all if each.name != name]
        if len(others) >= MOST_WATCHES:
            raise InputError(
                f"there are {MOST_WATCHES} standing instructions, which is the most: cancel one",
                code="too_many_watches",
            )
        self._become((*others, watch := self._new(instruction, name)))
        return watch.name

    def cancel(self, name: str) -> None:
        if all(each.name != name for each in self.all):
            raise InputError(f"no standing instruction is named {name!r}", code="watch_not_found")
        self._become(tuple(each for each in self.all if each.name != name))

    def report(self, state: WatchState, failing: frozenset[str] = frozenset()) -> None:
        if (state, failing) != (self._state, self._failing):
            self._state, self._failing = state, failing
            if self.all:
                self._log.append(WatchChanged(self.all, state, failing))

    def _new(self, instruction: str, name: str | None) -> Watch:
        if not self._can_follow:
            raise InputError("this model cannot watch video", code="unsupported_content")
        if not 0 < len(instruction := instruction.strip()) <= LONGEST_INSTRUCTION:
            raise InputError(
                f"a standing instruction needs words, and at most {LONGEST_INSTRUCTION:,} characters"
            )
        if name is None:
            taken = {each.name for each in self.all}
            name = next(each for each in map(str, self._numbers) if each not in taken)
        elif not (0 < len(name) <= LONGEST_NAME and name.isprintable()):
            raise InputError(f"a standing instruction's name is 1 to {LONGEST_NAME} printable characters")
        return Watch(name, instruction.encode(errors="replace").decode())

    def _become(self, watches: tuple[Watch, ...]) -> None:
        self._failing &= {each.name for each in watches if each in self.all}
        self.all, self.revision = watches, self.revision + 1
        self._log.append(WatchChanged(watches, self._state, self._failing))
        self._on_change()
