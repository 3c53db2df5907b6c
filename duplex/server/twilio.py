"""Twilio's webhooks and its stream, each checked by its signature."""

import asyncio
import contextlib
from collections.abc import Mapping
from urllib.parse import parse_qsl

from starlette.datastructures import MultiDict
from starlette.requests import HTTPConnection, Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route, WebSocketRoute
from starlette.websockets import WebSocket
from twilio.request_validator import RequestValidator
from twilio.twiml.voice_response import VoiceResponse

from duplex import events
from duplex.errors import DuplexError, InputError
from duplex.protocols.base import Handshake
from duplex.protocols.twilio import Twilio
from duplex.server.access import is_from_this_machine
from duplex.server.bodies import read_body
from duplex.server.call import Call, Caller
from duplex.server.switchboard import Switchboard
from duplex.server.telephones import TelephoneConfig

_STREAM, _AFTER = "/v1/twilio", "/v1/twilio/after"
_ON_ITS_WAY_S = 5.0  # for the stream to follow the webhook, and the last request the stream
_REMEMBERED_S = 60.0


class TwilioRoutes:
    def __init__(self, switchboard: Switchboard, config: TelephoneConfig) -> None:
        self._switchboard, self._public_url = switchboard, config.public_url
        token = config.twilio_auth_token
        self._validator = RequestValidator(token.strip()) if token else None
        self._expected: set[str] = set()  # the calls that were told to connect, by their SID
        self._ended: dict[str, str | None] = {}  # those that the agent ended, and where each is to go
        self.routes: list[BaseRoute] = [
            WebSocketRoute(_STREAM, self._stream),
            Route(_STREAM, self._answer, methods=["POST"]),
            Route(_AFTER, self._go_on, methods=["POST"]),
        ]

    async def drain(self) -> None:
        """Waits a little for Twilio to ask what becomes of the last calls."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_ON_ITS_WAY_S):
                while self._ended:  # noqa: ASYNC110
                    await asyncio.sleep(0.1)

    async def _answer(self, request: Request) -> Response:
        form, twiml = await self._checked_form(request, _STREAM), VoiceResponse()
        sid = form.get("CallSid", "")
        try:
            self._switchboard.check_room(len(self._expected - {sid}))
        except DuplexError as error:
            self._switchboard.note_refusal(error, "A Twilio call")
            twiml.reject(reason="busy")
            return _as_response(twiml)
        self._expected.add(sid)
        asyncio.get_running_loop().call_later(_ON_ITS_WAY_S, self._expected.discard, sid)
        theirs, ours = ("To", "From") if form.get("Direction", "").startswith("outbound") else ("From", "To")
        numbers = {"phone": form.get(theirs, ""), "line": form.get(ours, "")}
        stream = twiml.connect().stream(url=f"wss://{self._place_of(request, _STREAM)}{_STREAM}")
        for name, value in (dict(request.query_params) | numbers).items():
            stream.parameter(name=name, value=value)
        twiml.redirect(f"https://{self._place_of(request, _STREAM)}{_AFTER}", method="POST")
        return _as_response(twiml)

    async def _go_on(self, request: Request) -> Response:
        """Twilio asks once the stream has closed."""
        form, twiml = await self._checked_form(request, _AFTER), VoiceResponse()
        if (to := self._ended.pop(form.get("CallSid", ""), None)) is None:
            twiml.hangup()
        elif to.startswith("sip"):
            twiml.dial().sip(to)
        else:
            twiml.dial().number(to)
        return _as_response(twiml)

    async def _stream(self, socket: WebSocket) -> None:
        def admit() -> Caller:
            url = f"wss://{self._place_of(socket, _STREAM)}{_STREAM}"
            self._check(socket, [url, f"{url}/"], {})  # Twilio may sign it with a slash
            return Caller(Twilio, Handshake())

        await self._switchboard.hold_socket(Twilio, socket, admit, self._follow)

    def _follow(self, call: Call) -> None:
        self._expected.discard(sid := call.caller.handshake.caller["call_sid"])

        def note(event: events.SessionEvent) -> None:
            if isinstance(event, events.HungUp):
                self._ended[sid] = event.transfer_to
                asyncio.get_running_loop().call_later(_REMEMBERED_S, self._ended.pop, sid, None)

        call.session.log.listen(note)

    async def _checked_form(self, request: Request, route: str) -> Mapping[str, str]:
        try:
            text = (await read_body(request)).decode(errors="replace")
            form = MultiDict(parse_qsl(text, keep_blank_values=True, max_num_fields=1000))
        except ValueError as error:
            raise InputError(f"the form cannot be read: {error}") from None
        query = request.scope["query_string"].decode("latin-1")
        url = f"{self._place_of(request, route)}{route}{'?' * bool(query)}{query}"
        self._check(request, [f"https://{url}", f"http://{url}"], form)
        return form

    def _check(self, client: HTTPConnection, urls: list[str], form: Mapping[str, str]) -> None:
        if self._validator is None:
            if self._switchboard.access.is_keyed or not is_from_this_machine(client):
                raise InputError("Twilio's requests need --twilio-auth-token", code="invalid_signature")
            return
        signature = client.headers.get("x-twilio-signature", "")
        try:
            is_signed = any(self._validator.validate(url, form, signature) for url in urls)
        except ValueError:  # the Host header is no address
            is_signed = False
        if not is_signed:
            raise InputError(
                "Twilio's signature is missing or wrong, so check --twilio-auth-token and --public-url: "
                f"it was compared with that of {urls[0].partition('?')[0]}",
                code="invalid_signature",
            )

    def _place_of(self, client: HTTPConnection, route: str) -> str:
        """The app's public host and path. The signature covers them, so the request's own can be believed."""
        if self._public_url:
            return self._public_url.partition("://")[2].rstrip("/")
        return client.headers.get("host", "") + str(client.scope["path"]).removesuffix(route)


def _as_response(twiml: VoiceResponse) -> Response:
    return Response(twiml.to_xml(), media_type="text/xml")
