"""Starts the models once, in the background, so that the server can say that they are loading."""

import asyncio
import logging

from duplex.errors import describe
from duplex.models import Models
from duplex.server.metrics import Metrics

logger = logging.getLogger(__name__)


class Loader:
    def __init__(self, models: Models, metrics: Metrics) -> None:
        self.failure: str | None = None
        self._models, self._metrics = models, metrics
        self._loading: asyncio.Task[None] | None = None

    def begin(self) -> asyncio.Task[None]:
        self._metrics.watch_loop()
        self._loading = self._loading or asyncio.create_task(self._load())
        return self._loading

    async def aclose(self) -> None:
        if self._loading:
            self._loading.cancel()
            await asyncio.wait([self._loading])
        await self._models.aclose()

    async def _load(self) -> None:
        try:
            await self._models.start()
        except Exception as error:
            logger.debug("the models did not start", exc_info=True)
            self.failure = describe(error)
