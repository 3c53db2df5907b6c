"""Twilio, Asterisk and a Live client, as a server meets them. Each plays what it gets in real time."""

import asyncio
import base64
import contextlib
import json
import uuid
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, TypeVar

from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed

from benchmarks.callers import Caller, WireEncoding, now
from duplex import Audio
from duplex.client import RATE
from duplex.media.audio import Resampler
from duplex.media.pcm import PcmDecoder, encode

Data = str | bytes


class Phone(Caller, ABC):
    """It has no connection of its own: `send` is given to it, and `receive` is called for it."""

    rate = 8000
    encoding: WireEncoding = "pcmu"
    send: Callable[[Data], Awaitable[None]]

    def __init__(self) -> None:
        super().__init__()
        self.ended = asyncio.Event()

    async def talk(self) -> None:
        for message in self.opening():
            await self.send(message)
        resampler = Resampler(self.rate)
        while True:
            sound = Audio(resampler.push(Audio(await self.capture(), RATE)), self.rate)
            for message in self.carrying(encode(sound, self.encoding)):
                await self.send(message)

    def play(self, sound: bytes) -> Audio:
        self.hear(audio := Audio(PcmDecoder().decode(sound, self.encoding), self.rate))
        return audio

    @abstractmethod
    def opening(self) -> list[Data]: ...

    @abstractmethod
    def carrying(self, sound: bytes) -> list[Data]: ...

    @abstractmethod
    def receive(self, data: Data) -> None: ...


class TwilioPhone(Phone):
    """Sound plays `lag` seconds after it came. A mark goes back once it is reached, or on `clear`."""

    def __init__(self, lag: float = 0.0, **parameters: str) -> None:
        super().__init__()
        self.call_sid, self._stream = f"CA{uuid.uuid4().hex}", f"MZ{uuid.uuid4().hex}"
        self._lag, self._parameters = lag, parameters
        self._plays_until = 0.0
        self._marks: deque[tuple[float, str]] = deque()

    def opening(self) -> list[Data]:
        sound = {"encoding": "audio/x-mulaw", "sampleRate": self.rate, "channels": 1}
        ids = {"streamSid": self._stream, "callSid": self.call_sid, "tracks": ["inbound"]}
        start = self.message("start", **ids, customParameters=self._parameters, mediaFormat=sound)
        return [json.dumps({"event": "connected", "protocol": "Call", "version": "1.0.0"}), start]

    def carrying(self, sound: bytes) -> list[Data]:
        messages: list[Data] = []
        while self._marks and self._marks[0][0] <= now():
            messages.append(self.message("mark", name=self._marks.popleft()[1]))
        return [*messages, self.message("media", track="inbound", payload=base64.b64encode(sound).decode())]

    def receive(self, data: Data) -> None:
        message = json.loads(data)
        assert message["streamSid"] == self._stream
        if message["event"] == "media":
            audio = self.play(base64.b64decode(message["media"]["payload"]))
            self._plays_until = max(self._plays_until, now() + self._lag) + audio.seconds
            return
        self.events.append({"type": message["event"]})
        if message["event"] == "mark":
            self._marks.append((self._plays_until, message["mark"]["name"]))
        else:
            self._plays_until, self._marks = 0.0, deque((0.0, name) for _, name in self._marks)

    async def press(self, key: str) -> None:
        await self.send(self.message("dtmf", track="inbound_track", digit=key))

    async def hang_up(self) -> None:
        await self.send(self.message("stop", callSid=self.call_sid))

    def message(self, event: str, **fields: object) -> str:
        return json.dumps({"event": event, "sequenceNumber": "1", "streamSid": self._stream, event: fields})


class AsteriskPhone(Phone):
    encoding = "pcm16"

    def __init__(self) -> None:
        super().__init__()
        self.uuid = uuid.uuid4()

    def opening(self) -> list[Data]:
        return [frame(0x01, self.uuid.bytes)]

    def carrying(self, sound: bytes) -> list[Data]:
        return [frame(0x10, sound)]

    def receive(self, data: Data) -> None:
        assert isinstance(data, bytes)
        if data[0] == 0x10:
            self.play(data[3:])
        else:
            self.events.append({"type": {0x00: "hang up", 0xFF: "error"}[data[0]]})

    async def press(self, key: str) -> None:
        await self.send(frame(0x03, key.encode()))

    async def hang_up(self) -> None:
        await self.send(frame(0x00))


class LivePhone(Phone):
    rate = RATE
    encoding: WireEncoding = "pcm16"

    def __init__(self, **session: Any) -> None:
        super().__init__()
        self._session = {"model": "any", **session}
        if sound := session.get("audio", {}).get("format"):
            self.rate, self.encoding = sound["rate"], "pcmu" if sound["type"] == "audio/pcmu" else "pcm16"

    def opening(self) -> list[Data]:
        return [json.dumps({"type": "session.start", "session": self._session})]

    def carrying(self, sound: bytes) -> list[Data]:
        return [json.dumps({"type": "session.input_audio.append", "audio": base64.b64encode(sound).decode()})]

    def receive(self, data: Data) -> None:
        if (event := json.loads(data))["type"] == "session.output_audio.delta":
            self.play(base64.b64decode(event["delta"]))
        else:
            self.events.append(event)

    async def tell(self, kind: str, /, **fields: object) -> None:
        await self.send(json.dumps({"type": kind, **fields}))

    async def hang_up(self) -> None:
        await self.tell("session.close")


P = TypeVar("P", bound=Phone)


def frame(kind: int, payload: bytes = b"") -> bytes:
    return bytes([kind]) + len(payload).to_bytes(2) + payload


@contextlib.asynccontextmanager
async def on_line(phone: P, incoming: AsyncIterator[Data]) -> AsyncIterator[P]:
    async def talk() -> None:
        with contextlib.suppress(ConnectionClosed, ConnectionError):
            await phone.talk()

    async def listen() -> None:
        with contextlib.suppress(ConnectionClosed, ConnectionError, EOFError):
            async for data in incoming:
                phone.receive(data)
        phone.ended.set()

    tasks = [asyncio.create_task(talk()), asyncio.create_task(listen())]
    try:
        await asyncio.sleep(0)
        yield phone
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
    for task in (task for task in tasks if not task.cancelled()):
        task.result()


@contextlib.asynccontextmanager
async def by_socket(phone: P, address: str, headers: dict[str, str] | None = None) -> AsyncIterator[P]:
    path = "/v1/twilio" if isinstance(phone, TwilioPhone) else "/v1/live/sessions"
    async with connect(
        f"ws{address[4:]}{path}", additional_headers=headers, proxy=None, compression=None, max_queue=None
    ) as socket:
        phone.send = socket.send
        async with on_line(phone, aiter(socket)):
            yield phone


@contextlib.asynccontextmanager
async def by_audiosocket(port: int, phone: AsteriskPhone | None = None) -> AsyncIterator[AsteriskPhone]:
    reader, writer = await asyncio.open_connection("127.0.0.1", port)

    async def send(data: Data) -> None:
        assert isinstance(data, bytes)
        if not writer.is_closing():
            writer.write(data)

    async def frames() -> AsyncIterator[Data]:
        while True:
            header = await reader.readexactly(3)
            yield header + await reader.readexactly(int.from_bytes(header[1:]))

    phone = phone or AsteriskPhone()
    phone.send = send
    with contextlib.closing(writer):
        async with on_line(phone, frames()):
            yield phone
