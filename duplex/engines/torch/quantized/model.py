"""Reads prompts with the decoder, in pieces, so that speech can go between them."""

import functools
from pathlib import Path
from typing import Any

import torch

from duplex.chat import Request
from duplex.engines.torch.model import Model, Reading
from duplex.engines.torch.prefixes import shared_length
from duplex.engines.torch.prompts import Prompter
from duplex.engines.torch.quantized.decoder import Decoder, Slot
from duplex.engines.torch.quantized.export import export
from duplex.runtime.hub import converted
from duplex.runtime.lanes import CPU_LANE
from duplex.runtime.memory import release_memory

_FORMAT = 1  # of the export
_TOKENS_AT_ONCE = 32
_SIDE_TOKENS = 1280  # so that a watcher's prompts do not push out the call's, which is slow to read again


class QuantizedModel(Model):
    def __init__(
        self, name: str, prompter: Prompter, context: int, folder: Path, config: Any, bits: int
    ) -> None:
        super().__init__(name, prompter, context, CPU_LANE)
        exported = converted(folder, f"chat-int{bits}-{_FORMAT}", functools.partial(export, bits=bits))
        self._decoder = Decoder(exported, config, context + _SIDE_TOKENS)
        release_memory()  # of the weights as they were before the kernel packed them

    def read(self, request: Request) -> Reading:
        ids = self._prompter.tokenize(self._prompter.render(request.messages, request.tools))
        self._check_length(len(ids))
        slot = self._decoder.slot_for(request.affinity, ids)
        known = shared_length(slot.ids, ids[:-1])
        return Reading(ids, slot, self._scores_after(slot, ids), cached_tokens=known)

    def extend(self, reading: Reading, tokens: list[int], affinity: str | None) -> None:
        reading.ids += tokens
        reading.logits = self._scores_after(reading.cache, reading.ids)

    def _scores_after(self, slot: Slot, ids: list[int]) -> torch.Tensor:
        while (logits := self._decoder.read(slot, ids, _TOKENS_AT_ONCE)) is None:
            self.lane.give_way()
        return torch.from_numpy(logits)
