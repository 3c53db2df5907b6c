"""The async face of the torch engine. Each token is a job of its own, so speech can go between them."""

import asyncio
import contextlib
import functools
import weakref
from collections.abc import AsyncGenerator
from dataclasses import replace
from typing import TYPE_CHECKING

from duplex.chat import Delta, Engine, Request
from duplex.engines.content import media_of
from duplex.engines.dialect import Quirks, reworded
from duplex.engines.templates import load_chat_template
from duplex.errors import ModelError, SetupError
from duplex.media import Frame
from duplex.runtime.extras import require
from duplex.runtime.failures import failing_as
from duplex.runtime.lanes import BACKGROUND_PRIORITY, CPU_LANE
from duplex.runtime.streams import run_ahead

if TYPE_CHECKING:
    from duplex.engines.torch.model import Model


class TorchEngine(Engine):
    """transformers on `model`, a hub name or a folder. Raises SetupError without the `local` extra.

    `chat_template` is Jinja, or its path or URL. `device` defaults to CUDA where there is one.
    `max_model_len` defaults to the model's own on a GPU, and to 2,048 on a CPU, where more slows every token.
    `thinking` lets a model think before it answers. `bits` is the size of a weight: 4, 8 or 16.
    It defaults to 4 on a CPU for a Llama-like text model of about a billion weights or more, and else to 16.
    """

    def __init__(
        self,
        model: str,
        *,
        chat_template: str | None = None,
        device: str | None = None,
        max_model_len: int | None = None,
        thinking: bool = False,
        bits: int | None = None,
    ) -> None:
        if bits not in (None, 4, 8, 16):
            raise SetupError(f"bits must be 4, 8 or 16, not {bits!r}")
        require("local", "running a chat model in this process", "torch", "transformers", "llguidance")
        self._name = model
        self._chat_template = chat_template
        self._device = device
        self._max_model_len = max_model_len
        self._thinking = thinking
        self._bits = bits
        self._model: Model | None = None
        self._frame_locks: weakref.WeakKeyDictionary[Frame, asyncio.Lock] = weakref.WeakKeyDictionary()
        self._alone = asyncio.Lock()

    @property
    def uses_cpu(self) -> bool:
        return self._model is not None and self._model.lane is CPU_LANE

    async def start(self) -> None:
        """Downloads and loads the model, or raises SetupError. If cancelled, what loads is thrown away."""
        template = await load_chat_template(self._chat_template)

        def load() -> "Model":
            from duplex.engines.torch.loading import load_model

            return load_model(
                self._name, template, self._device, self._max_model_len, self._thinking, self._bits
            )

        with failing_as(SetupError, f"cannot load the chat model '{self._name}'"):
            self._model = await CPU_LANE.run(load)
        self.profile, self.works_ahead = self._model.profile, self._model.reuses_prefixes

    async def aclose(self) -> None:
        """Lets go of the model, whose memory is freed once the requests under way have ended."""
        self._model = None

    async def __call__(self, request: Request) -> AsyncGenerator[Delta, None]:
        """Streams the answer. Closing the stream, or cancelling its reader, stops the work within a layer.

        Raises ContextOverflowError or MediaLimitError for too large a prompt, and otherwise ModelError.
        """
        if (model := self._model) is None:
            raise ModelError("the engine is not running: use it inside `async with`")
        deltas = model.dialect.ask(functools.partial(self._answer, model, request), request)
        # A model that takes one request at a time must not wait for a slow reader.
        async with contextlib.aclosing(deltas if self.works_ahead else run_ahead(deltas)) as answer:
            async for delta in answer:
                yield delta

    async def prepare(self, request: Request) -> None:
        """Reads the frames and the prompt, behind other work. It fails or is cancelled as a request is."""
        if (model := self._model) is not None and model.reuses_prefixes:
            request = replace(reworded(request, model.dialect.quirks), priority=BACKGROUND_PRIORITY)
            with failing_as(ModelError, f"'{self._name}' failed"):
                await self._encode_frames(model, request)
                # Ahead of other frames: an unread prompt delays a turn, and an older frame does not.
                await model.lane.run(lambda: model.read(request), BACKGROUND_PRIORITY - 1)

    async def _answer(
        self, model: "Model", asked: Request, request: Request, _: Quirks
    ) -> AsyncGenerator[Delta, None]:
        with failing_as(ModelError, f"'{self._name}' failed"):
            async with contextlib.nullcontext() if model.reuses_prefixes else self._alone:
                await self._encode_frames(model, request)
                step = functools.partial(next, model.generate(request, asked), None)
                while (delta := await model.lane.run(step, request.priority)) is not None:
                    yield delta

    async def _encode_frames(self, model: "Model", request: Request) -> None:
        for frame in media_of(request.messages):
            if isinstance(frame, Frame) and model.needs_encoding(frame):
                # A request waits for the background's half-done work on its frame, and does not redo it.
                async with self._frame_locks.setdefault(frame, asyncio.Lock()):
                    await model.lane.run(functools.partial(model.encode, frame), request.priority)
