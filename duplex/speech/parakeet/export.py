"""Turns a Parakeet TDT checkpoint into three ONNX networks.

The encoder differs from the original in one way. It also takes what each layer made of earlier sound,
and returns the same for the new sound, so that nothing has to be encoded from its start again.
"""

import json
import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
from onnx import TensorProto
from safetensors import safe_open
from tqdm import tqdm

from duplex.media.audio import Floats
from duplex.runtime.onnx_graph import Graph, Value
from duplex.speech.parakeet.network import REACH

Weights = Callable[[str], Floats]


def export(source: Path, target: Path) -> None:
    config = json.loads((source / "config.json").read_text())
    target.mkdir()
    for name in ("config.json", "tokenizer.json"):
        shutil.copyfile(source / name, target / name)
    with safe_open(source / "model.safetensors", "numpy") as file:
        _subsampler(_under("encoder.subsampling", file.get_tensor), target / "subsampler.onnx")
        _encoder(file.get_tensor, config["encoder_config"]["num_hidden_layers"], target / "encoder.onnx")
        _decoder(file.get_tensor, config["num_decoder_layers"], target / "decoder.onnx")


def _under(prefix: str, weights: Weights) -> Weights:
    return lambda name: weights(f"{prefix}.{name}")


def _subsampler(weights: Weights, file: Path) -> None:
    g = Graph()

    def convolve(x: Value, layer: int, **attributes: object) -> Value:
        return g("Conv", x, weights(f"layers.{layer}.weight"), weights(f"layers.{layer}.bias"), **attributes)

    halving = {"strides": [2, 2], "pads": [1, 1, 1, 1]}
    x = g("Relu", convolve(g("Unsqueeze", g.input("features"), [0, 1]), 0, **halving))
    for layer in (2, 5):
        x = convolve(x, layer, group=len(weights("layers.0.bias")), **halving)
        x = g("Relu", convolve(x, layer + 1))
    x = g("Flatten", g("Transpose", x, perm=[0, 2, 1, 3]), axis=2)
    g.save(file, {"frames": g("Gemm", x, weights("linear.weight"), weights("linear.bias"), transB=1)})


def _encoder(weights: Weights, layers: int, file: Path) -> None:
    g, outputs = Graph(), dict[str, Value]()
    x, is_real, mask = map(g.input, ("frames", "is_real", "mask"))
    span, distances = (g.input(name, TensorProto.INT64) for name in ("span", "distances"))
    for number in tqdm(range(layers), "Converting Parakeet", unit="layer", disable=None, leave=False):
        layer = _Conformer(g, _under(f"encoder.layers.{number}", weights))
        past = [g.input(f"past_{kind}_{number}") for kind in ("keys", "values", "gated")]
        x = g("Add", x, layer.feed_forward(x, 1))
        attended, keys, values = layer.attend(x, past[0], past[1], mask, span, distances)
        x = g("Add", x, attended)
        convolved, gated = layer.convolve(x, past[2], is_real)
        x = g("Add", x, convolved)
        x = layer.norm(g("Add", x, layer.feed_forward(x, 2)), "out")
        outputs |= {f"keys_{number}": keys, f"values_{number}": values, f"gated_{number}": gated}
    encoded = g(
        "Add", g("MatMul", x, weights("encoder_projector.weight").T), weights("encoder_projector.bias")
    )
    g.save(file, {"encoded": encoded, **outputs})


