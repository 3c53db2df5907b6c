"""What the adapters' prompts have in common."""

from collections.abc import Sequence

import babel

from duplex import Item
from duplex.speech.base import primary_language

YOUR_TURN = "(It is your turn to speak.)"  # many chat templates need a user's message first and last
_ENGLISH_NAMES = babel.Locale("en").languages


def system_text(instructions: str | None, items: Sequence[Item]) -> str:
    """The instructions, and then the history's system items. It is not yet `literal`."""
    notes = [item.text for item in items if item.role == "system"]
    return "\n\n".join(filter(None, [instructions, *notes]))


def with_language(instructions: str, language: str | None) -> str:
    """Models answer in the language of their instructions, unless they are told another."""
    name = _ENGLISH_NAMES.get(primary_language(language or "en"), "English")
    rule = f"The user speaks {name}. Unless told otherwise, always answer in {name}."
    return instructions if name == "English" else f"{instructions}\n\n{rule}".lstrip()


def since(items: Sequence[Item], first_id: str | None) -> Sequence[Item]:
    """From that item on, or all if it is gone. It is sought from the end, so older ones cost nothing."""
    return items[next((n for n in reversed(range(len(items))) if items[n].id == first_id), 0) :]
