"""A JSON endpoint."""

import json
import logging

from duplex import BridgeError, Delegation, DelegationBridge
from duplex.runtime.endpoint import Endpoint
from duplex_bridges.limits import FRAME_PIXELS, NO_TIMEOUT_S

logger = logging.getLogger(__name__)

_MOST_BYTES = 1 << 20


class HttpBridge(DelegationBridge):
    """POSTs {"question": ..., "frames": [data URLs]}, and takes {"answer": ...} or plain text."""

    def __init__(self, url: str, *, api_key: str | None = None) -> None:
        self._endpoint = Endpoint(url, api_key, NO_TIMEOUT_S, is_whole=True)

    async def aclose(self) -> None:
        await self._endpoint.aclose()

    async def __call__(self, delegation: Delegation) -> str:
        frames = [(await frame.compact(FRAME_PIXELS)).data_url for frame in delegation.frames]
        body, data = {"question": delegation.question, "frames": frames}, b""
        async with self._endpoint.request("POST", body=body) as response:
            async for chunk in response.content.iter_any():
                if len(data := data + chunk) > _MOST_BYTES:
                    raise self._bad_answer(f"over {_MOST_BYTES >> 20} MiB")
        if response.content_type == "text/plain":
            return data.decode(response.get_encoding() if response.charset else "utf-8", "replace")
        try:
            answer = sent if isinstance(sent := json.loads(data), str) else sent["answer"]
        except (ValueError, LookupError, TypeError, RecursionError):
            answer = None
        if not isinstance(answer, str | int | float):
            raise self._bad_answer('neither {"answer": "..."} nor text/plain')
        return str(answer)

    def _bad_answer(self, what: str) -> BridgeError:
        """The model and the caller are told a BridgeError, so only the log has the address."""
        logger.warning("%s sent %s", self._endpoint.name, what)
        return BridgeError(f"the service sent {what}")
