"""Runs the exported networks."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from duplex.media.audio import Floats
from duplex.runtime.lanes import model_threads

REACH = 400  # frames, of 80 ms: the most that one run can look across

_LONGEST_CONTEXT = 100
_ANCHORS = 4  # the encoder keeps what it knows of a whole clip, such as its language, in the first frames
_MASKED = -1e4


@dataclass(frozen=True)
class Context:
    """What each layer made of some frames: its keys, its values, and its convolution's input."""

    layers: tuple[Floats, ...]  # three for each, all with frames on their second last axis

    def __len__(self) -> int:
        return int(self.layers[0].shape[-2])


class Network:
    def __init__(self, folder: Path) -> None:
        self._subsampler, self._encoder, self._decoder = (
            _open(folder / f"{name}.onnx") for name in ("subsampler", "encoder", "decoder")
        )
        config = json.loads((folder / "config.json").read_text())
        encoder = config["encoder_config"]
        self.bands: int = encoder["num_mel_bins"]
        self.blank: int = config["blank_token_id"]
        self.durations: list[int] = config["durations"]
        self.first_state = np.zeros(
            (1, 2 * config["num_decoder_layers"] * config["decoder_hidden_size"]), "f"
        )
        self._heads, self._width = encoder["num_attention_heads"], encoder["hidden_size"]
        self._overlap = encoder["conv_kernel_size"] // 2
        no_keys = np.zeros((self._heads, 0, self._width // self._heads), "f")
        silence = np.zeros((self._overlap, self._width), "f")
        self.no_context = Context((no_keys, no_keys, silence) * encoder["num_hidden_layers"])
        self._past_names = [each.name for each in self._encoder.get_inputs() if each.name.startswith("past_")]

    def subsample(self, features: Floats) -> Floats:
        """A frame for each eight rows."""
        frames: Floats = self._subsampler.run(None, {"features": features})[0]
        return frames

    def encode(self, batch: Sequence[tuple[Context, Floats]]) -> list[tuple[Floats, Context]]:
        """Each of the frames after its own context. The weights are read once for them all."""
        past, new = (max(len(each[side]) for each in batch) for side in (0, 1))
        frames = np.zeros((len(batch), new, self._width), "f")
        is_real = np.zeros((len(batch), past + new), "f")
        for row, (context, own) in enumerate(batch):
            frames[row, : len(own)] = own
            is_real[row, past - len(context) : past + len(own)] = 1
        distances = np.arange(past + new) - np.arange(new)[:, None] + new - 1
        inputs = {
            "frames": frames,
            "is_real": is_real[:, past:, None].copy(),
            "mask": (1 - is_real[:, None, None]) * _MASKED,
            "span": np.array([REACH - (past + new - 1), REACH + new]),
            "distances": np.tile(distances, (len(batch), self._heads, 1, 1)),
        }
        pasts = map(_stacked, zip(*(context.layers for context, _ in batch), strict=True))
        encoded, *layers = self._encoder.run(None, inputs | dict(zip(self._past_names, pasts, strict=True)))
        return [
            (encoded[row, : len(own)], Context(tuple(each[row] for each in layers)))
            for row, (_, own) in enumerate(batch)
        ]

    def extended(self, context: Context, news: Context, frames: int) -> Context:
        """With the first `frames` of `news`, less what is now too long ago."""
        layers = []
        for number, (old, new) in enumerate(zip(context.layers, news.layers, strict=True)):
            both = np.concatenate([old, new[..., :frames, :]], axis=-2)
            if number % 3 == 2:
                layers.append(both[-self._overlap :].copy())
            else:
                layers.append(np.delete(both, slice(_ANCHORS, _ANCHORS - _LONGEST_CONTEXT), axis=1))
        return Context(tuple(layers))

    def step(self, frame: Floats, token: int, state: Floats) -> tuple[Floats, Floats]:
        """The scores of each token and then each duration, and the state once `token` is taken in."""
        inputs = {"frame": frame[None], "token": np.array([token]), "state": state}
        scores, state = self._decoder.run(None, inputs)
        return scores[0], state


def _stacked(parts: Sequence[Floats]) -> Floats:
    """The shorter ones are padded in front."""
    if len(parts) == 1:
        return parts[0][None]
    longest = max(parts, key=lambda part: part.shape[-2]).shape
    stack = np.zeros((len(parts), *longest), "f")
    for row, part in zip(stack, parts, strict=True):
        row[..., longest[-2] - part.shape[-2] :, :] = part
    return stack


def _open(file: Path) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = model_threads()
    options.add_session_config_entry("session.force_spinning_stop", "1")  # the chat model runs next
    return onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
