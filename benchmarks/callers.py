"""Clients with a simulated microphone, that note when sound arrives. Both stay on loopback."""

import asyncio
import base64
import contextlib
import itertools
import json
import time
from collections.abc import AsyncIterator
from fractions import Fraction
from typing import Any, Literal
from unittest import mock

import aiohttp
import av
import numpy as np
from aiortc import MediaStreamTrack, RTCConfiguration, RTCPeerConnection, RTCSessionDescription
from PIL import Image

from benchmarks.clips import Clip
from duplex import Audio
from duplex.client import RATE, RealtimeClient
from duplex.media.audio import NO_SAMPLES, Resampler, Samples
from duplex.media.pcm import PcmDecoder, encode
from duplex.transports.webrtc.microphone import OpusMicrophone

WireEncoding = Literal["pcm16", "pcmu"]

_CHUNK = RATE // 50
_G711_RATE = 8_000
_AUDIBLE = 0.01
_PATIENCE_S = 120


def now() -> float:
    return asyncio.get_running_loop().time()


class Caller:
    """What all the clients share. Times are `now()`."""

    def __init__(self) -> None:
        self.events: list[dict[str, Any]] = []
        self.arrivals: list[tuple[float, Audio]] = []
        self._unsent = NO_SAMPLES
        self._spoken = asyncio.Event()
        self._next_chunk = 0.0

    async def say(self, clip: Clip) -> float:
        """Returns the moment at which its last sound was sent."""
        self._unsent = clip.audio.samples[: round(clip.voiced[1] * RATE)]
        self._spoken.clear()
        await self._spoken.wait()
        return now()

    async def capture(self) -> Samples:
        """The microphone's next 20 ms, when they have passed."""
        self._next_chunk = (self._next_chunk or now()) + _CHUNK / RATE
        await asyncio.sleep(self._next_chunk - now())
        chunk, self._unsent = self._unsent[:_CHUNK], self._unsent[_CHUNK:]
        if not len(self._unsent):
            self._spoken.set()
        return np.pad(chunk, (0, _CHUNK - len(chunk)))

    def hear(self, audio: Audio) -> None:
        self.arrivals.append((now(), audio))

    def sounds(self, since: float = 0.0) -> list[float]:
        """When each packet with sound in it arrived."""
        return [at for at, audio in self.arrivals if at > since and np.abs(audio.samples).max() > _AUDIBLE]

    def of(self, kind: str) -> list[dict[str, Any]]:
        return [event for event in self.events if event["type"] == kind]

    async def until(self, kind: str, count: int = 1) -> dict[str, Any]:
        async with asyncio.timeout(_PATIENCE_S):
            while len(self.of(kind)) < count:  # noqa: ASYNC110
                await asyncio.sleep(0.02)
        return self.of(kind)[count - 1]


class SocketCaller(Caller):
    """`encoding` is the format that the session has been set to."""

    def __init__(self, client: RealtimeClient, encoding: WireEncoding = "pcm16") -> None:
        super().__init__()
        self.client = client
        self._encoding = encoding
        self._rate = RATE if encoding == "pcm16" else _G711_RATE
        self._decoder = PcmDecoder()

    async def converse(self) -> None:
        """Runs until it is cancelled, or the connection is lost."""
        async with asyncio.TaskGroup() as group:
            group.create_task(self._send())
            async for event in self.client:
                await self.receive(event)

    async def receive(self, event: dict[str, Any]) -> None:
        self.events.append(event)
        if event["type"] == "response.output_audio.delta":
            sound = base64.b64decode(event.pop("delta"))
            self.hear(Audio(self._decoder.decode(sound, self._encoding), self._rate))

    async def _send(self) -> None:
        resampler = Resampler(self._rate)
        while True:
            sound = Audio(resampler.push(Audio(await self.capture(), RATE)), self._rate)
            data = base64.b64encode(encode(sound, self._encoding)).decode()
            await self.client.send("input_audio_buffer.append", audio=data)


@contextlib.asynccontextmanager
async def by_websocket(address: str) -> AsyncIterator[Caller]:
    async with RealtimeClient(address) as client, asyncio.TaskGroup() as group:
        caller = SocketCaller(client)
        call = group.create_task(caller.converse())
        yield caller
        call.cancel()


