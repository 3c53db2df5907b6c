"""Made-up video, and stand-in models that look at its pixels."""

import asyncio
import re
from fractions import Fraction

import av
import numpy as np

from duplex import Frame
from tests.support.fakes import FakeModel

ENTERS = "Tell me when someone comes in"

_ROOM = np.random.default_rng(0).integers(50, 150, (6, 8, 1)).repeat(24, 0).repeat(24, 1).repeat(3, 2)


def room(visitor=0.0, at=60, exposure=1.0):
    """Gray tiles, 192 by 144. The visitor is a red bar, and `visitor` its opacity."""
    pixels = _ROOM.astype(float)
    pixels[40:130, at : at + 24] += visitor * (np.array([220, 30, 30]) - pixels[40:130, at : at + 24])
    return np.clip(pixels * exposure, 0, 255).astype(np.uint8)


def has_visitor(frame):
    pixels = np.asarray(frame.image).astype(int)
    return (pixels[..., 0] > 2 * pixels[..., 1] + 20).mean() > 0.02


def frames_of(request):
    return [part for message in request.messages for part in message.parts if isinstance(part, Frame)]


def is_look(request):
    return request.messages[-1].text.startswith("Is there")


def is_plan(request):
    return request.messages[0].text.startswith("Restate")


def restated(text):
    """As a chat model would. Words with a semicolon are their own restatement."""
    plans = {ENTERS: "1 person; comes in", "Tell me when someone leaves": "1 person; leaves"}
    return text if ";" in text or text == "commentary" else plans.get(text, "I cannot say.")


def lookout(**timing):
    """A vision model that knows the visitor, for the cascade."""
    return seer(lambda request: "Yes" if has_visitor(frames_of(request)[0]) else "No", **timing)


def seer(look, **timing):
    """A model that restates instructions and chats, and leaves questions about frames to `look`."""

    def answer(request):
        if is_plan(request):
            return restated(request.messages[-1].text)
        return look(request) if request.priority and frames_of(request) else "Here is the answer."

    return FakeModel(answer, **timing)


def told_time(request):
    return float(re.findall(r"<([\d.]+) seconds>", request.messages[-1].text)[-1])


def is_summary(request):
    return "written record" in request.messages[0].text


async def film(session, scene, seconds, rate=1):
    """Live: `scene` gives the picture at each time, and nothing waits for the model."""
    for count in range(round(seconds * rate)):
        session.push_frame(Frame(scene(count / rate), count / rate))
        await asyncio.sleep(1 / rate)


def record(file, scene, times, codec="libx264", rotation=0, pix_fmt="yuv420p", mirrored=False, aspect=1):
    """A video file with a picture at each of `times`."""
    height, width, _ = scene(0).shape
    with av.open(file, "w") as container:
        stream = container.add_stream(codec, rate=1000, width=width, height=height, pix_fmt=pix_fmt)
        stream.set_display_rotation(rotation, hflip=mirrored)
        stream.codec_context.sample_aspect_ratio = Fraction(aspect)
        for time in times:
            picture = av.VideoFrame.from_ndarray(np.ascontiguousarray(scene(time)))
            picture.pts = round(time * 1000)
            container.mux(stream.encode(picture))
        container.mux(stream.encode(None))
    return str(file)
