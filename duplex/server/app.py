"""The routes, and the life of what is behind them."""

import asyncio
import contextlib
import functools
import json
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route, WebSocketRoute
from starlette.websockets import WebSocket

from duplex.agent import Agent
from duplex.conversation import new_id
from duplex.errors import DuplexError, SetupError
from duplex.models import Models
from duplex.protocols.base import Protocol
from duplex.protocols.live.protocol import Live
from duplex.protocols.realtime.protocol import Realtime, beta_refusal
from duplex.runtime.resource import Resource
from duplex.server.access import Access
from duplex.server.audiosocket import AudioSocketServer
from duplex.server.bodies import read_body, read_offer
from duplex.server.client_secrets import USUAL_SECONDS, create_secret
from duplex.server.limits import CallLimits
from duplex.server.live import live_routes
from duplex.server.metrics import Metrics
from duplex.server.origins import origin_middleware
from duplex.server.page import describe_ice_servers, page_routes
from duplex.server.recordings import recording_routes
from duplex.server.refusals import refusal
from duplex.server.switchboard import Switchboard
from duplex.server.telephones import TelephoneConfig
from duplex.server.twilio import TwilioRoutes
from duplex.transports.webrtc.config import WebRtcConfig

SOCKET_ROUTES: dict[str, type[Protocol[Any]]] = {"/v1/realtime": Realtime, "/v1/live/sessions": Live}

_BETA_PATHS = ("/v1/realtime", "/v1/realtime/sessions", "/v1/realtime/transcription_sessions")
_FOR_THE_OWNER = ("invalid_signature", "proxy_needs_key")
_NOT_CACHED = {"Cache-Control": "no-store"}