class RtcCaller(Caller):
    """An aiortc peer. Its packets are timed as they come, before any jitter buffer."""

    def __init__(self, camera: "Camera | None" = None) -> None:
        super().__init__()
        self.peer = RTCPeerConnection(RTCConfiguration([]))
        self.voice = self.peer.addTransceiver(_Microphone(self))
        OpusMicrophone(self.hear).attach(self.voice.receiver)
        if camera:
            video = self.peer.addTransceiver(camera, "sendonly")
            codecs = video.sender.getCapabilities("video").codecs
            video.setCodecPreferences([codec for codec in codecs if codec.name == camera.codec])
        self.open_channel()

    def open_channel(self) -> None:
        self.channel = self.peer.createDataChannel("oai-events")
        self.channel.on("message", lambda message: self.events.append(json.loads(message)))

    async def offer(self) -> str:
        with mock.patch("aioice.ice.get_host_addresses", return_value=["127.0.0.1"]):
            await self.peer.setLocalDescription()
        return self.peer.localDescription.sdp

    async def accept(self, answer: str, greeting: str = "session.created") -> None:
        await self.peer.setRemoteDescription(RTCSessionDescription(answer, "answer"))
        await self.until(greeting)

    def send(self, kind: str, /, **fields: object) -> None:
        self.channel.send(json.dumps({"type": kind, **fields}))


@contextlib.asynccontextmanager
async def by_webrtc(address: str, camera: "Camera | None" = None) -> AsyncIterator[RtcCaller]:
    caller = RtcCaller(camera)
    try:
        url = f"{address}/v1/realtime/calls?duplex=1"
        async with aiohttp.request("POST", url, data=await caller.offer(), raise_for_status=True) as response:
            await caller.accept(await response.text())
        yield caller
    finally:
        await caller.peer.close()


@contextlib.asynccontextmanager
async def by_live_webrtc(address: str) -> AsyncIterator[RtcCaller]:
    caller = RtcCaller()
    try:
        body = {"session": {"model": "any"}, "transport": {"type": "webrtc", "sdp": await caller.offer()}}
        async with aiohttp.request(
            "POST", f"{address}/v1/live/sessions", json=body, raise_for_status=True
        ) as response:
            await caller.accept((await response.json())["transport"]["sdp"], "session.started")
        yield caller
    finally:
        await caller.peer.close()


class _Microphone(MediaStreamTrack):
    kind = "audio"

    def __init__(self, caller: Caller) -> None:
        super().__init__()
        self._caller = caller
        self.starts = itertools.count(0, _CHUNK)

    async def recv(self) -> av.AudioFrame:
        pcm = np.frombuffer(Audio(await self._caller.capture(), RATE).pcm16(), "<i2")
        frame = av.AudioFrame.from_ndarray(pcm[None], "s16", "mono")
        frame.sample_rate, frame.pts, frame.time_base = RATE, next(self.starts), Fraction(1, RATE)
        return frame


class Camera(MediaStreamTrack):
    """Pans over a picture at 30 frames a second. One second is encoded beforehand, so it costs no CPU."""

    kind = "video"

    def __init__(self, picture: Image.Image, codec: str = "VP8") -> None:
        super().__init__()
        self.codec = codec
        self.filming = True
        self.sent = 0
        self._began = 0.0
        encoder: Any = av.CodecContext.create({"VP8": "libvpx", "H264": "libx264"}[codec], "w")
        encoder.width, encoder.height, encoder.pix_fmt = picture.width, picture.height, "yuv420p"
        encoder.time_base, encoder.bit_rate = Fraction(1, 30), 1_000_000
        encoder.options = {"deadline": "realtime"} if codec == "VP8" else {"profile": "baseline"}
        packets = []
        for step in range(30):
            frame = av.VideoFrame.from_ndarray(np.roll(np.asarray(picture), step, axis=1), "rgb24")
            frame.pts = step
            packets += encoder.encode(frame)
        self._packets = itertools.cycle([bytes(packet) for packet in packets + encoder.encode(None)])

    async def recv(self) -> "av.Packet[Any]":
        self._began = self._began or time.monotonic()
        while True:
            await asyncio.sleep(1 / 30 - (time.monotonic() - self._began) % (1 / 30))
            if self.filming:
                break
        packet: av.Packet[Any] = av.Packet(next(self._packets))
        packet.pts, packet.time_base = round((time.monotonic() - self._began) * 90_000), Fraction(1, 90_000)
        self.sent += 1
        return packet
