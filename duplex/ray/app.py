"""The app, as one of several behind Ray's proxy."""

import asyncio
import contextlib
import copy
import os
from collections.abc import AsyncIterator
from typing import Any

import ray
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from ray import serve
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from duplex.errors import DuplexError, describe
from duplex.ray.board import POSTING_S
from duplex.server import DuplexApp
from duplex.settings import ServerSettings

_BOARD_PATIENCE_S = 5


class ReplicaApp(DuplexApp):
    """`board` is the handle of the `MetricsBoard`."""

    def __init__(self, settings: ServerSettings, board: Any) -> None:
        settings = copy.deepcopy(settings)  # Ray pickles them again after the models have started
        settings.advertised_address = (
            os.environ.get("DUPLEX_ADVERTISED_ADDRESS") or settings.advertised_address
        )
        super().__init__(*settings.for_app())
        self._board = board
        self._replica_id = serve.get_replica_context().replica_tag
        # An offer comes in at the proxy, which may be on another node, and carries no media.
        self._switchboard.media_address = ray.util.get_node_ip_address()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Nothing is sent to a client that has gone, as the proxy would log each as a fault of its own."""
        has_gone = False

        async def receive_noting_the_end() -> Message:
            nonlocal has_gone
            message = await receive()
            has_gone = message["type"] == "websocket.disconnect"
            return message

        async def send_until_the_end(message: Message) -> None:
            if not has_gone:
                await send(message)

        await super().__call__(scope, receive_noting_the_end, send_until_the_end)

    @contextlib.asynccontextmanager
    async def _lifespan(self, app: Starlette) -> AsyncIterator[None]:
        async with super()._lifespan(app), asyncio.TaskGroup() as tasks:
            posting = tasks.create_task(self._keep_posting())
            yield
            await self.drain()  # Ray has waited for requests, and a WebRTC call is none
            posting.cancel()

    async def _scrape(self, request: Request) -> Response:
        self._access.require_key(request)
        await self._post()
        return Response(await _answer_of(self._board.read), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    async def _keep_posting(self) -> None:
        while True:
            with contextlib.suppress(DuplexError):  # Ray starts the board again, and a scrape tells meanwhile
                await self._post()
            await asyncio.sleep(POSTING_S)

    async def _post(self) -> None:
        await _answer_of(self._board.post, self._replica_id, list(self._metrics.registry.collect()))


async def _answer_of(method: Any, *arguments: object) -> Any:
    try:
        async with asyncio.timeout(_BOARD_PATIENCE_S):
            return await method.remote(*arguments)
    except Exception as error:
        raise DuplexError(f"the replicas' metrics cannot be gathered: {describe(error)}") from error
