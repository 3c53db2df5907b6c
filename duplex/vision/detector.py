"""A detector of the DETR family, such as DETR, RT-DETR or D-FINE."""

import math
import re
from pathlib import Path
from typing import Any

from duplex.media import Frame
from duplex.vision.base import Box, Detection, Detector
from duplex.vision.network import TorchNetwork

DEFAULT_DETECTOR = "facebook/detr-resnet-50"

_PIXELS, _STRIDE = 448 * 288, 32
_LEAST_SCORE = 0.5
# COCO has ids for these, and no examples.
_COCO_IDS = 91
_NEVER_LABELLED = {
    "N/A",
    "street sign",
    "hat",
    "shoe",
    "eye glasses",
    "plate",
    "mirror",
    "window",
    "desk",
    "door",
    "blender",
}
_TIMM_NAMES = {
    r"model\.conv1\.": "model.embedder.embedder.convolution.",
    r"model\.bn1\.": "model.embedder.embedder.normalization.",
    r"downsample\.0": "shortcut.convolution",
    r"downsample\.1": "shortcut.normalization",
    **{rf"\.layer{n + 1}\.": f".encoder.stages.{n}.layers." for n in range(4)},
    **{rf"\.conv{n + 1}\.": f".layer.{n}.convolution." for n in range(3)},
    **{rf"\.bn{n + 1}\.": f".layer.{n}.normalization." for n in range(3)},
}


class TorchDetector(TorchNetwork, Detector):
    role = "a detector"

    def _load(self, folder: Path) -> Any:
        import torch
        import transformers

        config = transformers.AutoConfig.from_pretrained(folder)
        self._processor = transformers.AutoImageProcessor.from_pretrained(folder)
        self._names = config.id2label
        self.labels = set(self._names.values()) - (
            _NEVER_LABELLED if len(self._names) == _COCO_IDS else set()
        )
        if config.model_type == "detr" and getattr(config.backbone_config, "backbone", None) == "resnet50":
            network = _without_timm(folder, config)
        else:
            network = transformers.AutoModelForObjectDetection.from_pretrained(folder)
        return network.to(memory_format=torch.channels_last)

    async def detect(self, frame: Frame) -> list[Detection]:
        def detect() -> list[Detection]:
            scale = math.sqrt(_PIXELS / math.prod(frame.size))
            width, height = (min(32, max(1, round(side * scale / _STRIDE))) * _STRIDE for side in frame.size)
            picture = frame.image.resize((width, height), reducing_gap=2.0)
            inputs = self._processor(picture, do_resize=False, return_tensors="pt").to(self._network.device)
            (found,) = self._processor.post_process_object_detection(self._network(**inputs), _LEAST_SCORE)
            return [
                Detection(self._names[label], score, Box(*box))
                for label, score, box in zip(
                    found["labels"].tolist(),
                    found["scores"].tolist(),
                    found["boxes"].clamp(0, 1).tolist(),
                    strict=True,
                )
            ]

        return await self._run(detect)


def _without_timm(folder: Path, config: Any) -> Any:
    """DETR's files name timm's ResNet, which would need torchvision. transformers has the same network."""
    import transformers
    from safetensors.torch import load_file

    weights = {}
    for name, weight in load_file(folder / "model.safetensors").items():
        for old, new in _TIMM_NAMES.items():
            name = re.sub(old, new, name)
        if not name.endswith("num_batches_tracked"):
            weights[name] = weight
    config.backbone_config = transformers.ResNetConfig(out_features=["stage4"])
    return transformers.DetrForObjectDetection.from_pretrained(None, config=config, state_dict=weights)
