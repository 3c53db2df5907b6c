"""Posts events to a URL."""

import asyncio

from duplex.cli.watch.outbox import Json, Outbox
from duplex.errors import ModelError
from duplex.runtime.endpoint import Endpoint

_TIMEOUT_S = 10.0
_RETRY_S = (1.0, 3.0)


class Webhook(Outbox[Json]):
    def __init__(self, url: str) -> None:
        self._endpoint = Endpoint(url, None, _TIMEOUT_S, is_whole=True)
        super().__init__("the webhook")

    async def aclose(self) -> None:
        await super().aclose()
        await self._endpoint.aclose()

    async def _send(self, message: Json) -> None:
        for pause in (*_RETRY_S, None):
            try:
                async with self._endpoint.request("POST", body=message):
                    return
            except ModelError as error:
                if pause is None or (
                    error.code.startswith(("http_3", "http_4")) and error.code != "http_429"
                ):
                    raise
                await asyncio.sleep(pause)
