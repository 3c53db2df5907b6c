"""From a connection to a call, in the same way for every protocol."""

import asyncio
import logging
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from starlette.requests import HTTPConnection, Request
from starlette.websockets import WebSocket

from duplex.endings import Ending
from duplex.errors import DuplexError, InputError, SetupError
from duplex.models import Models
from duplex.protocols.base import Protocol
from duplex.server.access import Access, resume_token_of
from duplex.server.call import Call, Caller
from duplex.server.calls import Calls
from duplex.server.client_secrets import opened
from duplex.server.limits import CallLimits
from duplex.server.loader import Loader
from duplex.server.metrics import Metrics
from duplex.server.refusals import refuse_socket
from duplex.transports.carrier import Carrier
from duplex.transports.webrtc.config import WebRtcConfig
from duplex.transports.webrtc.offer import Offer
from duplex.transports.webrtc.peer import PeerCarrier
from duplex.transports.websocket import SocketCarrier

logger = logging.getLogger("duplex.calls")

OPENING_S = 10.0

_MOST_OPENING_MESSAGES, _MOST_OPENING_BYTES = 4, 1 << 20
_LOG_AGAIN_S = 10.0


class Switchboard:
    def __init__(
        self, models: Models, access: Access, limits: CallLimits, webrtc: WebRtcConfig, metrics: Metrics
    ) -> None:
        self.access, self.loader = access, Loader(models, metrics)
        self.calls = Calls(models, limits, access.keys, metrics)
        self.media_address: str | None = None  # where it is not the one at which an offer came in
        self._models, self._webrtc, self._metrics = models, webrtc, metrics
        self._logged: dict[str, float] = {}

    def admit(self, protocol: type[Protocol[Any]], client: HTTPConnection) -> Caller:
        """By a key, a client secret or a resume token. Raises InputError."""
        protocol.screen(client.headers)
        if (token := resume_token_of(client)) or client.query_params.get("last_event_id"):
            self.calls.find(token or "", protocol)
            return Caller(protocol, opened(None, client.query_params), token)
        credential = self.access.admit(client)
        return Caller(protocol, opened(credential, client.query_params), credential=credential)

    def check_room(self, expected: int) -> None:
        """Raises DuplexError if a new call would not be taken at once."""
        if not self.loader.begin().done() or self.loader.failure:
            raise DuplexError("the models are not ready", code="models_not_ready")
        self.calls.check_room(expected)

    async def connect(self, carrier: Carrier, caller: Caller) -> Call:
        """Raises DuplexError, and then `carrier` is still the caller's to tell why, and to close."""
        if not self.calls.draining:
            await asyncio.shield(self.loader.begin())
            if self.loader.failure:
                raise SetupError("the models did not start: see /health")
        is_owner = self.access.is_keyed and bool(caller.credential and caller.credential.is_key)
        is_visitor = not is_owner and self._models.is_private(has_keys=self.access.is_keyed)
        caller = replace(caller, handshake=replace(caller.handshake, is_visitor=is_visitor))
        if caller.protocol.client_opens and caller.handshake.opening is None:
            with self.calls.awaiting_start(caller):
                caller = await _introduced(carrier, caller)
        return await self.calls.connect(carrier, caller)

    async def hold_socket(
        self,
        protocol: type[Protocol[Any]],
        socket: WebSocket,
        admit: Callable[[], Caller],
        follow: Callable[[Call], None] = lambda _: None,
    ) -> None:
        carrier = SocketCarrier(socket, protocol.subprotocol)
        try:
            follow(await self.connect(carrier, admit()))
            await carrier.closed.wait()
        except DuplexError as error:
            self.note_refusal(
                error, None if any(protocol.write_error(error)) else f"A {protocol.__name__} call"
            )
            await refuse_socket(socket, protocol, error)
        finally:
            carrier.give_up()  # some hosts cancel the request when the client goes, and send no word

    async def answer_offer(self, request: Request, caller: Caller, sdp: str) -> tuple[Call, str]:
        reached_at = self.media_address or (request.scope.get("server") or [""])[0]
        carrier = PeerCarrier(Offer.parse(sdp), self._webrtc, reached_at, caller.protocol.channel)
        try:
            return await self.connect(carrier, caller), carrier.answer
        except BaseException:
            await carrier.close(Ending.FAILED)
            raise

    def note_refusal(self, error: DuplexError, culprit: str | None = None) -> None:
        """A `culprit` is one that cannot show its user the cause, so the log does, now and then."""
        self._metrics.refused.labels(error.code).inc()
        now = asyncio.get_running_loop().time()
        if culprit and now >= self._logged.get(error.code, -math.inf) + _LOG_AGAIN_S:
            self._logged[error.code] = now
            logger.warning("%s was refused: %r", culprit, str(error).partition(": ")[0])


async def _introduced(carrier: Carrier, caller: Caller) -> Caller:
    await carrier.open(wants_video=False)
    try:
        async with asyncio.timeout(OPENING_S):
            for _ in range(_MOST_OPENING_MESSAGES):
                if (data := await carrier.receive()) is None:
                    break
                if len(data) > _MOST_OPENING_BYTES:
                    raise InputError(f"the first message is over {_MOST_OPENING_BYTES >> 20} MiB")
                if handshake := caller.protocol.introduce(data, caller.handshake):
                    return replace(caller, handshake=handshake)
    except TimeoutError:
        pass
    raise InputError(f"the client did not start its call within {OPENING_S:g} s", code="never_started")
