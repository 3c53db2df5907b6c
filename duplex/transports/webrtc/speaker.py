"""The agent's voice, as a paced stream of Opus packets."""

import asyncio
import math
from fractions import Fraction

import av
from aiortc import MediaStreamTrack

from duplex.media import Audio
from duplex.media.audio import as_frame

RATE = 24_000

_PACKET_S = 0.02
_PACKET_SAMPLES = round(RATE * _PACKET_S)
_PACKET_BYTES = 2 * _PACKET_SAMPLES
_LONGEST_BURST_S = 0.2
_SILENCES_ENCODED = 25  # by then the encoder's packets have nothing of the last sound, and one is repeated
_CLOCK_RATE = 48_000  # RTP's for Opus, so that aiortc need not convert
_TIME_BASE = Fraction(1, _CLOCK_RATE)


class OpusSpeaker(MediaStreamTrack):
    """Sends silence between replies, which keeps the listener's jitter buffer settled.

    It encodes on the loop, in a fraction of a millisecond. Given frames, aiortc would encode on the
    default executor, where anything else can hold them up.
    """

    kind = "audio"
    rate = RATE
    lead = 0.08  # what the session keeps in hand here, to ride out a late tick

    def __init__(self) -> None:
        super().__init__()
        self._unsent = bytearray()
        self._slot = 0
        self._encoded = 0
        self._encoder = av.CodecContext.create("libopus", "w")
        self._encoder.format, self._encoder.layout, self._encoder.sample_rate = "s16", "mono", RATE
        self._encoder.bit_rate = 48_000
        # At this rate, the mode for music is truer to a voice than that for speech, at a third of the work.
        self._encoder.options = {"application": "audio", "compression_level": "2"}
        self._silences, self._payload = 0, b""

    def play(self, audio: Audio) -> None:
        # The session paces what it gives, so sound piles up only if nothing takes it.
        del self._unsent[: -round(_LONGEST_BURST_S / _PACKET_S) * _PACKET_BYTES]
        self._unsent += audio.pcm16()

    def clear(self) -> None:
        self._unsent.clear()

    async def recv(self) -> "av.Packet[av.stream.Stream]":
        # Slots are on the loop's clock, so all calls wake together. After a stall the old ones are skipped.
        now = asyncio.get_running_loop().time()
        self._slot += 1
        if now - self._slot * _PACKET_S > _LONGEST_BURST_S:
            self._slot = math.ceil(now / _PACKET_S)
        await asyncio.sleep(self._slot * _PACKET_S - now)
        self._silences = 0 if self._unsent else self._silences + 1
        if self._silences <= _SILENCES_ENCODED:
            self._payload = self._encode()
        packet = av.Packet(self._payload)
        packet.pts, packet.time_base = self._slot * _PACKET_SAMPLES * _CLOCK_RATE // RATE, _TIME_BASE
        return packet

    def _encode(self) -> bytes:
        pcm = bytes(self._unsent[:_PACKET_BYTES]).ljust(_PACKET_BYTES, b"\0")
        del self._unsent[:_PACKET_BYTES]
        frame = as_frame(pcm, "s16", _PACKET_SAMPLES, RATE)
        frame.pts, self._encoded = self._encoded, self._encoded + _PACKET_SAMPLES
        (packet,) = self._encoder.encode(frame)
        return bytes(packet)
