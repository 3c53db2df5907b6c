"""Which web pages may call. Otherwise any site that the user visits could use their local server."""

import ipaddress
from collections.abc import Sequence

from starlette.datastructures import Headers
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose
from yarl import URL

from duplex.errors import InputError, SetupError
from duplex.server.metrics import Metrics
from duplex.server.refusals import refusal

_PRIVATE_DOMAINS = ("arpa", "home", "internal", "lan", "local", "localhost", "test")  # nobody can buy these


def origin_middleware(allowed_origins: Sequence[str], metrics: Metrics, is_open: bool) -> list[Middleware]:
    """Lets in programs, which send no origin; our own page; and `allowed_origins`, or all for "*"."""
    allowed = [_normalize(origin) for origin in allowed_origins]

    def checked(app: ASGIApp) -> ASGIApp:
        async def check(scope: Scope, receive: Receive, send: Send) -> None:
            if scope["type"] == "lifespan" or _admits(scope, allowed, is_open):
                return await app(scope, receive, send)
            error = InputError(
                "this page's origin may not call: see --allow-origin", code="origin_not_allowed"
            )
            metrics.refused.labels(error.code).inc()
            answer = WebSocketClose() if scope["type"] == "websocket" else refusal(error)
            return await answer(scope, receive, send)

        return check

    cors = Middleware(
        CORSMiddleware,
        allow_origins=allowed,
        allow_methods=["GET", "POST"],
        allow_headers=["*"],
        expose_headers=["Location"],
    )
    return [Middleware(checked), cors]


def _admits(scope: Scope, allowed: Sequence[str], is_open: bool) -> bool:
    headers = Headers(scope=scope)
    if (origin := headers.get("origin")) is None or origin in allowed or "*" in allowed:
        return True
    if is_open and "/v1/" in scope["path"] and _may_be_rebound(origin, scope):
        return False
    # A proxy may have changed the host, but not the browser's own word.
    return origin.partition("://")[2] == headers.get("host") or headers.get("sec-fetch-site") == "same-origin"


def _may_be_rebound(origin: str, scope: Scope) -> bool:
    """A site can point its own name at 127.0.0.1 and so pass for our page, though never over HTTPS."""
    try:
        name, reached_at = URL(origin).host or "", (scope.get("server") or [""])[0]
    except ValueError:
        return True
    is_public = "." in name and _address(name) is None and name.rpartition(".")[2] not in _PRIVATE_DOMAINS
    return origin.startswith("http:") and is_public and is_loopback(reached_at)


def is_loopback(host: str) -> bool:
    return address.is_loopback if (address := _address(host)) else host == "localhost"


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def _normalize(origin: str) -> str:
    try:
        return origin if origin == "*" else str(URL(origin).origin())
    except ValueError as error:
        raise SetupError(f"an origin looks like https://example.com, and {origin!r} does not") from error
