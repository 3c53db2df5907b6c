"""What the adapters' prompts have in common."""

from collections.abc import Sequence

from duplex import Item

YOUR_TURN = "(It is your turn to speak.)"  # many chat templates need a user's message first and last


def system_text(instructions: str | None, items: Sequence[Item]) -> str:
    """The instructions, and then the history's system items. It is not yet `literal`."""
    notes = [instructions, *(item.text for item in items if item.role == "system")]
    return "\n\n".join(filter(None, notes))
