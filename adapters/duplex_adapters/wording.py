"""What the adapters' prompts have in common."""

from collections.abc import Sequence

from duplex import Item

YOUR_TURN = "(It is your turn to speak.)"  # many chat templates need a user's message first and last


def system_text(instructions: str | None, items: Sequence[Item]) -> str:
    """The instructions, and then the history's system items. It is not yet `literal`."""
    notes = [item.text for item in items if item.role == "system"]
    return "\n\n".join(filter(None, [instructions, *notes]))


def since(items: Sequence[Item], first_id: str | None) -> Sequence[Item]:
    """From that item on, or all if it is gone. It is sought from the end, so older ones cost nothing."""
    return items[next((n for n in reversed(range(len(items))) if items[n].id == first_id), 0) :]
