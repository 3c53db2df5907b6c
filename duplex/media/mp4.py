"""Encodes a few seconds of frames as a video that browsers play."""

import io
import math
from collections.abc import Sequence
from fractions import Fraction

import av

from duplex.media.frame import Frame

_MILLISECOND = Fraction(1, 1000)
_SMALL_PIXELS = 320 * 240


def to_mp4(frames: Sequence[Frame], most_bytes: int | None = None) -> bytes:
    """Each shows from its `time`. With `most_bytes`, it is made small and coarse to fit. It blocks."""
    times = [round(((frame.time or 0) - (frames[0].time or 0)) / _MILLISECOND) for frame in frames]
    width, height = frames[0].size
    scale = min(1.0, math.sqrt(_SMALL_PIXELS / (width * height))) if most_bytes else 1.0
    for quality in range(28 if most_bytes else 23, 52, 5):
        with av.open(file := io.BytesIO(), "w", "mp4") as container:
            options = {"preset": "veryfast", "crf": str(quality), "bf": "0", "threads": "1"}
            stream = container.add_stream("libx264", rate=5, options=options)
            assert isinstance(stream, av.VideoStream)
            stream.width, stream.height = (max(2, int(side * scale) // 2 * 2) for side in (width, height))
            stream.time_base = stream.codec_context.time_base = _MILLISECOND
            for time, frame in zip(times, frames, strict=True):
                picture = av.VideoFrame.from_image(frame.image)  # type: ignore[no-untyped-call]
                picture.pts, picture.time_base = time, _MILLISECOND
                container.mux(stream.encode(picture))
            container.mux(stream.encode())
        if file.getbuffer().nbytes <= (most_bytes or math.inf):
            break
    return file.getvalue()
