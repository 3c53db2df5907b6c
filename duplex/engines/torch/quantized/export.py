"""Rewrites a Llama-like checkpoint as an ONNX graph. It reads a matrix at a time, to spare memory."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
import transformers
from safetensors import safe_open
from tqdm import tqdm

from duplex.runtime.onnx_graph import Graph, Value

MODEL_TYPES = ("llama", "qwen2", "qwen3", "smollm3")
GRAPH, EMBEDDINGS = "decoder.onnx", "embeddings.npy"

_BLOCKS = {4: 64, 8: 128}  # weights that share a scale. Smaller blocks are slower, and little more exact
_CLIPPING = 0.95  # rounding a block's extremes inward leaves finer steps for the rest
_TINY = 1e-12
_ROWS_AT_ONCE = 256
_INT8_ARITHMETIC = 4  # each block of activations has its own scale too, which small models bear well
_ORT = "com.microsoft"


def can_export(config: Any) -> bool:
    has_window = "sliding_attention" in (getattr(config, "layer_types", None) or ())
    is_plain = config.model_type in MODEL_TYPES and config.hidden_act == "silu" and not has_window
    return is_plain and not getattr(config, "quantization_config", None)


def head_size(config: Any) -> int:
    return int(getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads)


def export(source: Path, target: Path, bits: int) -> None:
    target.mkdir()
    _Exporter(source, bits).write(target)


class _Exporter:
    def __init__(self, source: Path, bits: int) -> None:
        self._config, self._bits, self._graph = transformers.AutoConfig.from_pretrained(source), bits, Graph()
        self._files = {
            name: file
            for file in source.glob("*.safetensors")
            for name in safe_open(file, "pt").offset_keys()
        }

    def write(self, target: Path) -> None:
        graph, config = self._graph, self._config
        x = graph.input("embeddings")
        lengths = [graph.input(name, onnx.TensorProto.INT32) for name in ("last_position", "length")]
        rotations, outputs = self._rotations(), {}
        for n in tqdm(range(config.num_hidden_layers), unit="layer", delay=1, leave=False):
            layer, past = f"model.layers.{n}", [graph.input(f"past_{kind}_{n}") for kind in "kv"]
            rotates = config.model_type != "smollm3" or bool(config.no_rope_layers[n])
            normed = self._norm(x, f"{layer}.input_layernorm")
            attended, outputs[f"k_{n}"], outputs[f"v_{n}"] = graph.several(
                3,
                "GroupQueryAttention",
                *(self._projection(normed, f"{layer}.self_attn", kind) for kind in "qkv"),
                *past,
                *lengths,
                *(rotations if rotates else ()),
                num_heads=config.num_attention_heads,
                kv_num_heads=config.num_key_value_heads,
                do_rotary=int(rotates),
                domain=_ORT,
            )
            x = graph("Add", x, self._linear(attended, f"{layer}.self_attn.o_proj"))
            x = graph("Add", x, self._mlp(self._norm(x, f"{layer}.post_attention_layernorm"), f"{layer}.mlp"))
        last = self._norm(graph("Gather", x, [-1], axis=1), "model.norm")
        head = "model.embed_tokens" if config.tie_word_embeddings else "lm_head"
        graph.save(target / GRAPH, {"logits": self._linear(last, head), **outputs})
        np.save(target / EMBEDDINGS, self._tensor("model.embed_tokens.weight").half().numpy())

    def _rotations(self) -> list[Value]:
        with torch.device("meta"):
            kind = type(transformers.AutoModel.from_config(self._config).rotary_emb)
        positions = torch.arange(self._config.max_position_embeddings)[None]
        tables = kind(self._config)(torch.zeros(1), positions)
        return [self._graph.constant(table[0, :, : table.shape[-1] // 2].numpy()) for table in tables]

    def _projection(self, x: Value, attention: str, kind: str) -> Value:
        y = self._linear(x, f"{attention}.{kind}_proj")
        if f"{attention}.{kind}_norm.weight" not in self._files:
            return y
        heads = self._graph("Reshape", y, [0, 0, -1, head_size(self._config)])
        return self._graph("Reshape", self._norm(heads, f"{attention}.{kind}_norm"), [0, 0, -1])

    def _mlp(self, x: Value, name: str) -> Value:
        gate = self._graph("QuickGelu", self._linear(x, f"{name}.gate_proj"), alpha=1.0, domain=_ORT)  # SiLU
        return self._linear(self._graph("Mul", gate, self._linear(x, f"{name}.up_proj")), f"{name}.down_proj")

    def _norm(self, x: Value, name: str) -> Value:
        weight = self._tensor(f"{name}.weight").float().numpy()
        return self._graph("SimplifiedLayerNormalization", x, weight, epsilon=self._config.rms_norm_eps)

    def _linear(self, x: Value, name: str) -> Value:
        weight = self._tensor(f"{name}.weight")
        parts = zip(
            *(_quantize(rows, self._bits) for rows in torch.split(weight, _ROWS_AT_ONCE)), strict=True
        )
        shape = {
            "N": weight.shape[0],
            "K": weight.shape[1],
            "bits": self._bits,
            "block_size": _BLOCKS[self._bits],
        }
        tensors = [torch.cat(part).numpy() for part in parts]
        y = self._graph("MatMulNBits", x, *tensors, **shape, accuracy_level=_INT8_ARITHMETIC, domain=_ORT)
        has_bias = f"{name}.bias" in self._files
        return self._graph("Add", y, self._tensor(f"{name}.bias").float().numpy()) if has_bias else y

    def _tensor(self, name: str) -> torch.Tensor:
        tensor: torch.Tensor = safe_open(self._files[name], "pt").get_tensor(name)
        return tensor


def _quantize(rows: torch.Tensor, bits: int) -> list[torch.Tensor]:
    """The levels, each block's scale and, for 4 bits, the level that stands for zero in each block."""
    size = _BLOCKS[bits]
    blocks = torch.nn.functional.pad(rows.float(), (0, -rows.shape[1] % size)).view(len(rows), -1, size)
    low, high = blocks.amin(2, keepdim=True).clamp(max=0), blocks.amax(2, keepdim=True).clamp(min=_TINY)
    if bits == 8:
        scales = torch.maximum(-low, high) / 127
        return [((blocks / scales).round() + 128).to(torch.uint8), scales[..., 0]]
    steps = (high - low) / 15 * _CLIPPING
    zeros = (7.5 - (low + high) / 2 / steps).round().clamp(0, 15)
    levels = ((blocks / steps).round() + zeros).clamp(0, 15) - zeros
    scales = (blocks * levels).sum(2) / levels.square().sum(2).clamp(min=1)  # the least squared error
    return [_in_pairs(levels + zeros), scales, _in_pairs(zeros[..., 0])]


def _in_pairs(levels: torch.Tensor) -> torch.Tensor:
    even = torch.nn.functional.pad(levels, (0, levels.shape[-1] % 2)).to(torch.uint8)
    return even[..., ::2] | even[..., 1::2] << 4
