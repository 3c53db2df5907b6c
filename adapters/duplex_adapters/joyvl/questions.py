"""Which of the user's turns are still to be answered.

The model's prompt comes from its memory, so a reply that is deleted from the history must be noticed here.
"""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from duplex import Item
from duplex_adapters.joyvl.layouts import Tick

_RECENT_ITEMS = 64  # among which a question can still be waiting


class Questions:
    def __init__(self) -> None:
        self._asked: dict[str, Tick | None] = {}

    def waiting(self, items: Sequence[Item]) -> list[Item]:
        turns = (item for item in items[-_RECENT_ITEMS:] if item.role == "user")
        return [item for item in turns if (item.text or item.frames) and item.id not in self._asked]

    def close(self, questions: Sequence[Item], answer: Tick | None) -> None:
        """`answer` is their tick, if a reply of it joined the history."""
        self._asked |= dict.fromkeys((item.id for item in questions), answer and replace(answer, frames=()))
        self._asked = dict(list(self._asked.items())[-2 * _RECENT_ITEMS :])

    def lost(self, items: Sequence[Item]) -> list[Item]:
        """The last turns, if their replies are gone."""
        last = itertools.takewhile(lambda item: item.role != "assistant", reversed(items))
        return [item for item in last if self._asked.get(item.id)]

    def reopen(self, items: Sequence[Item]) -> set[Tick]:
        """Makes those wait again, and returns the ticks of their replies."""
        return {tick for item in self.lost(items) if (tick := self._asked.pop(item.id))}