class DuplexApp(Starlette, Resource):
    """Made by `create_app`. A host that mounts it enters it with `async with`, in its own lifespan."""

    def __init__(
        self,
        models: Models,
        webrtc: WebRtcConfig,
        allowed_origins: Sequence[str],
        api_keys: Sequence[str],
        limits: CallLimits,
        telephones: TelephoneConfig,
        allow_anyone: bool,
    ) -> None:
        self.limits = limits
        self._models = models
        self._webrtc = webrtc
        self._run = new_id("run")
        self._access = Access(api_keys, allow_anyone)
        self._metrics = Metrics()
        self._switchboard = switchboard = Switchboard(models, self._access, limits, webrtc, self._metrics)
        self._loader, self._calls = switchboard.loader, switchboard.calls
        self._audiosocket = AudioSocketServer(switchboard, telephones, limits.peer_timeout)
        self._twilio = TwilioRoutes(switchboard, telephones)
        routes = [
            Route("/health", self._health),
            Route("/metrics", self._scrape),
            *(
                WebSocketRoute(path, functools.partial(self._call_by_socket, protocol))
                for path, protocol in SOCKET_ROUTES.items()
            ),
            Route("/v1/realtime/calls", self._call_by_webrtc, methods=["POST"]),
            Route("/v1/realtime/calls/{call_id}/hangup", self._hang_up, methods=["POST"]),
            Route("/v1/realtime/client_secrets", self._give_secret, methods=["POST"]),
            *(Route(path, self._refuse_beta, methods=["POST"]) for path in _BETA_PATHS),
            *live_routes(switchboard),
            *self._twilio.routes,
            Route("/ice-servers", self._ice_servers),
            Route("/voices", self._voices),
            *recording_routes(models.record, self._access),
            *page_routes(),
        ]
        super().__init__(
            routes=routes,
            middleware=origin_middleware(allowed_origins, self._metrics, is_open=not api_keys),
            exception_handlers={DuplexError: self._refuse},
            lifespan=self._lifespan,
        )

    @property
    def trouble(self) -> str | None:
        """Why the models cannot serve, once they have been loaded."""
        return self._loader.failure or self._models.trouble

    @property
    def max_calls(self) -> int:
        """The limit that is in force, once the models have been loaded."""
        return self._calls.most

    @property
    def audiosocket_port(self) -> int | None:
        return self._audiosocket.port

    async def start(self) -> None:
        """Returns when the models are warm. Raises SetupError."""
        await self._audiosocket.start()
        await asyncio.shield(self._loader.begin())
        if self._loader.failure:
            raise SetupError(self._loader.failure)

    async def drain(self) -> None:
        """Refuses new calls, and returns when the others are over. At `drain_timeout` it ends them."""
        await self._calls.drain(self.limits.drain_timeout)
        await self._twilio.drain()

    async def aclose(self) -> None:
        """Ends the calls at once, and frees the models."""
        self._metrics.close()
        async with contextlib.aclosing(self._loader):
            await self._audiosocket.aclose()
            await self._calls.drain(0)

    def create_secret(
        self,
        *,
        seconds: int = USUAL_SECONDS,
        session: Mapping[str, Any] | None = None,
        caller: Mapping[str, Any] | None = None,
        max_calls: int = 1,
    ) -> str:
        """As POST /v1/realtime/client_secrets with the first key. Raises InputError."""
        wish = json.dumps(
            {
                "expires_after": {"seconds": seconds},
                "session": dict(session or {}),
                "caller": dict(caller or {}),
                "max_calls": max_calls,
            }
        )
        return str(create_secret(wish, self._access.first_key, self._access, self._models)["value"])

    @contextlib.asynccontextmanager
    async def _lifespan(self, _: Starlette) -> AsyncIterator[None]:
        async with contextlib.aclosing(self):
            await self._audiosocket.start()
            self._loader.begin()
            yield

    async def _health(self, request: Request) -> Response:
        health = self._health_for(request)
        return JSONResponse(health, 200 if health["status"] == "ok" else 503, {"Duplex-Run": self._run})

    def _health_for(self, request: Request) -> dict[str, str]:
        if self._calls.draining:
            return {"status": "draining"}
        if not self._loader.begin().done():
            return {"status": "loading"}
        if not (reason := self.trouble):
            return {"status": "ok"}
        status = "failed" if self._loader.failure else "unavailable"
        told = reason if self._access.has_key(request) else "ask with an API key for the cause"
        return {"status": status, "error": told}

    async def _scrape(self, request: Request) -> Response:
        self._access.require_key(request)
        return Response(generate_latest(self._metrics.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    async def _call_by_socket(self, protocol: type[Protocol[Any]], socket: WebSocket) -> None:
        await self._switchboard.hold_socket(
            protocol, socket, lambda: self._switchboard.admit(protocol, socket)
        )

    async def _call_by_webrtc(self, request: Request) -> Response:
        caller = self._switchboard.admit(Realtime, request)
        sdp, settings = await read_offer(request)
        if settings:
            handshake = replace(caller.handshake, settings=(*caller.handshake.settings, settings))
            caller = replace(caller, handshake=handshake)
        call, answer = await self._switchboard.answer_offer(request, caller, sdp)
        location = {"Location": f"{request.url.path}/{call.id}"}
        return Response(answer, 201, location, media_type="application/sdp")

    async def _hang_up(self, request: Request) -> Response:
        self._access.admit(request, even_late=True)
        await self._calls.hang_up(lambda call: call.id == request.path_params["call_id"])
        return Response()

    async def _refuse_beta(self, request: Request) -> Response:
        raise beta_refusal()

    async def _give_secret(self, request: Request) -> Response:
        key = self._access.require_key(request)
        secret = create_secret(await read_body(request), key, self._access, self._models)
        return JSONResponse(secret, headers=_NOT_CACHED)

    async def _ice_servers(self, request: Request) -> Response:
        self._access.admit(request)
        return JSONResponse(describe_ice_servers(self._webrtc), headers=_NOT_CACHED)

    async def _voices(self, request: Request) -> Response:
        self._access.admit(request)
        voices = [{"name": name, "language": language} for name, language in self._models.voices.items()]
        return JSONResponse(voices, headers=_NOT_CACHED)

    async def _refuse(self, request: Request, error: Any) -> Response:
        self._switchboard.note_refusal(error, "A request" if error.code in _FOR_THE_OWNER else None)
        return refusal(error)


def create_app(
    models: Models | Agent | None = None,
    *,
    webrtc: WebRtcConfig | None = None,
    allowed_origins: Sequence[str] = (),
    api_keys: Sequence[str] = (),
    limits: CallLimits | None = None,
    telephones: TelephoneConfig | None = None,
    allow_anyone: bool = False,
) -> DuplexApp:
    """The app starts `models` with its lifespan or, mounted where it gets none, on its first request.

    An Agent in their place runs on the default models.
    With no `api_keys`, anyone may call, though through a proxy only with `allow_anyone`.
    Raises SetupError for a key or an origin that cannot be used.
    """
    models = Models(agent=models) if isinstance(models, Agent) else models
    return DuplexApp(
        models or Models(),
        webrtc or WebRtcConfig(),
        allowed_origins,
        api_keys,
        limits or CallLimits(),
        telephones or TelephoneConfig(),
        allow_anyone,
    )
