"""Runs llm-compressor on a model, and measures the result."""

import json
import logging
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from llmcompressor import oneshot
from llmcompressor.transformers.compression.compressed_tensors_utils import modify_save_pretrained
from torch.utils.data import DataLoader
from tqdm import tqdm

from duplex.errors import InputError, SetupError
from duplex.quantize.gptq import GPTQModifier
from duplex.quantize.output import drafting
from duplex.quantize.recipe import Recipe, Sample
from duplex.quantize.recordings import Clip
from duplex.runtime.failures import failing_as
from duplex.runtime.hub import fetch

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sizes:
    """In bytes. `layers` counts the quantized layers' weights, with their scales and biases."""

    layers: int
    files: int


def compress(
    model: str, family: type[Recipe], clips: Sequence[Clip], scheme: str, out: Path
) -> tuple[Sizes, Sizes]:
    """Writes the quantized model to `out`, and returns the sizes before and after."""
    source = fetch(model)
    with failing_as(SetupError, f"cannot load '{model}'"):
        recipe = _load(source, family)
    network = recipe.network
    linear = {layer: _bytes(layer) for layer in network.modules() if isinstance(layer, torch.nn.Linear)}
    with failing_as(SetupError, f"cannot quantize '{model}' to {scheme}"):
        samples = [_sample(recipe, clip) for clip in tqdm(clips, desc="Preparing samples", unit="clip")]
        _calibrate(recipe, samples, scheme)
    quantized = [layer for layer in linear if hasattr(layer, "quantization_scheme")]
    logger.info("Saving to '%s'", out)
    with drafting(out) as draft, failing_as(SetupError, f"cannot write to '{out}'"):
        _save(recipe, draft)
        before = Sizes(sum(linear[layer] for layer in quantized), _weight_files_bytes(source))
        after = Sizes(sum(map(_bytes, quantized)), _weight_files_bytes(draft))
    return before, after


def _load(source: Path, family: type[Recipe]) -> Recipe:
    processor = transformers.AutoProcessor.from_pretrained(source)
    network, report = getattr(transformers, family.architecture).from_pretrained(
        str(source), dtype="auto", use_safetensors=True, output_loading_info=True
    )
    if missing := sorted(report["missing_keys"]):  # transformers would fill them with random numbers
        raise ValueError(f"its files lack {len(missing)} of the weights, such as {missing[0]}")
    return family(network, processor)


def _sample(recipe: Recipe, clip: Clip) -> Sample:
    try:
        sample = recipe.sample(clip.audio, clip.transcript)
    except InputError as error:
        raise InputError(f"cannot use '{clip.file}': {error}") from error
    # Not by input_ids, which a model that only listens does not take.
    if set(sample.inputs).isdisjoint(names := recipe.processor.model_input_names):
        raise SetupError(f"the recipe's samples have none of the model's inputs: {', '.join(names)}")
    return sample


def _calibrate(recipe: Recipe, samples: Sequence[Sample], scheme: str) -> None:
    modifier = GPTQModifier(targets="Linear", scheme=scheme, ignore=list(recipe.ignore))
    modifier.leave_out_padding([sample.unpadded for sample in samples])
    inputs: Any = [dict(sample.inputs) for sample in samples]
    oneshot(
        model=recipe.calibrated,
        processor=recipe.processor,
        dataset=DataLoader(inputs, batch_size=None),  # one at a time, so that none is padded to fit another
        recipe=modifier,
        sequential_targets=list(recipe.blocks),
    )


def _save(recipe: Recipe, folder: Path) -> None:
    modify_save_pretrained(recipe.network)
    recipe.network.save_pretrained(folder, save_compressed=True)
    recipe.processor.save_pretrained(folder)
    # llm-compressor lists these layers by their names in the files, which transformers may rename on loading.
    config = json.loads((config_file := folder / "config.json").read_bytes())
    config["quantization_config"]["ignore"] = list(recipe.ignore)
    config_file.write_text(json.dumps(config, indent=2) + "\n")
    for file in folder.glob("*.safetensors"):  # they are written for their owner alone
        shutil.copymode(config_file, file)


def _bytes(layer: torch.nn.Module) -> int:
    return sum(tensor.nbytes for tensor in layer.state_dict().values())


def _weight_files_bytes(folder: Path) -> int:
    """A repository may hold a second copy of the weights, such as model.fp32-00001-of-00002.safetensors."""
    if (whole := folder / "model.safetensors").exists():
        return whole.stat().st_size
    return sum(file.stat().st_size for file in folder.glob("model-*.safetensors"))
