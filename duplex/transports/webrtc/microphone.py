"""The caller's voice: RTP packets in, an unbroken stream of sound out."""

from collections.abc import Callable

import av
import numpy as np
from aiortc import RTCRtpReceiver
from aiortc.rtp import RtpPacket

from duplex.media import Audio
from duplex.media.audio import Samples, samples_in
from duplex.media.pcm import to_mono

RATE = 48_000  # Opus's RTP clock

_MOST_HELD = 2  # packets that wait for an earlier one, before that is given up
_WOBBLE = RATE // 400  # under Opus's shortest frame: a sender that stamps by a clock is off by this

# Past either of these, the sender has restarted its clock.
_LONGEST_GAP = 15 * RATE
_MOST_LATE = 10


class OpusMicrophone:
    """Takes the place of aiortc's jitter buffer, which holds 80 ms and stalls 260 ms on one lost packet.

    The session counts time in samples and needs no steady beat. So a packet in order is passed on
    at once, and what is lost or not sent becomes as much silence.
    """

    def __init__(self, hear: Callable[[Audio], None]) -> None:
        self._hear = hear
        self._decoder = av.CodecContext.create("libopus", "r")
        self._decoder.layout, self._decoder.sample_rate = "mono", RATE
        self._late_in_a_row = 0
        self._held: dict[int, bytes] = {}
        self._next: int | None = None  # the timestamp at which the sound so far ends

    def attach(self, receiver: RTCRtpReceiver) -> None:
        receiver._RTCRtpReceiver__jitter_buffer = self  # type: ignore[attr-defined]

    def add(self, packet: RtpPacket, retransmitted: bool = False) -> tuple[bool, list[object]]:
        """As aiortc calls a jitter buffer. No frames go back, so its decoder and queue stay idle."""
        if packet.timestamp == self._next and not self._held:
            self._take(packet.timestamp, packet.payload, 0)
        elif packet.payload:
            lost_track = self._next is None or self._late_in_a_row > _MOST_LATE
            if lost_track or abs(self._ahead(packet.timestamp)) > _LONGEST_GAP:
                self._next, self._held = packet.timestamp, {}
            self._held[packet.timestamp] = packet.payload
            self._release()
        return False, []

    def _release(self) -> None:
        while self._held:
            timestamp = min(self._held, key=self._ahead)
            gap = self._ahead(timestamp)
            gap = 0 if abs(gap) < _WOBBLE else gap
            if gap > 0 and len(self._held) <= _MOST_HELD:
                return
            self._take(timestamp, self._held.pop(timestamp), gap)

    def _take(self, timestamp: int, payload: bytes, gap: int) -> None:
        self._late_in_a_row = self._late_in_a_row + 1 if gap < 0 else 0
        if gap >= 0 and payload and (samples := self._decode(payload)) is not None:
            self._next = timestamp + len(samples)
            self._hear(Audio(np.pad(samples, (gap, 0)) if gap else samples, RATE))

    def _ahead(self, timestamp: int) -> int:
        assert self._next is not None
        return (timestamp - self._next + 2**31) % 2**32 - 2**31

    def _decode(self, payload: bytes) -> Samples | None:
        try:
            (frame,) = self._decoder.decode(av.Packet(payload))
        except (av.FFmpegError, ValueError):
            return None
        return to_mono(samples_in(frame, np.int16))
