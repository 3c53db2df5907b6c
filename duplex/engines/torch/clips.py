"""What an audio model's language model reads for a clip."""

from typing import Any

import torch

QWEN2_AUDIO = "qwen2_audio"


class _EncodedError(Exception):
    """Carries the embeddings out of the pass."""


def embed_clip(network: Any, inputs: Any) -> torch.Tensor:
    """The network has no method for this, so its pass is stopped where the language model would begin."""

    def stop(_: Any, __: Any, arguments: dict[str, Any]) -> None:
        # Other requests run between the encoder's layers, and bring their own embeddings.
        if arguments.get("attention_mask") is inputs["attention_mask"]:
            raise _EncodedError(arguments["inputs_embeds"][0])

    with network.model.language_model.register_forward_pre_hook(stop, with_kwargs=True):
        try:
            network(**inputs)
        except _EncodedError as encoded:
            return torch.as_tensor(encoded.args[0])
    raise RuntimeError("this version of transformers reads audio in a way that is not known")
