"""Runs the app on uvicorn."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterator
from typing import Any

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from yarl import URL

from duplex.models import Models
from duplex.protocols.base import MOST_MESSAGE_BYTES
from duplex.server.app import DuplexApp, create_app
from duplex.server.sockets import listen
from duplex.server.tls import Certificate
from duplex.transports.webrtc.config import WebRtcConfig

_SHUTDOWN_PATIENCE_S = 2


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals are the caller's: it cancels its task, which also stops models that are still loading."""
        yield


class _WebSockets(WebSocketsSansIOProtocol):
    """uvicorn stops and restarts reading around every message. This does so only if the app falls behind."""

    def send_receive_event_to_app(self) -> None:
        is_awaited = self.queue.empty() and not self.read_paused
        self.read_paused |= is_awaited
        super().send_receive_event_to_app()
        self.read_paused &= not is_awaited


def serving(
    models: Models,
    host: str,
    port: int,
    webrtc: WebRtcConfig | None = None,
    tls: Certificate | None = None,
    **options: Any,
) -> contextlib.AbstractAsyncContextManager[str]:
    """`options` go to `create_app`."""
    return serving_app(create_app(models, webrtc=webrtc, **options), host, port, tls)


@contextlib.asynccontextmanager
async def serving_app(app: DuplexApp, host: str, port: int, tls: Certificate | None) -> AsyncIterator[str]:
    """Listens at once, and yields its address when the models are warm. Raises SetupError."""
    patience = app.limits.peer_timeout
    with listen(host, port, patience, "--port") as listener:
        config = uvicorn.Config(
            app,
            http=_impatient_http(patience),
            ws=_WebSockets,
            ws_max_size=MOST_MESSAGE_BYTES,
            ws_ping_interval=patience / 3,
            ws_ping_timeout=patience * 2 / 3,
            ws_per_message_deflate=False,  # audio does not compress, and trying costs CPU on every call
            ssl_certfile=tls.chain if tls else None,
            ssl_keyfile=tls.key if tls else None,
            lifespan="off",
            log_config=None,
            access_log=False,
            timeout_graceful_shutdown=_SHUTDOWN_PATIENCE_S,
        )
        server = _Server(config)
        running = asyncio.create_task(server.serve([listener]))
        try:
            async with app:
                port = listener.getsockname()[1]
                yield str(URL.build(scheme="https" if tls else "http", host=host or "0.0.0.0", port=port))
        finally:
            server.should_exit = True
            await running


def _impatient_http(seconds: float) -> type[H11Protocol]:
    """uvicorn would keep a connection for ever on which a request's head never comes whole."""

    class Http(H11Protocol):
        def connection_made(self, transport: Any) -> None:
            super().connection_made(transport)
            self._check = self.loop.call_later(seconds, self._close_if_stuck, self.cycle)

        def connection_lost(self, exc: Exception | None) -> None:
            self._check.cancel()
            super().connection_lost(exc)

        def handle_websocket_upgrade(self, event: Any) -> None:
            self._check.cancel()
            super().handle_websocket_upgrade(event)

        def _close_if_stuck(self, cycle_before: object) -> None:
            if self.cycle is cycle_before and (self.cycle is None or self.cycle.response_complete):
                self.transport.abort()
            else:
                self._check = self.loop.call_later(seconds, self._close_if_stuck, self.cycle)

    return Http
