"""An embedder of the CLIP family, such as SigLIP."""

from pathlib import Path
from typing import Any

from duplex.media import Frame
from duplex.vision.base import Embedder, Vector
from duplex.vision.network import TorchNetwork

DEFAULT_EMBEDDER = "google/siglip2-base-patch16-224"


class TorchEmbedder(TorchNetwork, Embedder):
    role = "an embedder"

    def _load(self, folder: Path) -> Any:
        import transformers

        self._processor = transformers.AutoProcessor.from_pretrained(folder)
        network = transformers.AutoModel.from_pretrained(folder)
        self._tokens = network.config.text_config.max_position_embeddings
        return network

    async def embed(self, subject: Frame | str) -> Vector:
        def embed() -> Vector:
            network = self._network
            if isinstance(subject, Frame):
                inputs = self._processor(images=subject.image, return_tensors="pt")
                features = network.get_image_features(**inputs.to(network.device))
            else:
                padded = {"padding": "max_length", "max_length": self._tokens, "truncation": True}
                inputs = self._processor(text=[subject.lower()], **padded, return_tensors="pt")
                features = network.get_text_features(**inputs.to(network.device))
            vector: Vector = (found := features.pooler_output[0].float()).div(found.norm()).cpu().numpy()
            return vector

        return await self._run(embed)
