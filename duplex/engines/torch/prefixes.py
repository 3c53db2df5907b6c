"""Keeps attention keys and values between turns, so that a prompt is read only once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from transformers import DynamicCache

# One for the call's last reply, and one for what was read ahead since.
_ENTRIES_PER_CALL = 2


@dataclass(frozen=True, eq=False)
class _Entry:
    affinity: str | None
    keys: tuple[int, ...]
    layers: list[tuple[Any, Any]]


class PrefixCache:
    """The oldest entries go once all hold over `most_tokens`. Sharing is safe: no cache grows in place."""

    def __init__(self, most_tokens: int) -> None:
        self._most_tokens = most_tokens
        self._entries: list[_Entry] = []

    def restore(self, keys: Sequence[int]) -> tuple[int, Any]:
        """The length of the longest known prefix of `keys`, and a cache that holds it."""
        cache = DynamicCache()
        shared = [(shared_length(entry.keys, keys), entry.layers) for entry in self._entries]
        length, layers = max(shared, key=lambda match: match[0], default=(0, []))
        for index, (key_states, value_states) in enumerate(layers if length else []):
            cache.update(key_states[..., :length, :], value_states[..., :length, :], index)
        return length, cache

    def store(self, affinity: str | None, keys: Sequence[int], cache: Any) -> None:
        new = _Entry(affinity, tuple(keys), [(layer.keys, layer.values) for layer in cache.layers])
        entries = [old for old in self._entries if new.keys[: len(old.keys)] != old.keys] + [new]
        surplus = [entry for entry in entries if entry.affinity == affinity][:-_ENTRIES_PER_CALL]
        entries = [entry for entry in entries if entry not in surplus]
        while len(entries) > 1 and sum(len(entry.keys) for entry in entries) > self._most_tokens:
            del entries[0]
        self._entries = entries


def shared_length(ours: Sequence[int], theirs: Sequence[int]) -> int:
    differences = (index for index, (a, b) in enumerate(zip(ours, theirs, strict=False)) if a != b)
    return next(differences, min(len(ours), len(theirs)))
