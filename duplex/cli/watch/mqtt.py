"""Publishes to an MQTT broker, and reconnects when it is lost."""

import asyncio
import contextlib
import logging
import ssl
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from duplex.cli.watch.outbox import Outbox
from duplex.errors import DuplexError, SetupError
from duplex.runtime.extras import require

logger = logging.getLogger(__name__)

_PORTS = {"mqtt": 1883, "mqtts": 8883}
_TIMEOUT_S, _RETRY_S, _PATIENCE_S = 10.0, 1.0, 60.0


class Publication(NamedTuple):
    topic: str
    payload: str | bytes
    is_retained: bool = False


class Broker(Outbox[Publication]):
    """The topic `status` reads "online" while this is connected, and else "offline". Raises SetupError."""

    def __init__(self, url: str, status: str) -> None:
        require("mqtt", "--mqtt", "aiomqtt")
        try:
            self._url = parts = urlsplit(url)
            self._port = parts.port or _PORTS[parts.scheme]
            if not parts.hostname or parts.path.strip("/") or parts.query or parts.fragment:
                raise ValueError
        except (ValueError, KeyError):
            form = (
                "mqtt://[USER:PASSWORD@]HOST[:PORT], or mqtts://, with any / ? or # in a password %-encoded"
            )
            raise SetupError(f"--mqtt takes {form}") from None
        self._status = status
        self._retained = {status: Publication(status, "online", True)}
        self._connected = asyncio.Event()
        self._keeper: asyncio.Task[None] | None = None
        self._lost_at = 0.0
        super().__init__(f"the MQTT broker at {parts.hostname}:{self._port}")

    async def connect(self) -> None:
        """Raises SetupError, so that a wrong address or password fails at once."""
        self._keeper = asyncio.create_task(self._stay_connected())
        connected = asyncio.create_task(self._connected.wait())
        await asyncio.wait([self._keeper, connected], return_when=asyncio.FIRST_COMPLETED)
        connected.cancel()
        if self._keeper.done():
            self._keeper.result()

    async def aclose(self) -> None:
        if self._connected.is_set():
            self.post(Publication(self._status, "offline", True))
        await super().aclose()
        if self._keeper:
            self._keeper.cancel()
            await asyncio.wait([self._keeper])

    async def _stay_connected(self) -> None:
        import aiomqtt

        url, is_first = self._url, True
        while True:
            self._client = client = aiomqtt.Client(
                url.hostname or "",
                self._port,
                username=url.username and unquote(url.username),
                password=url.password and unquote(url.password),
                will=aiomqtt.Will(self._status, "offline", qos=1, retain=True),
                tls_context=ssl.create_default_context() if url.scheme == "mqtts" else None,
                timeout=_TIMEOUT_S,
            )
            try:
                async with client:
                    for each in list(self._retained.values()):  # a broker that restarts may forget them
                        await client.publish(each.topic, each.payload, qos=1, retain=True)
                    self._connected.set()
                    is_first = False
                    await anext(client.messages)  # none comes, but this ends with the connection
            except aiomqtt.MqttError as error:
                if is_first:
                    raise SetupError(f"cannot connect to {self._receiver}: {error}") from None
                if self._connected.is_set():
                    logger.warning("Lost %s. Reconnecting.", self._receiver)
                    self._lost_at = asyncio.get_running_loop().time()
            self._connected.clear()
            await asyncio.sleep(_RETRY_S)

    async def _send(self, message: Publication) -> None:
        """An alert that comes much later would set off what is no longer called for, so it is dropped."""
        import aiomqtt

        if message.is_retained:
            self._retained[message.topic] = message
        while True:
            if not self._connected.is_set():
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout_at(self._lost_at + _PATIENCE_S):
                        await self._connected.wait()
            if not self._connected.is_set():
                if message.is_retained:
                    return
                raise DuplexError(f"it has been away for over {_PATIENCE_S:g} s")
            try:
                await self._client.publish(message.topic, message.payload, qos=1, retain=message.is_retained)
                return
            except aiomqtt.MqttError:
                await asyncio.sleep(_RETRY_S)
