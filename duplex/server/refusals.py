"""Tells a client why it is not served, in a form that it can read."""

import contextlib
from typing import Any

from starlette.responses import JSONResponse, Response
from starlette.websockets import WebSocket, WebSocketDisconnect, WebSocketState

from duplex.conversation import new_id
from duplex.errors import DuplexError, InputError, SetupError
from duplex.protocols.base import Protocol
from duplex.transports.websocket import SocketCarrier

_STATUSES = {
    "invalid_api_key": 401,
    "client_secret_expired": 401,
    "invalid_signature": 403,
    "origin_not_allowed": 403,
    "proxy_needs_key": 403,
    "call_not_found": 404,
    "quota_exceeded": 429,
    "rate_limit_exceeded": 429,
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}
_POLICY_VIOLATION, _INTERNAL_ERROR, _TRY_AGAIN_LATER = 1008, 1011, 1013
_LONGEST_REASON = 123


def refusal(error: DuplexError) -> Response:
    status = _STATUSES.get(error.code, 400 if isinstance(error, InputError) else 503)
    kind = "invalid_request_error" if isinstance(error, InputError) else "server_error"
    body = {"type": kind, "code": error.code, "message": str(error), "param": getattr(error, "param", None)}
    return JSONResponse({"error": body}, status, _HEADERS.get(status))


async def refuse_socket(socket: WebSocket, protocol: type[Protocol[Any]], error: DuplexError) -> None:
    """With a status, where that gets through. Browsers hide it from the page, which gets an event instead."""
    reason = str(error).encode("ascii", "replace")[:_LONGEST_REASON].decode()
    has_status = "websocket.http.response" in socket.scope.get("extensions", {})
    has_status &= socket.application_state is WebSocketState.CONNECTING
    carrier = SocketCarrier(socket, protocol.subprotocol)
    with contextlib.suppress(WebSocketDisconnect, RuntimeError, OSError):
        if isinstance(error, SetupError):
            await carrier.open(wants_video=False)
            await socket.close(_INTERNAL_ERROR, reason)
        elif has_status and "origin" not in socket.headers:
            await socket.send_denial_response(refusal(error))
        else:
            await carrier.open(wants_video=False)
            for message in protocol.write_refusal(error):
                await carrier.send(protocol.encode(message, new_id("event")))
            await socket.close(
                _POLICY_VIOLATION if isinstance(error, InputError) else _TRY_AGAIN_LATER, reason
            )
