"""Loads a chat model in the form that suits it and its device."""

import torch
import transformers

from duplex.engines.torch.model import Model
from duplex.engines.torch.network import NetworkModel
from duplex.engines.torch.prompts import Prompter
from duplex.engines.torch.quantized.export import MODEL_TYPES, can_export
from duplex.engines.torch.quantized.model import QuantizedModel
from duplex.engines.torch.weights import architecture_of
from duplex.errors import SetupError
from duplex.runtime.hub import fetch
from duplex.runtime.lanes import model_threads

_CPU_CONTEXT_TOKENS, _QUANTIZED_CONTEXT_TOKENS = 2048, 3072
_WIDTH_FOR_4_BITS = 2048  # a narrower model is quick as it is, and loses more to rounding


def load_model(
    name: str, template: str | None, device: str | None, max_len: int | None, thinking: bool, bits: int | None
) -> Model:
    place = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
    if place.type not in ("cpu", "cuda"):
        raise SetupError(f"the torch engine runs on cpu or cuda, not {device}")
    if place.type == "cuda" and not torch.cuda.is_available():
        raise SetupError("the device is cuda, but torch finds no GPU")
    on_cpu = place.type == "cpu"
    torch.set_num_threads(model_threads())

    folder = fetch(name)
    config = transformers.AutoConfig.from_pretrained(folder)
    architecture_of(config)
    prompter = Prompter(folder, config, template, thinking)
    own_context = getattr(config.get_text_config(), "max_position_embeddings", _CPU_CONTEXT_TOKENS)
    context = int(max_len or (min(own_context, _CPU_CONTEXT_TOKENS) if on_cpu else own_context))
    can_quantize = on_cpu and can_export(config)
    bits = bits or (4 if can_quantize and config.hidden_size >= _WIDTH_FOR_4_BITS else 16)
    if bits == 16:
        return NetworkModel(name, prompter, context, folder, config, place)
    if not can_quantize:
        raise SetupError(f"{bits}-bit weights need a CPU and a model of the type {', '.join(MODEL_TYPES)}")
    return QuantizedModel(
        name, prompter, min(max_len or _QUANTIZED_CONTEXT_TOKENS, own_context), folder, config, bits
    )
