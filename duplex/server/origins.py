"""Which web pages may call. Otherwise any site that the user visits could use their local server."""

from collections.abc import Sequence

from starlette.datastructures import Headers
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose
from yarl import URL

from duplex.errors import InputError, SetupError
from duplex.server.calls import refusal


def origin_middleware(allowed_origins: Sequence[str]) -> list[Middleware]:
    """Lets in programs, which send no origin; our own page; and `allowed_origins`, or all for "*"."""
    allowed = [_normalize(origin) for origin in allowed_origins]
    cors = Middleware(
        CORSMiddleware,
        allow_origins=allowed,
        allow_methods=["GET", "POST"],
        allow_headers=["*"],
        expose_headers=["Location"],
    )
    return [Middleware(_OriginCheck, allowed), cors]


class _OriginCheck:
    def __init__(self, app: ASGIApp, allowed: Sequence[str]) -> None:
        self._app = app
        self._allowed = allowed

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or self._admits(Headers(scope=scope)):
            await self._app(scope, receive, send)
        elif scope["type"] == "websocket":
            await WebSocketClose()(scope, receive, send)
        else:
            error = InputError(
                "this page's origin may not call: see --allow-origin", code="origin_not_allowed"
            )
            await refusal(error, 403)(scope, receive, send)

    def _admits(self, headers: Headers) -> bool:
        if (origin := headers.get("origin")) is None or origin in self._allowed or "*" in self._allowed:
            return True
        # A proxy may have changed the host, but not the browser's own word.
        return (
            origin.partition("://")[2] == headers.get("host")
            or headers.get("sec-fetch-site") == "same-origin"
        )


def _normalize(origin: str) -> str:
    try:
        return origin if origin == "*" else str(URL(origin).origin())
    except ValueError as error:
        raise SetupError(f"an origin looks like https://example.com, and {origin!r} does not") from error
