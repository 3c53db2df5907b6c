"""A Realtime call over a WebSocket."""

import asyncio
import contextlib

from starlette.websockets import WebSocket, WebSocketDisconnect, WebSocketState

from duplex.realtime.call import RealtimeCall
from duplex.session.session import DuplexSession
from duplex.transports.connection import Connection, Ending

_GOODBYES = (1000, 1001)  # with any other code, or none, the client may not have meant it
_CLOSE_CODES = {Ending.SLOW_READER: 1008, Ending.FAILED: 1011, Ending.SHUTDOWN: 1012}
_CLOSE_PATIENCE_S = 1


async def accept(socket: WebSocket) -> None:
    await socket.accept("realtime" if "realtime" in socket.scope.get("subprotocols", ()) else None)


class SocketConnection(Connection):
    transport = "websocket"

    def __init__(self, socket: WebSocket) -> None:
        self._socket = socket
        self.closed = asyncio.Event()
        self._abandoned: asyncio.Future[Ending] = asyncio.get_running_loop().create_future()

    def give_up(self) -> None:
        self._abandoned.cancel()

    async def open(self, session: DuplexSession) -> None:
        with contextlib.suppress(WebSocketDisconnect, OSError):  # `read` sees the same disconnection
            await accept(self._socket)

    async def send(self, message: str) -> None:
        if self._socket.application_state is WebSocketState.CONNECTED:
            with contextlib.suppress(WebSocketDisconnect, RuntimeError):
                await self._socket.send_text(message)

    async def read(self, call: RealtimeCall) -> Ending:
        receiving = asyncio.create_task(self._receive(call))
        try:
            await asyncio.wait([receiving, self._abandoned], return_when=asyncio.FIRST_COMPLETED)
            return receiving.result() if receiving.done() else Ending.LOST
        finally:
            receiving.cancel()

    async def _receive(self, call: RealtimeCall) -> Ending:
        while (message := await self._socket.receive())["type"] == "websocket.receive":
            await call.receive(message.get("text") or message.get("bytes") or "")
        return Ending.HUNG_UP if message.get("code") in _GOODBYES else Ending.LOST

    async def close(self, ending: Ending) -> None:
        try:
            if self._socket.application_state is WebSocketState.CONNECTED:
                with contextlib.suppress(WebSocketDisconnect, RuntimeError, TimeoutError):
                    async with asyncio.timeout(_CLOSE_PATIENCE_S):
                        await self._socket.close(_CLOSE_CODES.get(ending, 1000), ending.value)
        finally:
            self.closed.set()
