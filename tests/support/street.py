"""A made-up street of colored boxes, with a detector and an embedder that go by the colors."""

import contextlib

import numpy as np

from duplex import DuplexSession, Frame, as_engine, events
from duplex.vision import Box, Detection, Detector, Embedder
from duplex_adapters.cascade import CascadeAdapter
from tests.support.scenes import frames_of, seer

COLORS = {"person": (230, 20, 20), "blue car": (20, 20, 230), "green car": (20, 230, 20)}
COLORS |= {"door": (230, 230, 20), "keys": (230, 20, 230)}
WIDTH, HEIGHT = 240, 160


def street(*things):
    """Each thing is a name, the left of its box, and optionally its bottom, width and height."""
    pixels = np.full((HEIGHT, WIDTH, 3), 110, np.uint8)
    for thing in filter(None, things):
        name, left, bottom, width, height = (*thing, *(120, 16, 48)[len(thing) - 2 :])
        rows, columns = (
            slice(max(0, round(a)), max(0, round(b)))
            for a, b in ((bottom - height, bottom), (left, left + width))
        )
        pixels[rows, columns] = COLORS[name]
    return pixels


def boxes_of(frame, name):
    mask = (np.abs(np.asarray(frame.image).astype(int) - COLORS[name]) < 60).all(axis=2)
    edges = np.flatnonzero(np.diff(np.r_[0, mask.sum(axis=0) > 2, 0]))
    for left, right in edges.reshape(-1, 2):
        rows = np.flatnonzero(mask[:, left:right].any(axis=1))
        yield Box(
            left / frame.size[0],
            rows[0] / frame.size[1],
            right / frame.size[0],
            (rows[-1] + 1) / frame.size[1],
        )


def shows(frame, words):
    return any(
        name.split()[-1] in words and list(boxes_of(frame, name)) for name in COLORS if _fits(name, words)
    )


def _fits(name, words):
    return not (
        "car" in name and any(color in words and color not in name for color in ("blue", "green", "red"))
    )


class ColorDetector(Detector):
    labels = ("person", "car")

    def __init__(self, score=1.0):
        self.times, self.score = [], score

    async def detect(self, frame):
        self.times.append(frame.time)
        names = ("person", "blue car", "green car")
        return [
            Detection(name.split()[-1], self.score, box) for name in names for box in boxes_of(frame, name)
        ]


class ColorEmbedder(Embedder):
    """A person is upright, sitting or on the floor by the shape of their box."""

    async def embed(self, subject):
        if isinstance(subject, str):
            found = [
                *(name in subject for name in COLORS),
                *(each in subject for each in ("standing", "sitting", "floor")),
            ]
        else:
            shapes = [
                box.width * subject.size[0] / box.height / subject.size[1]
                for box in boxes_of(subject, "person")
            ]
            posture = np.digitize(shapes[0], [0.5, 1.3]) if shapes else -1
            found = [
                *(sum(box.area for box in boxes_of(subject, name)) for name in COLORS),
                *(posture == n for n in range(3)),
            ]
        return np.array(found, np.float32)


def street_seer(**timing):
    def look(request):
        question = request.messages[-1].text
        if question.startswith(("Is there", "Are there")):
            frame = frames_of(request)[0]
            is_down = any(box.width > box.height for box in boxes_of(frame, "person"))
            return "Yes" if (is_down if "lying" in question else shows(frame, question)) else "No"
        names = [name for name in COLORS if list(boxes_of(frames_of(request)[-1], name))]
        return f"There is {' and '.join(names) or 'nothing'}. And more words."

    return seer(look, **{"first_delay": 0, "step": 0} | timing)


@contextlib.asynccontextmanager
async def watching(*instructions, model=None, **senses):
    senses = {"detector": ColorDetector(), "embedder": ColorEmbedder()} | senses
    adapter = CascadeAdapter(as_engine(model or street_seer()), **senses)
    async with DuplexSession(adapter, stt=None, tts=None) as session:
        session.hold_remarks(True)
        for instruction in instructions:
            session.add_watch(instruction)
        yield session


async def play(session, scene, times):
    """As a recording is played. Returns the events."""
    happened = []
    for time in times:
        session.push_frame(Frame(scene(time), float(time)))
        await session.watched()
        happened += session.poll()
    return happened


def alerts_in(happened):
    return [event for event in happened if isinstance(event, events.Alert)]
