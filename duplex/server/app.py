"""The routes, and the loading of the models behind them."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route, WebSocketRoute
from starlette.websockets import WebSocket

from duplex.errors import describe
from duplex.models import Models
from duplex.transports.websocket import hold_call

logger = logging.getLogger(__name__)

_INTERNAL_ERROR = 1011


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


def create_app(models: Models | None = None) -> Starlette:
    """The app starts `models` with its lifespan or, mounted where it gets none, on its first request."""
    served = models or Models()
    loader = Loader(served)

    @contextlib.asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        async with contextlib.aclosing(loader):
            loader.begin()
            yield

    async def index(_: Request) -> Response:
        return PlainTextResponse("Duplex. Point an OpenAI Realtime client at /v1/realtime, or see /health.\n")

    async def health(_: Request) -> Response:
        if not (loading := loader.begin()).done():
            return JSONResponse({"status": "loading"}, 503)
        if reason := loading.result():
            return JSONResponse({"status": "failed", "error": reason}, 503)
        return JSONResponse({"status": "ok"})

    async def realtime(socket: WebSocket) -> None:
        if await asyncio.shield(loader.begin()):
            await socket.accept()
            await socket.close(_INTERNAL_ERROR, "the models did not start: see /health")
        else:
            await hold_call(socket, served.session())

    routes = [Route("/", index), Route("/health", health), WebSocketRoute("/v1/realtime", realtime)]
    app = Starlette(routes=routes, lifespan=lifespan)
    app.state.loader = loader
    return app