class _Conformer:
    """One layer. Axes are batch, frame and channel. In attention, the head comes second."""

    def __init__(self, graph: Graph, weights: Weights) -> None:
        self._graph, self._weights = graph, weights

    def norm(self, x: Value, name: str) -> Value:
        weights = _under(f"norm_{name}", self._weights)
        return self._graph("LayerNormalization", x, weights("weight"), weights("bias"))

    def feed_forward(self, x: Value, number: int) -> Value:
        g, weights = self._graph, _under(f"feed_forward{number}", self._weights)
        hidden = g.linear(self.norm(x, f"feed_forward{number}"), weights("linear1.weight"))
        return g.linear(self._silu(hidden), weights("linear2.weight") / 2)

    def attend(
        self, x: Value, past_keys: Value, past_values: Value, mask: Value, span: Value, distances: Value
    ) -> tuple[Value, Value, Value]:
        g, weights = self._graph, _under("self_attn", self._weights)
        heads, width = weights("bias_u").shape
        projections = np.concatenate([weights(f"{name}_proj.weight") for name in "qkv"])
        queries, keys, values = (
            g("Transpose", g("Reshape", each, [0, 0, heads, width]), perm=[0, 2, 1, 3])
            for each in g.split(g.linear(self.norm(x, "self_att"), projections), 3)
        )

        def scores(bias: str, against: Value) -> Value:
            biased = g("Add", queries, weights(bias)[:, None])
            return g("FusedMatMul", biased, against, alpha=width**-0.5, transB=1, domain="com.microsoft")

        table = _sinusoids(heads * width) @ weights("relative_k_proj.weight").T
        positions = g("Slice", table.reshape(-1, heads, width).swapaxes(0, 1), *g.split(span, 2), [1])
        by_distance = g("GatherElements", scores("bias_v", positions), distances, axis=-1)
        by_content = scores("bias_u", g("Concat", past_keys, keys, axis=2))
        attention = g("Softmax", g("Add", g("Add", by_content, by_distance), mask))
        mixed = g("MatMul", attention, g("Concat", past_values, values, axis=2))
        mixed = g("Reshape", g("Transpose", mixed, perm=[0, 2, 1, 3]), [0, 0, heads * width])
        return g.linear(mixed, weights("o_proj.weight")), keys, values

    def convolve(self, x: Value, past_gated: Value, is_real: Value) -> tuple[Value, Value]:
        g, weights = self._graph, _under("conv", self._weights)
        signal, gate = g.split(g.linear(self.norm(x, "conv"), weights("pointwise_conv1.weight")[..., 0]), 2)
        gated = g("Mul", g("Mul", signal, g("Sigmoid", gate)), is_real)
        # The batch norm is folded into the kernel. As a picture one row high, it gets a far quicker routine.
        gain = weights("norm.weight") / np.sqrt(weights("norm.running_var") + 1e-5)
        kernel = (weights("depthwise_conv.weight") * gain[:, None, None])[:, None]
        bias = weights("norm.bias") - weights("norm.running_mean") * gain
        x = g("Transpose", g("Unsqueeze", g("Concat", past_gated, gated, axis=1), [1]), perm=[0, 3, 1, 2])
        x = g("Conv", x, kernel, bias, group=len(gain), pads=[0, 0, 0, kernel.shape[-1] // 2])
        x = g("Squeeze", g("Transpose", x, perm=[0, 2, 3, 1]), [1])
        return g.linear(self._silu(x), weights("pointwise_conv2.weight")[..., 0]), gated

    def _silu(self, x: Value) -> Value:
        return self._graph("QuickGelu", x, alpha=1.0, domain="com.microsoft")


def _sinusoids(width: int) -> Floats:
    """For each distance from a key to its query, from the furthest back to the furthest ahead."""
    angles = np.arange(REACH, -REACH - 1, -1)[:, None] / 10_000 ** (np.arange(0, width, 2) / width)
    return np.stack([np.sin(angles), np.cos(angles)], axis=-1).reshape(-1, width).astype(np.float32)


def _decoder(weights: Weights, layers: int, file: Path) -> None:
    """One step: from a frame and the last token to the scores of the next, and of how far to move on."""
    g, after = Graph(), []
    x = g("Gather", weights("decoder.embedding.weight"), g.input("token", TensorProto.INT64))
    state, lstm = g.split(g.input("state"), 2 * layers), _under("decoder.lstm", weights)
    for layer in range(layers):
        weight = np.concatenate([lstm(f"weight_ih_l{layer}"), lstm(f"weight_hh_l{layer}")], axis=1)
        bias = lstm(f"bias_ih_l{layer}") + lstm(f"bias_hh_l{layer}")
        gates = g.linear(g("Concat", x, state[2 * layer], axis=-1), weight, bias)
        write, keep, news, show = g.split(gates, 4)
        kept = g("Mul", g("Sigmoid", keep), state[2 * layer + 1])
        cell = g("Add", kept, g("Mul", g("Sigmoid", write), g("Tanh", news)))
        x = g("Mul", g("Sigmoid", show), g("Tanh", cell))
        after += [x, cell]
    projector = _under("decoder.decoder_projector", weights)
    x = g("Relu", g("Add", g.input("frame"), g("Gemm", x, projector("weight"), projector("bias"), transB=1)))
    scores = g.linear(x, weights("joint.head.weight"), weights("joint.head.bias"))
    g.save(file, {"scores": scores, "next_state": g("Concat", *after, axis=-1)})
