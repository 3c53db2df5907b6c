"""The agent's voice, as a paced stream of Opus packets."""

import asyncio
import math
from fractions import Fraction

import av
import numpy as np
from aiortc import MediaStreamTrack

from duplex.media import Audio

RATE = 24_000

_PACKET_S = 0.02
_PACKET_SAMPLES = round(RATE * _PACKET_S)
_PACKET_BYTES = 2 * _PACKET_SAMPLES
_LONGEST_BURST_S = 0.2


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
        self._encoder.options = {"application": "voip", "compression_level": "5"}

    def play(self, audio: Audio) -> None:
        # The session paces what it gives, so sound piles up only if nothing takes it.
        del self._unsent[: -round(_LONGEST_BURST_S / _PACKET_S) * _PACKET_BYTES]
        self._unsent += audio.pcm16()

    def clear(self) -> None:
        self._unsent.clear()

    async def recv(self) -> "av.Packet[av.AudioStream]":
        # Slots are on the loop's clock, so all calls wake together. After a stall the old ones are skipped.
        now = asyncio.get_running_loop().time()
        self._slot += 1
        if now - self._slot * _PACKET_S > _LONGEST_BURST_S:
            self._slot = math.ceil(now / _PACKET_S)
        await asyncio.sleep(self._slot * _PACKET_S - now)
        pcm = bytes(self._unsent[:_PACKET_BYTES]).ljust(_PACKET_BYTES, b"\0")
        del self._unsent[:_PACKET_BYTES]
        frame = av.AudioFrame.from_ndarray(np.frombuffer(pcm, "<i2")[None], "s16", "mono")
        frame.sample_rate, frame.pts = RATE, self._encoded
        self._encoded += _PACKET_SAMPLES
        (packet,) = self._encoder.encode(frame)
        packet.pts, packet.time_base = self._slot * _PACKET_SAMPLES, Fraction(1, RATE)
        return packet
