"""A TCP relay on loopback that fails as networks do, and a client that logs its events."""

import asyncio
import contextlib
import json
from urllib.parse import urlencode

import aiohttp
from prometheus_client.parser import text_string_to_metric_families
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed

from tests.support.hosting import eventually
from tests.support.wire import text_message


class Relay:
    """`cut` resets what is connected. `mute` swallows its bytes, and tells neither side.

    While `flowing` is cleared, bytes wait. `target` is the server's address.
    """

    def __init__(self, address):
        self.target, self.flowing = address, asyncio.Event()
        self.flowing.set()
        self._writers, self._muted, self._tasks = [], set(), set()
        self.is_down = False

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        self.address = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        self.cut()
        self.flowing.set()
        await asyncio.gather(*self._tasks)

    def cut(self):
        for writer in self._writers:
            writer.transport.abort()

    def mute(self):
        self._muted.update(self._writers)

    async def _accept(self, reader, writer):
        if self.is_down:
            return writer.transport.abort()
        self._tasks.add(asyncio.current_task())
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self.target.rpartition(":")[2])
        self._writers += [writer, far_writer]
        return await asyncio.gather(self._pipe(reader, far_writer), self._pipe(far_reader, writer))

    async def _pipe(self, reader, writer):
        with contextlib.suppress(ConnectionError):
            while data := await reader.read(1 << 16):
                await self.flowing.wait()
                if writer not in self._muted:
                    writer.write(data)
        if writer not in self._muted:
            writer.close()


class Line:
    """One connection. It reads in the background, as a healthy client does."""

    def __init__(self, address, key=None, options=None, headers=None, **query):
        headers = ({"Authorization": f"Bearer {key}"} if key else {}) | (headers or {})
        url = f"ws{address[4:]}/v1/realtime?{urlencode({'errors': 1} | query)}"
        self._connecting = connect(
            url, additional_headers=headers, proxy=None, close_timeout=0.5, **options or {}
        )
        self.events = []

    async def __aenter__(self):
        self.socket = await self._connecting
        self.reading = asyncio.create_task(self._read())
        await eventually(lambda: self.events or self.reading.done())
        return self

    async def __aexit__(self, *_):
        await self.socket.close()
        await self.reading

    async def send(self, kind, /, **fields):
        await self.socket.send(json.dumps({"type": kind, **fields}))

    async def ask(self, text="Hello."):
        """Returns what the next response says."""
        count = len(self.of("response.done"))
        await self.send("conversation.item.create", item=text_message(text))
        await self.send("response.create")
        await self.until("response.done", count + 1)
        return self.said[-1]

    async def until(self, kind, count=1):
        await eventually(lambda: len(self.of(kind)) >= count)
        return self.of(kind)[count - 1]

    def of(self, kind):
        return [event for event in self.events if event["type"] == kind]

    @property
    def said(self):
        outputs = (done["response"]["output"] for done in self.of("response.done"))
        parts = [part for output in outputs for item in output for part in item.get("content", ())]
        return [part.get("transcript", part.get("text")) for part in parts]

    @property
    def error_codes(self):
        return [event["error"]["code"] for event in self.of("error")]

    @property
    def way_back(self):
        return {"key": self.events[0]["resume"]["token"], "last_event_id": self.events[-1]["event_id"]}

    async def _read(self):
        with contextlib.suppress(ConnectionClosed):
            async for message in self.socket:
                self.events.append(json.loads(message))


async def fetch(method, url, key=None, headers=None, **options):
    """The status, and the body as JSON if it is that."""
    headers = ({"Authorization": f"Bearer {key}"} if key else {}) | (headers or {})
    async with aiohttp.request(method, url, headers=headers, **options) as reply:
        return reply.status, await (
            reply.json() if reply.content_type == "application/json" else reply.text()
        )


async def metrics(address, key=None):
    """By name, followed by any label's value."""
    families = text_string_to_metric_families((await fetch("GET", f"{address}/metrics", key))[1])
    return {" ".join([s.name, *s.labels.values()]): s.value for family in families for s in family.samples}


async def until_metric(address, name, value):
    async with asyncio.timeout(60):
        while (await metrics(address)).get(name) != value:
            await asyncio.sleep(0.05)


def refusal_in(caught):
    """The status and code of a refused handshake."""
    response = caught.value.response
    return response.status_code, json.loads(response.body)["error"]["code"]
