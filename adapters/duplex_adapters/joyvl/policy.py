"""When JoyVL looks, speaks and yields."""

from collections.abc import Sequence
from dataclasses import dataclass

from duplex import Item, Overlap


@dataclass(frozen=True, kw_only=True)
class JoyVLPolicy:
    """Set its fields, or subclass it."""

    wait_for_query: bool = True  # False has the model watch from the first frame
    interruptible: bool = True
    repeat_seconds: float = 10.0  # the same unprompted words again within this are silence

    def should_respond(self, questions: Sequence[Item]) -> bool:
        """`questions` are the user's turns that the model has not been asked."""
        return bool(questions)

    def should_look(self, query: str | None) -> bool:
        return query is not None or not self.wait_for_query

    def should_barge_in(self, overlap: Overlap) -> bool:
        return self.interruptible and not overlap.is_aside
