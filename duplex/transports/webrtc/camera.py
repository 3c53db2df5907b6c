"""The caller's video."""

import asyncio
from collections.abc import Callable
from typing import Any

import av
from aiortc import RTCRtpReceiver
from aiortc.jitterbuffer import JitterBuffer, JitterFrame
from aiortc.mediastreams import MediaStreamError

from duplex.media import Frame

OFF_AFTER_S = 5.0  # a shared screen that does not change still sends a frame each second

_MOST_UNDECODED = 30


async def watch(receiver: RTCRtpReceiver, see: Callable[[Frame | None], None]) -> None:
    """Reads every frame, since aiortc queues them without limit. Only one that a model uses is converted."""
    private: Any = receiver
    private._RTCRtpReceiver__jitter_buffer = _SheddingBuffer(private._RTCRtpReceiver__decoder_queue)
    while True:
        try:
            async with asyncio.timeout(OFF_AFTER_S):
                picture = await receiver.track.recv()
        except TimeoutError:
            see(None)
        except MediaStreamError:
            see(None)
            return
        else:
            assert isinstance(picture, av.VideoFrame)
            see(Frame(picture, max(0.0, picture.time)))


class _SheddingBuffer(JitterBuffer):
    """When the decoder falls behind, drops frames, and asks for a key frame once it has caught up."""

    def __init__(self, undecoded: Any) -> None:
        super().__init__(capacity=512, is_video=True)
        self._undecoded = undecoded
        self._shedding = False

    def add(self, *packet: Any, **options: Any) -> tuple[bool, list[JitterFrame]]:
        wants_key_frame, frames = super().add(*packet, **options)
        was_shedding = self._shedding
        self._shedding = self._undecoded.qsize() > (0 if was_shedding else _MOST_UNDECODED)
        return (False, []) if self._shedding else (wants_key_frame or was_shedding, frames)
