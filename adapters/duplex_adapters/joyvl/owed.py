"""What the user is still owed: answers to their turns, and the results of tasks.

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

    def reopen(self, items: Sequence[Item]) -> set[Tick]:
        """The last turns wait again if their replies are gone. Returns the ticks of those replies."""
        last = itertools.takewhile(lambda item: item.role != "assistant", reversed(items))
        lost = {item.id: tick for item in last if (tick := self._asked.get(item.id))}
        for item_id in lost:
            del self._asked[item_id]
        return set(lost.values())


def answer_in(item: Item) -> str:
    """The bridge's answer, if that is what the item holds."""
    return item.result.text if item.result and item.bridged and item.status == "completed" else ""


def untold_answers(items: Sequence[Item]) -> str:
    """The session speaks an answer as it joins the history, so one that no reply follows was lost."""
    last = list(itertools.takewhile(lambda item: item.role != "assistant" or item.call, reversed(items)))
    return " ".join(filter(None, map(answer_in, reversed(last))))
