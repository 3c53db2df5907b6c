"""Which way a track is going."""

import itertools
import math
from collections.abc import Callable

from duplex.vision import Box
from duplex_adapters.watcher.tracks import PERSON, Track

Heading = Callable[[Box, Box], bool]  # whether a thing went that way between an earlier box and a later

_SIDE = 0.02
_STEP, _LONG_STEP = 0.7, 0.12  # of the thing's own width, and of the picture's
_NEARER, _NEAR = 1.3, 0.5  # of its width before, and of the picture's height
_FEET_DOWN = 0.12  # of its own height
_CLOSED = 0.25  # of the distance
_JITTER = 0.15  # of its own width


def is_heading(track: Track, heading: Heading) -> bool:
    """Lately. A box may be cut short for a moment, so the last two must agree, if there are more."""
    boxes = [box for _, box in track.path]
    if not (track.has_moved or track.label == PERSON):  # the box of a parked car jitters
        return False
    last = boxes[-1 if len(boxes) < 3 else -2 :]
    return any(all(heading(earlier, box) for box in last) for earlier in boxes[: -len(last)])


def still_since(track: Track) -> float:
    """When it got to where it is, or as far back as its path goes."""
    here = track.box

    def is_here(step: tuple[float, Box]) -> bool:
        return math.dist((step[1].x, step[1].y), (here.x, here.y)) <= _JITTER * here.width

    return min(time for time, _ in itertools.takewhile(is_here, reversed(track.path)))


def backward(heading: Heading) -> Heading:
    return lambda earlier, later: heading(later, earlier)


def rightward(earlier: Box, later: Box) -> bool:
    """Both edges must go, as an arm that is put out moves one. The picture's side holds an edge still."""
    edges = [(earlier.left, later.left), (earlier.right, later.right)]
    steps = [after - before for before, after in edges if min(before, after, 1 - before, 1 - after) > _SIDE]
    enough = min(_STEP * max(earlier.width, later.width), _LONG_STEP)
    return bool(steps) and min(steps) > enough and later.x - earlier.x > abs(later.y - earlier.y) / 2


def toward_camera(earlier: Box, later: Box) -> bool:
    """It grows, and its foot goes down the picture. Standing up does only the first."""
    if later.bottom < 1 - _SIDE or earlier.bottom < 1 - _SIDE - _FEET_DOWN * earlier.height:
        return (
            later.bottom - earlier.bottom > _FEET_DOWN * earlier.height and later.area > 1.05 * earlier.area
        )
    is_whole = min(earlier.left, later.left, 1 - earlier.right, 1 - later.right) > _SIDE
    return (
        is_whole
        and later.height > _NEAR
        and later.area > _NEARER**2 * earlier.area
        and later.width > _NEARER * earlier.width
    )


def toward(place: Box) -> Heading:
    def heading(earlier: Box, later: Box) -> bool:
        before, after = (math.dist((box.x, box.y), (place.x, place.y)) for box in (earlier, later))
        return before - after > max(_CLOSED * before, min(_STEP * later.width, _LONG_STEP))

    return heading
