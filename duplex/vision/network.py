"""Runs a network from transformers behind the replies, on the lane of its device."""

from abc import abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from duplex.errors import ModelError, SetupError
from duplex.runtime.extras import require
from duplex.runtime.failures import failing_as
from duplex.runtime.hub import fetch
from duplex.runtime.lanes import CPU_LANE, GPU_LANE, LOADING_LANE, LOOK_PRIORITY, model_threads
from duplex.runtime.resource import Resource

T = TypeVar("T")


class TorchNetwork(Resource):
    """`model` is a hub name or a folder. Raises SetupError without the `local` extra."""

    role: str

    def __init__(self, model: str) -> None:
        require("local", f"running {self.role}", "torch", "transformers")
        self._name = model
        self._lane = CPU_LANE
        self._network: Any = None

    @property
    def uses_cpu(self) -> bool:
        return self._lane is CPU_LANE

    async def start(self) -> None:
        def load() -> None:
            import torch

            torch.set_num_threads(model_threads())
            network = self._load(folder).eval().requires_grad_(False)
            if torch.cuda.is_available():
                network, self._lane = network.to("cuda"), GPU_LANE
            for layers in network.modules():
                for layer in layers if isinstance(layers, torch.nn.ModuleList) else ():
                    layer.register_forward_pre_hook(lambda *_: self._lane.give_way())
            self._network = network

        folder = await LOADING_LANE.run(lambda: fetch(self._name))
        with failing_as(SetupError, f"cannot load '{self._name}' as {self.role}"):
            await CPU_LANE.run(load)

    async def aclose(self) -> None:
        self._network = None

    @abstractmethod
    def _load(self, folder: Path) -> Any: ...

    async def _run(self, work: Callable[[], T]) -> T:
        # Level with the vision model's looks, so that cameras take turns, whichever model each needs.
        with failing_as(ModelError, f"'{self._name}' failed"):
            return await self._lane.run(work, LOOK_PRIORITY)
