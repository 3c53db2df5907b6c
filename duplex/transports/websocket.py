"""A WebSocket as a carrier."""

import asyncio
import contextlib

from starlette.websockets import WebSocket, WebSocketDisconnect, WebSocketState

from duplex.endings import Ending
from duplex.transports.carrier import Carrier, Receiver

_GOODBYES = (1000, 1001)  # with any other code, or none, the client may not have meant it
_CLOSE_CODES = {Ending.SLOW_READER: 1008, Ending.FAILED: 1011, Ending.SHUTDOWN: 1012}
_CLOSE_PATIENCE_S = 1


class SocketCarrier(Carrier):
    transport = "websocket"

    def __init__(self, socket: WebSocket, subprotocol: str | None) -> None:
        self._socket = socket
        self._subprotocol = subprotocol if subprotocol in socket.scope.get("subprotocols", ()) else None
        self._ending = Ending.LOST
        self.closed = asyncio.Event()
        self._abandoned: asyncio.Future[Ending] = asyncio.get_running_loop().create_future()

    def give_up(self) -> None:
        self._abandoned.cancel()

    async def open(self, wants_video: bool) -> None:
        if self._socket.application_state is WebSocketState.CONNECTING:
            with contextlib.suppress(WebSocketDisconnect, OSError):  # `read` sees the same disconnection
                await self._socket.accept(self._subprotocol)

    async def receive(self) -> str | bytes | None:
        message = await self._socket.receive()
        if message["type"] == "websocket.receive":
            return message.get("text") or message.get("bytes") or ""
        self._ending = Ending.HUNG_UP if message.get("code") in _GOODBYES else Ending.LOST
        return None

    async def send(self, message: str | bytes) -> None:
        if self._socket.application_state is WebSocketState.CONNECTED:
            with contextlib.suppress(WebSocketDisconnect, RuntimeError):
                await self._socket.send(
                    {"type": "websocket.send", "text" if isinstance(message, str) else "bytes": message}
                )

    async def read(self, receiver: Receiver) -> Ending:
        receiving = asyncio.create_task(self._receive(receiver))
        try:
            await asyncio.wait([receiving, self._abandoned], return_when=asyncio.FIRST_COMPLETED)
            return receiving.result() if receiving.done() else Ending.LOST
        finally:
            receiving.cancel()

    async def _receive(self, receiver: Receiver) -> Ending:
        while (message := await self.receive()) is not None:
            await receiver.receive(message)
        return self._ending

    async def close(self, ending: Ending) -> None:
        try:
            if self._socket.application_state is WebSocketState.CONNECTED:
                with contextlib.suppress(WebSocketDisconnect, RuntimeError, TimeoutError):
                    async with asyncio.timeout(_CLOSE_PATIENCE_S):
                        await self._socket.close(_CLOSE_CODES.get(ending, 1000), ending.value)
        finally:
            self.closed.set()
