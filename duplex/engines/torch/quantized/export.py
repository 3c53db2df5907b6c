"""Rewrites a Llama-like checkpoint as an ONNX graph, a matrix at a time, so that it is never whole in memory."""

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

_BLOCK = 32  # weights that share a scale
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
            name: file for file in source.glob("*.safetensors") for name in safe_open(file, "pt").keys()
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
        parts = zip(*(_quantize(rows, self._bits) for rows in weight.split(_ROWS_AT_ONCE)), strict=True)
        shape = {"N": weight.shape[0], "K": weight.shape[1], "bits": self._bits, "block_size": _BLOCK}
        packed, scales = (torch.cat(part).numpy() for part in parts)
        y = self._graph(
            "MatMulNBits", x, packed, scales, **shape, accuracy_level=_INT8_ARITHMETIC, domain=_ORT
        )
        has_bias = f"{name}.bias" in self._files
        return self._graph("Add", y, self._tensor(f"{name}.bias").float().numpy()) if has_bias else y

    def _tensor(self, name: str) -> torch.Tensor:
        tensor: torch.Tensor = safe_open(self._files[name], "pt").get_tensor(name)
        return tensor


def _quantize(rows: torch.Tensor, bits: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Each block's largest weight takes the lowest level, which has no opposite, so that no level is idle."""
    blocks = torch.nn.functional.pad(rows.float(), (0, -rows.shape[1] % _BLOCK)).unflatten(1, (-1, _BLOCK))
    middle = 1 << (bits - 1)
    scales = blocks.gather(2, blocks.abs().argmax(2, keepdim=True)) / -middle
    levels = (blocks / scales).nan_to_num().round().clamp(-middle, middle - 1)
    packed = (levels + middle).to(torch.uint8)
    return packed[..., ::2] | packed[..., 1::2] << 4 if bits == 4 else packed, scales[..., 0]
