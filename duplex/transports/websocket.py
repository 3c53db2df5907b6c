"""A Realtime call over a WebSocket."""

import asyncio
import contextlib
import logging

from starlette.websockets import WebSocket, WebSocketDisconnect, WebSocketState

from duplex.errors import DuplexError
from duplex.realtime.call import Caller, RealtimeCall
from duplex.session.session import DuplexSession

logger = logging.getLogger(__name__)

_POLICY_VIOLATION = 1008


async def hold_call(socket: WebSocket, session: DuplexSession) -> None:
    """Returns when the client has gone, and nothing of the call is left running."""
    await socket.accept("realtime" if "realtime" in socket.scope.get("subprotocols", ()) else None)

    async def send(message: str) -> None:
        # The receiving side sees the same disconnection, and ends the call.
        if socket.application_state is WebSocketState.CONNECTED:
            with contextlib.suppress(WebSocketDisconnect, RuntimeError):
                await socket.send_text(message)

    try:
        async with session, asyncio.TaskGroup() as tasks:
            call = RealtimeCall(session, send, Caller.from_query(socket.query_params))
            relay = tasks.create_task(call.relay_events())
            while (message := await socket.receive())["type"] == "websocket.receive":
                await call.receive(message.get("text") or message.get("bytes") or "")
            relay.cancel()
    except* DuplexError as errors:
        logger.warning("Closing a call: %s", errors.exceptions[0])
        with contextlib.suppress(WebSocketDisconnect, RuntimeError):
            await socket.close(_POLICY_VIOLATION, str(errors.exceptions[0])[:100])
