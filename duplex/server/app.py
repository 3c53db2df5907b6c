"""The routes, and the loading of the models behind them."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Sequence

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route, WebSocketRoute
from starlette.websockets import WebSocket

from duplex.errors import SetupError, describe
from duplex.models import Models
from duplex.server.calls import WebRtcCalls, refusal
from duplex.server.origins import origin_middleware
from duplex.server.page import page_routes
from duplex.transports.webrtc.config import WebRtcConfig
from duplex.transports.websocket import hold_call

logger = logging.getLogger(__name__)

_INTERNAL_ERROR = 1011
_NOT_STARTED = "the models did not start: see /health"


class Loader:
    """Starts the models once, in the background, so that the server can say that they are loading."""

    def __init__(self, models: Models) -> None:
        self._models = models
        self._loading: asyncio.Task[str | None] | None = None

    def begin(self) -> asyncio.Task[str | None]:
        """The task's result is None, or why the models did not start."""
        self._loading = self._loading or asyncio.create_task(self._load())
        return self._loading

    async def aclose(self) -> None:
        if self._loading:
            self._loading.cancel()
            await asyncio.wait([self._loading])
        await self._models.aclose()

    async def _load(self) -> str | None:
        try:
            await self._models.start()
        except Exception as error:
            logger.debug("the models did not start", exc_info=True)
            return describe(error)
        return None


def create_app(
    models: Models | None = None, *, webrtc: WebRtcConfig | None = None, allowed_origins: Sequence[str] = ()
) -> Starlette:
    """The app starts `models` with its lifespan or, mounted where it gets none, on its first request."""
    served, webrtc = models or Models(), webrtc or WebRtcConfig()
    loader, calls = Loader(served), WebRtcCalls(webrtc)

    @contextlib.asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        async with contextlib.aclosing(loader), contextlib.aclosing(calls):
            loader.begin()
            yield

    async def health(_: Request) -> Response:
        if not (loading := loader.begin()).done():
            return JSONResponse({"status": "loading"}, 503)
        if reason := loading.result():
            return JSONResponse({"status": "failed", "error": reason}, 503)
        return JSONResponse({"status": "ok"})

    async def realtime(socket: WebSocket) -> None:
        if await asyncio.shield(loader.begin()):
            await socket.accept()
            await socket.close(_INTERNAL_ERROR, _NOT_STARTED)
        else:
            await hold_call(socket, served.session())

    async def create_call(request: Request) -> Response:
        if await asyncio.shield(loader.begin()):
            return refusal(SetupError(_NOT_STARTED), 503)
        return await calls.create(request, served.session())

    routes = [
        Route("/health", health),
        WebSocketRoute("/v1/realtime", realtime),
        Route("/v1/realtime/calls", create_call, methods=["POST"]),
        Route("/v1/realtime/calls/{call_id}/hangup", calls.hang_up, methods=["POST"]),
        *page_routes(webrtc),
    ]
    app = Starlette(routes=routes, middleware=origin_middleware(allowed_origins), lifespan=lifespan)
    app.state.loader, app.state.calls = loader, calls
    return app
