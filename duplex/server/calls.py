"""WebRTC signaling: the routes under /v1/realtime/calls, and the calls that they have started."""

import asyncio
import logging
from collections.abc import AsyncGenerator

from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response

from duplex.conversation import new_id
from duplex.errors import DuplexError, InputError, describe
from duplex.realtime.call import Caller
from duplex.realtime.parse import parse_settings
from duplex.realtime.writer import error_event
from duplex.session.session import DuplexSession
from duplex.transports.webrtc.call import WebRtcCall
from duplex.transports.webrtc.config import WebRtcConfig
from duplex.transports.webrtc.offer import Offer

logger = logging.getLogger(__name__)

_MOST_BODY_BYTES = 1 << 20


class WebRtcCalls:
    def __init__(self, config: WebRtcConfig) -> None:
        self._config = config
        self._calls: dict[str, tuple[WebRtcCall, asyncio.Task[None]]] = {}

    async def create(self, request: Request, session: DuplexSession) -> Response:
        try:
            sdp, settings = await _read_body(request)
            caller = Caller.from_query(request.query_params, parse_settings(settings) if settings else None)
            call_id, answer = await self._start(session, Offer.parse(sdp), caller, request)
        except ClientDisconnect:
            return Response(status_code=400)
        except DuplexError as error:
            return refusal(error, 400 if isinstance(error, InputError) else 503)
        location = f"{request.url.path}/{call_id}"
        return Response(answer, 201, {"Location": location}, media_type="application/sdp")

    async def hang_up(self, request: Request) -> Response:
        if (held := self._calls.get(request.path_params["call_id"])) is None:
            return refusal(InputError("there is no such call, or it has ended", code="call_not_found"), 404)
        held[0].hang_up()
        await asyncio.wait([held[1]])
        return Response()

    async def aclose(self) -> None:
        for call, _ in self._calls.values():
            call.hang_up()
        if self._calls:
            await asyncio.wait([task for _, task in self._calls.values()])

    async def _start(
        self, session: DuplexSession, offer: Offer, caller: Caller, request: Request
    ) -> tuple[str, str]:
        call_id, call = new_id("rtc"), WebRtcCall(session, self._config)
        answer: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        reached_at = (request.scope.get("server") or [""])[0]

        async def hold() -> None:
            try:
                await call.hold(offer, caller, reached_at, answer.set_result)
            except Exception as error:
                if answer.done():
                    logger.exception("a WebRTC call failed")
                else:
                    answer.set_exception(error)
            finally:
                del self._calls[call_id]

        self._calls[call_id] = (call, asyncio.create_task(hold()))
        return call_id, await asyncio.shield(answer)


def refusal(error: DuplexError, status: int) -> Response:
    return JSONResponse({"error": error_event(error, getattr(error, "param", None))["error"]}, status)


async def _read_body(request: Request) -> tuple[str, str]:
    """The offer, and the session's settings or ""."""

    async def chunks() -> AsyncGenerator[bytes, None]:
        size = 0
        async for chunk in request.stream():
            if (size := size + len(chunk)) > _MOST_BODY_BYTES:
                raise InputError(f"the request is over {_MOST_BODY_BYTES >> 20} MiB", code="invalid_offer")
            yield chunk

    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        return b"".join([chunk async for chunk in chunks()]).decode(errors="replace"), ""
    try:
        form = await MultiPartParser(request.headers, chunks(), max_files=4, max_fields=16).parse()
    except InputError:
        raise
    except (MultiPartException, ValueError) as error:
        raise InputError(f"the form cannot be read: {describe(error)}", code="invalid_offer") from error
    try:
        if "sdp" not in form:
            raise InputError("the form has no 'sdp' field", code="missing_required_parameter")
        return await _text(form["sdp"]), await _text(form.get("session", ""))
    finally:
        await form.close()


async def _text(field: UploadFile | str) -> str:
    return field if isinstance(field, str) else (await field.read()).decode("utf-8-sig", "replace")
