"""Runs the exported graph, and keeps each call's attention keys and values between its turns."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from onnxruntime import OrtValue

from duplex.engines.torch.prefixes import shared_length
from duplex.engines.torch.quantized.export import EMBEDDINGS, GRAPH, head_size
from duplex.media.audio import Floats
from duplex.runtime.onnx_session import open_session

_HEADROOM = 192  # tokens, so that a slot seldom has to grow in the middle of a turn


class Slot:
    """Each layer's `states` have the axes key or value, batch, head, token and channel. `ids` are read."""

    def __init__(self, states: list[Floats]) -> None:
        self.states = states
        self.ids: list[int] = []
        self.binding: Any = None

    @property
    def capacity(self) -> int:
        return int(self.states[0].shape[-2])


class Decoder:
    """Each call has a slot. The oldest go once all have room for over `most_tokens`."""

    def __init__(self, folder: Path, config: Any, most_tokens: int) -> None:
        self._session = open_session(folder / GRAPH)
        self._embeddings = np.load(folder / EMBEDDINGS, mmap_mode="r")
        self._layers, self._heads = config.num_hidden_layers, config.num_key_value_heads
        self._head_size, self._most_tokens = head_size(config), most_tokens
        self._slots: dict[str | None, Slot] = {}

    def slot_for(self, affinity: str | None, ids: Sequence[int]) -> Slot:
        """The call's own, with the longest beginning of `ids` that any call has read."""
        best = max(self._slots.values(), key=lambda slot: shared_length(slot.ids, ids), default=None)
        slot = self._slots.pop(affinity, None) or Slot([self._new_states(0)] * self._layers)
        room = max(slot.capacity, len(ids) + _HEADROOM)
        while self._slots and room + sum(each.capacity for each in self._slots.values()) > self._most_tokens:
            del self._slots[next(iter(self._slots))]
        self._slots[affinity] = slot
        self._make_room(slot, len(ids))
        own, known = shared_length(slot.ids, ids), shared_length(best.ids, ids) if best else 0
        if best and known > own:
            for ours, theirs in zip(slot.states, best.states, strict=True):
                ours[..., own:known, :] = theirs[..., own:known, :]
            slot.ids = list(ids[:known])
        return slot

    def read(self, slot: Slot, ids: Sequence[int], most: int) -> Floats | None:
        """Reads up to `most` more of `ids`. At their end, returns the next token's scores."""
        first = shared_length(slot.ids, ids[:-1])
        end = min(first + most, len(ids))
        del slot.ids[first:]
        self._make_room(slot, end)
        binding = slot.binding = slot.binding or self._bind(slot)
        binding.bind_cpu_input("embeddings", self._embeddings[list(ids[first:end])][None].astype(np.float32))
        binding.bind_cpu_input("last_position", np.array([end - 1], np.int32))
        binding.bind_cpu_input("length", np.array(end, np.int32))
        self._session.run_with_iobinding(binding)
        slot.ids += ids[first:end]
        return binding.get_outputs()[0].numpy()[0, 0].copy() if end == len(ids) else None

    def _make_room(self, slot: Slot, tokens: int) -> None:
        if tokens > slot.capacity:
            slot.binding, kept = None, len(slot.ids)
            for n, old in enumerate(slot.states):  # a layer at a time, or both copies would be in memory
                slot.states[n] = self._new_states(tokens + _HEADROOM)
                slot.states[n][..., :kept, :] = old[..., :kept, :]

    def _new_states(self, tokens: int) -> Floats:
        return np.zeros((2, 1, self._heads, tokens, self._head_size), np.float32)

    def _bind(self, slot: Slot) -> Any:
        """Past and present are one buffer, so the kernel adds a token in place."""
        binding = self._session.io_binding()
        binding.bind_output("logits")
        for n, layer in enumerate(slot.states):
            for kind, states in zip("kv", map(OrtValue.ortvalue_from_numpy, layer), strict=True):
                binding.bind_ortvalue_input(f"past_{kind}_{n}", states)
                binding.bind_ortvalue_output(f"{kind}_{n}", states)
        return binding
