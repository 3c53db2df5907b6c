"""Reads a server's answer, which may never end. Use these inside `Endpoint.request`."""

from collections.abc import AsyncIterator

import aiohttp

MOST_BODY_BYTES = 64 << 20
# What picking a value out of JSON of the wrong shape can raise.
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


class EndlessBodyError(Exception):
    pass


async def chunks(response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
    size = 0
    async for chunk in response.content.iter_any():
        if (size := size + len(chunk)) > MOST_BODY_BYTES:
            raise EndlessBodyError
        yield chunk


async def whole(response: aiohttp.ClientResponse) -> bytes:
    return b"".join([chunk async for chunk in chunks(response)])


async def lines(response: aiohttp.ClientResponse) -> AsyncIterator[str]:
    """Unlike aiohttp's own, these may be longer than its buffer."""
    line = bytearray()
    async for chunk in chunks(response):
        *endings, rest = chunk.split(b"\n")
        for ending in endings:
            yield (line + ending).decode(errors="replace")
            line.clear()
        line += rest
    yield line.decode(errors="replace")
