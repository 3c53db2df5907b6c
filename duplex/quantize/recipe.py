"""What quantization needs to know about a family of models, and how that is found."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from duplex.errors import SetupError
from duplex.media import Audio
from duplex.runtime.failures import file_errors_as
from duplex.runtime.hub import fetch
from duplex.runtime.plugins import find_plugin, plugin_names


@dataclass(frozen=True)
class Sample:
    """`inputs` is a batch of one, for the model's forward.

    `unpadded` maps a pattern of layer names to how many positions of their input come before its padding.
    """

    inputs: Mapping[str, Any]
    unpadded: Mapping[str, int] = field(default_factory=dict)


class Recipe(ABC):
    """Registered in the `duplex.recipes` entry points, under the config's `model_type`."""

    architecture: ClassVar[str]  # the model's class in transformers
    blocks: ClassVar[Sequence[str]]  # the classes of the blocks that are calibrated one at a time
    ignore: ClassVar[Sequence[str]]  # all linear layers to leave alone: names, or patterns after "re:"
    longest_s: ClassVar[float] = 30.0

    def __init__(self, network: Any, processor: Any) -> None:
        self.network = network
        self.processor = processor

    @property
    def calibrated(self) -> Any:
        """The part of the network that takes the samples, and in which layers' names begin."""
        return self.network

    @abstractmethod
    def sample(self, audio: Audio, transcript: str | None) -> Sample:
        """`audio` is at 16 kHz, and lasts `longest_s` at most. Raises InputError."""


def find_recipe(model: str) -> type[Recipe]:
    """Reads only the config, so that an unsupported model's weights are never downloaded."""
    with file_errors_as(SetupError, f"cannot read the config.json of '{model}'", ValueError, TypeError):
        config = dict(json.loads((fetch(model, ["config.json"]) / "config.json").read_bytes()))
    supported = plugin_names("recipe")
    if (kind := config.get("model_type")) not in supported:
        found = f"its model_type is '{kind}'" if kind else "its config.json has no model_type"
        raise SetupError(f"cannot quantize '{model}': {found}, and only {', '.join(supported)} are supported")
    if config.get("quantization_config"):
        raise SetupError(f"'{model}' is already quantized: give the original model")
    recipe = find_plugin("recipe", kind)
    if not (isinstance(recipe, type) and issubclass(recipe, Recipe)):
        raise SetupError(f"the recipe for '{kind}' is not a subclass of Recipe")
    return recipe
