"""One peer connection, wired to a session."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import replace

from aiortc import RTCConfiguration, RTCPeerConnection, RTCRtpSender, RTCRtpTransceiver, RTCSessionDescription

from duplex.errors import DuplexError, InputError, describe
from duplex.media import Audio
from duplex.realtime.call import Caller, RealtimeCall
from duplex.session.session import DuplexSession
from duplex.transports.webrtc import camera, speaker
from duplex.transports.webrtc.channel import EventChannel
from duplex.transports.webrtc.config import WebRtcConfig
from duplex.transports.webrtc.ice import Sockets
from duplex.transports.webrtc.microphone import OpusMicrophone
from duplex.transports.webrtc.offer import Offer

logger = logging.getLogger(__name__)

PATIENCE_S = 15.0  # for an offer to connect, and for a silent peer. aiortc would wait for ever, and 30 s.
_LAST_EVENTS_S = 0.05


class WebRtcCall:
    def __init__(self, session: DuplexSession, config: WebRtcConfig) -> None:
        self._session = session
        self._config = config
        self._peer = RTCPeerConnection(RTCConfiguration(config.parsed_ice_servers()))
        self._ended = asyncio.Event()
        self._speaker = speaker.OpusSpeaker()
        self._events = EventChannel(self.hang_up)
        self._peer.on("datachannel", self._events.adopt)
        self._peer.on("connectionstatechange", self._on_state_change)

    def hang_up(self) -> None:
        self._ended.set()

    async def hold(
        self, offer: Offer, caller: Caller, reached_at: str, answer: Callable[[str], None]
    ) -> None:
        """Gives the SDP to `answer`, and returns when the call is over and nothing of it is left.

        Raises InputError for a bad offer. `reached_at` is the local address at which it came in.
        """
        try:
            async with self._session as session:
                session.configure(replace(session.config, output_rate=speaker.RATE, lead=speaker.LEAD_S))
                call = RealtimeCall(session, self._events.send, caller, self._speaker)
                sockets = await self._negotiate(offer, reached_at)
                answer(self._peer.localDescription.sdp)
                await self._talk(call, sockets)
        finally:
            await self._peer.close()

    async def _negotiate(self, offer: Offer, reached_at: str) -> Sockets:
        peer, voice = self._peer, self._add_voice() if offer.has_audio else None
        try:
            sdp = offer.with_candidates(bool(self._config.ice_servers))
            await peer.setRemoteDescription(RTCSessionDescription(sdp, "offer"))
            for unused in set(peer.getTransceivers()) - {voice, self._video}:
                unused.direction = "inactive"  # so the caller sends nothing that would go unread
            description = await peer.createAnswer()
        except Exception as error:
            raise InputError(f"the offer was refused: {describe(error)}", code="invalid_offer") from error
        sockets = Sockets(peer, self._config, offer, reached_at)
        await peer.setLocalDescription(description)
        return sockets

    def _add_voice(self) -> RTCRtpTransceiver:
        voice = self._peer.addTransceiver(self._speaker)
        codecs = RTCRtpSender.getCapabilities("audio").codecs
        voice.setCodecPreferences([codec for codec in codecs if codec.name == "opus"])
        OpusMicrophone(self._hear).attach(voice.receiver)
        return voice

    @property
    def _video(self) -> RTCRtpTransceiver | None:
        sent = (t for t in self._peer.getTransceivers() if t.kind == "video" and t.receiver.track)
        return next(sent, None) if self._session.can_see else None

    async def _talk(self, call: RealtimeCall, sockets: Sockets) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(call.relay_events())
            workers = [tasks.create_task(self._receive(call)), tasks.create_task(self._keep_watch(sockets))]
            if self._video:
                workers.append(tasks.create_task(camera.watch(self._video.receiver, self._session)))
            await self._ended.wait()
            for worker in workers:
                worker.cancel()
            await self._session.aclose()
        await asyncio.sleep(_LAST_EVENTS_S)

    async def _receive(self, call: RealtimeCall) -> None:
        while True:
            received = await self._events.receive()
            await (call.report(received) if isinstance(received, DuplexError) else call.receive(received))

    async def _keep_watch(self, sockets: Sockets) -> None:
        clock = asyncio.get_running_loop().time
        count, last_heard = 0, clock()
        while clock() - last_heard < PATIENCE_S:
            await asyncio.sleep(PATIENCE_S / 30)
            if self._peer.connectionState == "connected" and sockets.packets_received != count:
                count, last_heard = sockets.packets_received, clock()
        logger.info("Closing a WebRTC call that %s", "fell silent" if count else "never connected")
        self.hang_up()

    def _hear(self, audio: Audio) -> None:
        if self._ended.is_set():
            return
        # A push-to-talk client may send nothing between turns, and that time is part of none.
        manual = self._session.config.turn_detection is None
        try:
            self._session.push_audio(
                audio.samples[-audio.rate // 2 :] if manual else audio.samples, rate=audio.rate
            )
        except InputError as error:  # a live microphone cannot wait for a commit
            self._session.clear_audio()
            self._events.put(InputError("the input buffer was full, and was cleared", code=error.code))

    def _on_state_change(self) -> None:
        if self._peer.connectionState in ("failed", "closed"):
            self.hang_up()
