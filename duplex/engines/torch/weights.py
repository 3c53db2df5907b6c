"""Loads a network, and tunes it for a CPU."""

import ctypes
import mmap
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers

from duplex.errors import SetupError
from duplex.runtime.memory import release_memory

_MADV_PAGEOUT = 21


class PackedLinear(torch.nn.Module):
    """A linear layer with 16-bit weights, packed for FBGEMM, and float32 arithmetic.

    A token costs one pass over the weights, so this more than halves its time and changes no answer.
    Torch's int8 kernels are little quicker, and round the activations too, which small models cannot bear.
    """

    def __init__(self, linear: torch.nn.Linear) -> None:
        super().__init__()
        bias = None if linear.bias is None else linear.bias.detach().clone()
        self._packed = torch.ops.quantized.linear_prepack_fp16(linear.weight.detach(), bias)
        self.weight = torch.empty(0)  # models look here for the dtype and the device

    def forward(self, inputs: torch.Tensor) -> Any:
        return torch.ops.quantized.linear_dynamic_fp16(inputs, self._packed)


def architecture_of(config: Any) -> Any:
    architecture = getattr(transformers, (config.architectures or [""])[0], None)
    if not (architecture and architecture.can_generate()) or config.is_encoder_decoder:
        raise SetupError(f"a '{config.model_type}' model is not a chat model that the torch engine can run")
    return architecture


def load_network(folder: Path, config: Any, device: torch.device, between_layers: Callable[[], None]) -> Any:
    on_cpu = device.type == "cpu"
    packs = on_cpu and "fbgemm" in torch.backends.quantized.supported_engines
    dtype = torch.float32 if on_cpu else torch.bfloat16 if torch.cuda.is_bf16_supported() else torch.float16
    network = (
        architecture_of(config).from_pretrained(folder, dtype=dtype).to(device).eval().requires_grad_(False)
    )
    if packs:
        _pack(network)
        release_memory()
    for layers in network.modules():
        if isinstance(layers, torch.nn.ModuleList):
            for block in (block for layer in layers for block in layer.children() if any(block.children())):
                block.register_forward_pre_hook(lambda *_: between_layers())
    return network


def _pack(network: torch.nn.Module) -> None:
    for parent in [module for module in network.modules() if any(module.children())]:
        for name, child in parent.named_children():
            if type(child) is torch.nn.Linear:
                setattr(parent, name, PackedLinear(child))
                _page_out(child.weight)


def _page_out(tensor: torch.Tensor) -> None:
    """Weights are mapped from their file, and would stay in memory beside their packed copy."""
    if sys.platform == "linux":
        start = tensor.data_ptr() - tensor.data_ptr() % mmap.PAGESIZE
        ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(tensor.nbytes), _MADV_PAGEOUT)
