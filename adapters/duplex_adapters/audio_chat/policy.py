"""When a model that hears speaks, and when it yields."""

from collections.abc import Sequence
from dataclasses import dataclass

from duplex import Item, Overlap


@dataclass(frozen=True, kw_only=True)
class AudioChatPolicy:
    """Set its fields, or subclass it."""

    interruptible: bool = True

    def should_respond(self, questions: Sequence[Item]) -> bool:
        """`questions` are the user's turns since the last reply. The newest may have no transcript yet."""
        return bool(questions)

    def should_barge_in(self, overlap: Overlap) -> bool:
        return self.interruptible and not overlap.is_aside
