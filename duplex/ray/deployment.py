"""What Ray runs, and how it must treat calls."""

import json
import logging
from typing import Any

from ray import serve

from duplex.errors import DuplexError, SetupError
from duplex.logs import JsonFormatter
from duplex.ray.app import ReplicaApp
from duplex.ray.board import MetricsBoard
from duplex.server.limits import USUAL_MAX_CALLS
from duplex.settings import ServerSettings

_BY_SESSION_HEADER = "ray.serve.experimental.consistent_hash_router.ConsistentHashRouter"
_SPARE_REQUESTS = 100
_SPARE_SHUTDOWN_S = 10


class Gateway:
    def __init__(self, settings: ServerSettings, board: Any) -> None:
        _log_calls()
        self._app = ReplicaApp(settings, board)

    async def __serve_build_asgi_app__(self) -> ReplicaApp:
        await self._app.start()
        return self._app

    async def check_health(self) -> None:
        if trouble := self._app.trouble:
            raise DuplexError(trouble)


def bind(settings: ServerSettings, options: Any) -> Any:
    gateway = serve.deployment(
        serve.ingress()(Gateway),
        # A WebSocket is one long request. At its own cap Ray would queue, where a replica refuses at once.
        max_ongoing_requests=(settings.max_calls or USUAL_MAX_CALLS) + _SPARE_REQUESTS,
        graceful_shutdown_timeout_s=settings.drain_timeout + _SPARE_SHUTDOWN_S,
        request_router_config={"request_router_class": _BY_SESSION_HEADER},
    )
    try:
        gateway = gateway.options(**(json.loads(options) if isinstance(options, str) else options))
    except (TypeError, ValueError) as error:
        raise SetupError(f"the setting 'deployment' is wrong: {' '.join(str(error).split())}") from None
    board = serve.deployment(
        MetricsBoard, ray_actor_options={"num_cpus": 0}, logging_config={"enable_access_log": False}
    )
    return gateway.bind(settings, board.bind())


def _log_calls() -> None:
    handler, logger = logging.StreamHandler(), logging.getLogger("duplex")
    handler.setFormatter(JsonFormatter())
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
