"""A peer connection as a carrier."""

import asyncio
from typing import Any

from aiortc import RTCConfiguration, RTCPeerConnection, RTCRtpSender, RTCRtpTransceiver, RTCSessionDescription

from duplex.endings import Ending
from duplex.errors import InputError, describe
from duplex.media import Audio
from duplex.transports.carrier import Carrier, Receiver
from duplex.transports.webrtc import camera
from duplex.transports.webrtc.channel import EventChannel
from duplex.transports.webrtc.config import WebRtcConfig
from duplex.transports.webrtc.ice import Sockets
from duplex.transports.webrtc.microphone import OpusMicrophone
from duplex.transports.webrtc.offer import Offer
from duplex.transports.webrtc.speaker import OpusSpeaker

PATIENCE_S = 15.0  # for an offer to connect, and for a silent peer. aiortc would wait for ever, and 30 s.
_LAST_EVENTS_S = 0.05


class PeerCarrier(Carrier):
    """`reached_at` is the local address at which the offer came in. `channel` labels the data channel."""

    transport = "webrtc"
    speaker: OpusSpeaker

    def __init__(self, offer: Offer, config: WebRtcConfig, reached_at: str, channel: str) -> None:
        self.speaker = OpusSpeaker()
        self._offer, self._config, self._reached_at = offer, config, reached_at
        self._peer = RTCPeerConnection(RTCConfiguration(config.parsed_ice_servers()))
        self._ending: asyncio.Future[Ending] = asyncio.get_running_loop().create_future()
        self._events = EventChannel(channel, self._end)
        self._peer.on("datachannel", self._events.adopt)
        self._peer.on("connectionstatechange", self._on_state_change)
        self._receiver: Receiver | None = None
        self._sockets: Sockets

    @property
    def answer(self) -> str:
        return self._peer.localDescription.sdp

    async def open(self, wants_video: bool) -> None:
        self._wants_video = wants_video
        peer, voice = self._peer, self._add_voice() if self._offer.has_audio else None
        try:
            sdp = self._offer.with_candidates(bool(self._config.ice_servers))
            await peer.setRemoteDescription(RTCSessionDescription(sdp, "offer"))
            for unused in set(peer.getTransceivers()) - {voice, self._video}:
                unused.direction = "inactive"  # so the caller sends nothing that would go unread
            description = await peer.createAnswer()
        except Exception as error:
            raise InputError(f"the offer was refused: {describe(error)}", code="invalid_offer") from error
        self._sockets = Sockets(peer, self._config, self._offer, self._reached_at)
        await peer.setLocalDescription(description)

    async def comes_up(self) -> bool:
        either: tuple[asyncio.Future[Any], ...] = (self._events.opened, self._ending)
        await asyncio.wait(either, timeout=PATIENCE_S, return_when=asyncio.FIRST_COMPLETED)
        return self._events.opened.done() and not self._ending.done()

    def give_up(self) -> None:
        self._end(Ending.LOST)

    async def send(self, message: str | bytes) -> None:
        self._events.send(message)

    async def read(self, receiver: Receiver) -> Ending:
        self._receiver = receiver
        async with asyncio.TaskGroup() as tasks:
            workers = [tasks.create_task(self._receive(receiver)), tasks.create_task(self._keep_watch())]
            if self._video:
                workers.append(tasks.create_task(camera.watch(self._video.receiver, receiver.see)))
            ending = await self._ending  # cancelling this also ends what is heard
            for worker in workers:
                worker.cancel()
        return ending

    async def close(self, ending: Ending) -> None:
        self._end(ending)
        try:
            if self._peer.connectionState == "connected":
                await asyncio.sleep(_LAST_EVENTS_S)
        finally:
            await self._peer.close()

    def _end(self, ending: Ending) -> None:
        if not self._ending.done():
            self._ending.set_result(ending)

    def _add_voice(self) -> RTCRtpTransceiver:
        voice = self._peer.addTransceiver(self.speaker)
        codecs = RTCRtpSender.getCapabilities("audio").codecs
        voice.setCodecPreferences([codec for codec in codecs if codec.name == "opus"])
        OpusMicrophone(self._hear).attach(voice.receiver)
        return voice

    @property
    def _video(self) -> RTCRtpTransceiver | None:
        sent = (t for t in self._peer.getTransceivers() if t.kind == "video" and t.receiver.track)
        return next(sent, None) if self._wants_video else None

    async def _receive(self, receiver: Receiver) -> None:
        while True:
            await receiver.receive(await self._events.receive())

    async def _keep_watch(self) -> None:
        clock = asyncio.get_running_loop().time
        count, last_heard = 0, clock()
        while clock() - last_heard < PATIENCE_S:
            await asyncio.sleep(PATIENCE_S / 30)
            if self._peer.connectionState == "connected" and self._sockets.packets_received != count:
                count, last_heard = self._sockets.packets_received, clock()
        self._end(Ending.LOST if count or self._events.opened.done() else Ending.NEVER_CONNECTED)

    def _hear(self, audio: Audio) -> None:
        if self._receiver and not self._ending.done():
            self._receiver.hear(audio)

    def _on_state_change(self) -> None:
        if (state := self._peer.connectionState) in ("failed", "closed"):
            self._end(Ending.HUNG_UP if state == "closed" else Ending.LOST)
