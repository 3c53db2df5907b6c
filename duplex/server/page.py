"""The browser page, read from the `duplex_web` package."""

import mimetypes

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

from duplex.transports.webrtc.config import WebRtcConfig

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data: blob:; media-src 'self' data: blob:; base-uri 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",  # or an upgrade could mix old modules with new
}


class _Files(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(_HEADERS)
        return response


def page_routes() -> list[BaseRoute]:
    mimetypes.add_type("text/javascript", ".js")  # Windows may say text/plain, which browsers will not run
    files = _Files(packages=[("duplex_web", "static")])

    async def index(request: Request) -> Response:
        return await files.get_response("index.html", request.scope)

    async def recordings(request: Request) -> Response:
        return await files.get_response("recordings.html", request.scope)

    return [Route("/", index), Route("/recordings", recordings), Mount("/static", files)]


def describe_ice_servers(webrtc: WebRtcConfig) -> list[dict[str, object]]:
    """As a browser's RTCPeerConnection takes them."""
    return [
        {"urls": server.urls}
        | ({"username": server.username, "credential": server.credential} if server.username else {})
        for server in webrtc.ice_servers_for_clients()
    ]
