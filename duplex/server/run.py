"""Runs the app on uvicorn."""

import asyncio
import contextlib
import errno
import socket
from collections.abc import AsyncIterator, Iterator, Sequence

import uvicorn
from yarl import URL

from duplex.errors import SetupError
from duplex.models import Models
from duplex.realtime.call import MOST_MESSAGE_BYTES
from duplex.server.app import create_app
from duplex.server.tls import Certificate
from duplex.transports.webrtc.config import WebRtcConfig

_SHUTDOWN_PATIENCE_S = 2


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals are the caller's: it cancels its task, which also stops models that are still loading."""
        yield


@contextlib.asynccontextmanager
async def serving(
    models: Models,
    host: str,
    port: int,
    webrtc: WebRtcConfig | None = None,
    tls: Certificate | None = None,
    allowed_origins: Sequence[str] = (),
) -> AsyncIterator[str]:
    """Listens at once, and yields its address when the models are warm. Raises SetupError."""
    with _listen(host, port) as listener:
        app = create_app(models, webrtc=webrtc, allowed_origins=allowed_origins)
        config = uvicorn.Config(
            app,
            ws="websockets-sansio",
            ws_max_size=MOST_MESSAGE_BYTES,
            ws_per_message_deflate=False,  # audio does not compress, and trying costs CPU on every call
            ssl_certfile=tls.chain if tls else None,
            ssl_keyfile=tls.key if tls else None,
            log_config=None,
            access_log=False,
            timeout_graceful_shutdown=_SHUTDOWN_PATIENCE_S,
        )
        server = _Server(config)
        running = asyncio.create_task(server.serve([listener]))
        try:
            if reason := await asyncio.shield(app.state.loader.begin()):
                raise SetupError(reason)
            port = listener.getsockname()[1]
            yield str(URL.build(scheme="https" if tls else "http", host=host or "0.0.0.0", port=port))
        finally:
            server.should_exit = True
            await app.state.calls.aclose()  # now, as uvicorn may wait for an idle connection first
            await running
            # uvicorn skips the lifespan's end if it is stopped while starting.
            await app.state.loader.aclose()


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except (OSError, TypeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise SetupError(f"port {port} on {host} is in use: stop what holds it, or use --port") from error
        raise SetupError(
            f"cannot listen on {host}, port {port}: {getattr(error, 'strerror', error)}"
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # asyncio sets it only on its own sockets
    return listener
