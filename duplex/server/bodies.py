"""Reads the bodies of requests, up to a size and a time."""

import asyncio
from collections.abc import AsyncGenerator

from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect, Request

from duplex.errors import InputError, describe

_MOST_BYTES = 1 << 20
PATIENCE_S = 20


async def read_body(request: Request, code: str = InputError.code) -> bytes:
    body = bytearray()
    try:
        async with asyncio.timeout(PATIENCE_S):
            async for chunk in request.stream():
                body += chunk
                if len(body) > _MOST_BYTES:
                    raise InputError(f"the request is over {_MOST_BYTES >> 20} MiB", code=code)
    except (TimeoutError, ClientDisconnect):
        raise InputError(f"the request did not come whole in {PATIENCE_S} s", code=code) from None
    return bytes(body)


async def read_offer(request: Request) -> tuple[str, str]:
    """The SDP, and the session's settings or ""."""
    body = await read_body(request, "invalid_offer")
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        return body.decode(errors="replace"), ""

    async def chunks() -> AsyncGenerator[bytes, None]:
        yield body

    try:
        form = await MultiPartParser(request.headers, chunks(), max_files=4, max_fields=16).parse()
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
