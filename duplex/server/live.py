"""The routes of OpenAI's Live protocol, but for its WebSocket."""

from dataclasses import replace

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Route, WebSocketRoute
from starlette.websockets import WebSocket

from duplex.errors import InputError
from duplex.protocols.live import schema
from duplex.protocols.live.protocol import Live
from duplex.protocols.parsing import BadEventError
from duplex.server.bodies import read_body
from duplex.server.refusals import refuse_socket
from duplex.server.switchboard import Switchboard


def live_routes(switchboard: Switchboard) -> list[BaseRoute]:
    async def create(request: Request) -> Response:
        caller = switchboard.admit(Live, request)
        offer = schema.parse_offer(await read_body(request))
        if offer.session.audio and offer.session.audio.format:
            param = "session.audio.format"
            raise BadEventError(f"{param}: WebRTC negotiates its own", "invalid_value", param)
        start = schema.Start(type="session.start", session=offer.session)
        caller = replace(caller, handshake=replace(caller.handshake, opening=start))
        call, answer = await switchboard.answer_offer(request, caller, offer.transport.sdp)
        transport = {"type": "webrtc", "sdp": answer}
        return JSONResponse({"session": {"id": call.session.id}, "transport": transport}, 201)

    async def hang_up(request: Request) -> Response:
        key = switchboard.access.require_key(request)  # a session's id is in the logs, so it is no secret
        meant = (request.path_params["id"], Live, key)
        await switchboard.calls.hang_up(
            lambda call: (call.session.id, call.caller.protocol, call.caller.key) == meant
        )
        return Response()

    async def refuse(request: Request) -> Response:
        raise _unsupported(request.path_params.get("action", "content"))

    async def refuse_upgrade(socket: WebSocket) -> None:
        await refuse_socket(socket, Live, _unsupported(socket.path_params["action"]))

    return [
        Route("/v1/live/sessions", create, methods=["POST"]),
        Route("/v1/live/sessions/{id}/hangup", hang_up, methods=["POST"]),
        Route("/v1/live/sessions/{id}/{action}", refuse, methods=["POST"]),
        Route("/v1/live/sessions/{id}/content", refuse),
        WebSocketRoute("/v1/live/sessions/{id}/{action}", refuse_upgrade),
    ]


def _unsupported(action: str) -> InputError:
    return InputError(f"a Live session's {action[:40]!r} is not supported", code="unsupported_operation")
