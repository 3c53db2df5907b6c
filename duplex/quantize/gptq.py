"""GPTQ that learns nothing from padding."""

import re
from collections.abc import Mapping, Sequence

import torch
from llmcompressor import active_session
from llmcompressor.modifiers import gptq


# Named as its base is, so that llm-compressor can read the recipe.yaml that it saves with the model.
class GPTQModifier(gptq.GPTQModifier):  # type: ignore[misc]
    """The model still runs on padded input, as it will in use. Only the statistics leave the padding out."""

    _unpadded: Sequence[Mapping[str, int]] = ()

    def leave_out_padding(self, unpadded: Sequence[Mapping[str, int]]) -> None:
        """Takes each sample's `unpadded`, in the order of calibration."""
        self._unpadded = unpadded

    def calibrate_module(
        self, module: torch.nn.Module, args: tuple[torch.Tensor, ...], output: torch.Tensor
    ) -> None:
        lengths = self._unpadded[active_session().state.current_batch_idx]
        name = self._module_names[module]
        length = next((length for pattern, length in lengths.items() if re.search(pattern, name)), None)
        super().calibrate_module(module, (args[0][..., :length, :],), output)
