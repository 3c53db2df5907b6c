"""Gathers a caller's key presses into a turn."""

import asyncio

KEYS = frozenset("0123456789*#ABCD")

_PAUSE_S = 2.0
_MOST_KEYS = 64


class Keypad:
    """A turn ends at "#", at a pause, or when the caller speaks."""

    def __init__(self) -> None:
        self.keys = ""
        self._clock = asyncio.get_running_loop().time
        self._due = 0.0

    def press(self, key: str) -> None:
        self.keys += key
        self._due = self._clock() + (0.0 if key == "#" or len(self.keys) >= _MOST_KEYS else _PAUSE_S)

    def finish(self) -> None:
        self._due = 0.0

    def take_turn(self) -> str | None:
        if not self.keys or self._clock() < self._due:
            return None
        keys, self.keys = self.keys, ""
        return f"(Pressed on the keypad: {keys.removesuffix('#') or keys})"
