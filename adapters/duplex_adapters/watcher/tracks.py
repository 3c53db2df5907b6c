"""Links a detector's boxes, from frame to frame, into the tracks of things."""

import itertools
import math
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from duplex import Frame
from duplex.vision import Box, Detection, Vector

PERSON = "person"

_TO_BEGIN, _SURE = 0.85, 0.99  # a lower score only continues a track
_SAME_THING = 0.6  # of two boxes' union
_PART_OF = 0.9  # of the smaller box
_REACH = 1.0  # in the thing's own sizes, from where it was expected
_GONE_S, _GONE_MISSES = 0.9, 2
# What is lost away from the picture's sides may come out again. If it was going, that may be a door.
_HIDDEN_S, _PASSING_S, _GOING = 6.0, 2.5, 0.4
_SIDE = 0.02
_PATH_S, _LOST_PATH_S = 4.0, 12.0
_MOVED, _GROWN = 0.8, 2.5  # of its own size, and of its area
_MOSTLY = 0.6
_SPECK, _WHOLE_PICTURE = 0.002, 0.8
_MOST_TRACKS = 64


@dataclass(eq=False)
class Track:
    """`first` and `last` are the times of its sightings, and `path` holds those of the last seconds."""

    id: int
    first: float
    start: Box
    colors: Vector
    was_there: bool  # when the video came on
    path: deque[tuple[float, Box]] = field(default_factory=deque)
    votes: Counter[str] = field(default_factory=Counter)
    last: float = 0.0
    misses: int = 0
    good_hits: int = 0
    is_sure: bool = False
    is_gone: bool = False
    _has_strayed: bool = False

    @property
    def label(self) -> str:
        return self.votes.most_common(1)[0][0]

    @property
    def box(self) -> Box:
        return self.path[-1][1]

    @property
    def is_confirmed(self) -> bool:
        """A coat on a chair can score well as a person for ever, but it does not move."""
        return self.is_sure or (self.good_hits > 1 and (self.has_moved or self.label != PERSON))

    @property
    def has_moved(self) -> bool:
        """A track of weak boxes wanders among distant things that stand still."""
        return self._has_strayed and (self.is_sure or self.good_hits >= _MOSTLY * self.votes.total())

    @property
    def is_at_side(self) -> bool:
        return min(self.box.left, 1 - self.box.right) < _SIDE

    @property
    def is_fast(self) -> bool:
        """Whether it goes its own length in a second."""
        (before, earlier), (then, box) = self.path[-min(2, len(self.path))], self.path[-1]
        return math.dist(_center(earlier), _center(box)) > _size(box) * (then - before)

    def may_return(self, time: float) -> bool:
        """Whether it is present, or may be only hidden."""
        went_out = self.has_moved and self.is_at_side
        was_going = math.dist(_center(self.path[0][1]), _center(self.box)) > _GOING * _size(self.box)
        return not self.is_gone or (
            time - self.last < (_PASSING_S if was_going else _HIDDEN_S) and not went_out
        )

    def see(self, time: float, found: Detection, colors: Vector) -> None:
        self.is_sure |= found.score >= _SURE
        self.good_hits += found.score >= _TO_BEGIN
        if time - self.last > _LOST_PATH_S:
            self.path.clear()
        self.path.append((time, found.box))
        while self.path[0][0] < time - _PATH_S and len(self.path) > 2:
            self.path.popleft()
        self.votes[found.label] += 1
        self.colors = (self.colors + colors) / 2
        self.last, self.misses, self.is_gone = time, 0, False
        self._has_strayed |= math.dist(_center(self.start), _center(found.box)) > _MOVED * max(
            _size(found.box), _size(self.start)
        )
        self._has_strayed |= not 1 / _GROWN < found.box.area / self.start.area < _GROWN and self.is_sure

    def cost(self, time: float, found: Detection, colors: Vector) -> float:
        """Under 1 if it may be this. Only a person's label is steady enough to count."""
        if (found.label == PERSON) != (self.label == PERSON):
            return math.inf
        (before, earlier), (then, box) = self.path[-min(2, len(self.path))], self.path[-1]
        here, size = _center(found.box), max(_size(box), _size(found.box))
        onward = min(time - then, 1.0) / (then - before) if then > before else 0.0
        expected = (box.x + (box.x - earlier.x) * onward, box.y + (box.y - earlier.y) * onward)
        distance = min(math.dist(here, expected), math.dist(here, _center(box)) + size / 5)
        reach = _REACH * size * (1 + min(time - then, 2.0) * (1 if onward else 3))
        unlike = float(np.abs(colors - self.colors).sum()) / 2
        return distance / reach + 0.8 * unlike + 0.15 * abs(math.log(found.box.area / box.area))


class Tracker:
    def __init__(self) -> None:
        self._ids = itertools.count()
        self._tracks: list[Track] = []
        self._is_new = True

    @property
    def present(self) -> list[Track]:
        """With those that were missed only just now."""
        return [track for track in self._tracks if track.is_confirmed and not track.is_gone]

    @property
    def is_settled(self) -> bool:
        """Whether another look at the same picture could change nothing."""
        return all(
            each.is_gone or not each.misses for each in self.present if each.label == PERSON or each.has_moved
        )

    @property
    def is_hurried(self) -> bool:
        """Whether something has just come, or goes so fast that it could be lost."""
        seen = [each for each in self._tracks if not each.misses]
        return any(
            (each.is_fast and each.has_moved)
            or (len(each.path) == 1 and each.is_at_side and not each.was_there)
            for each in seen
        )

    def update(self, time: float, detections: Sequence[tuple[Detection, Vector]]) -> None:
        unmatched, unseen = dict(enumerate(detections)), set(self._tracks)
        costs = [
            (cost + 0.2 * track.is_gone, track.id, index, track)
            for track in self._tracks
            for index, detection in unmatched.items()
            if (cost := track.cost(time, *detection)) < 1
        ]
        for _, _, index, track in sorted(costs, key=lambda each: each[:3]):
            if track in unseen and index in unmatched:
                unseen.remove(track)
                track.see(time, *unmatched.pop(index))
        for track in unseen:
            track.misses += 1
            track.is_gone = track.misses >= _GONE_MISSES and time - track.last >= _GONE_S
        self._tracks = [track for track in self._tracks if _is_kept(track, time)]
        for found, colors in unmatched.values():
            if found.score >= _TO_BEGIN and len(self._tracks) < _MOST_TRACKS:
                self._tracks.append(track := Track(next(self._ids), time, found.box, colors, self._is_new))
                track.see(time, found, colors)
        self._is_new = False


def distinct(frame: Frame, detections: Sequence[Detection]) -> list[tuple[Detection, Vector]]:
    """One box for each thing, with the share of each color in its middle. It blocks."""
    kept: list[Detection] = []
    for found in sorted(detections, key=lambda each: -each.score):
        is_thing = found.label == PERSON or _SPECK < found.box.area < _WHOLE_PICTURE
        if is_thing and not (any(_repeats(found, other) for other in kept)):
            kept.append(found)
    return [(found, _colors(frame, found.box)) for found in kept]


def _repeats(found: Detection, surer: Detection) -> bool:
    if (found.label == PERSON) != (surer.label == PERSON):
        return False
    shared, areas = found.box.overlap(surer.box), (found.box.area, surer.box.area)
    is_part = found.label == surer.label and found.score < _SURE and shared > _PART_OF * min(areas)
    return is_part or shared > _SAME_THING * (sum(areas) - shared)


def _colors(frame: Frame, box: Box) -> Vector:
    (width, height), across, down = frame.size, box.width / 5, box.height / 8
    middle = (
        (box.left + across) * width,
        (box.top + down) * height,
        (box.right - across) * width,
        (box.bottom - down) * height,
    )
    levels = np.asarray(frame.image.resize((8, 16), box=middle)).reshape(-1, 3) // 43
    counts = np.stack([np.bincount(channel, minlength=6) for channel in levels.T]).ravel()
    shares: Vector = (counts / counts.sum()).astype(np.float32)
    return shares


def _is_kept(track: Track, time: float) -> bool:
    return track.may_return(time) if track.is_confirmed else track.misses < _GONE_MISSES


def _center(box: Box) -> tuple[float, float]:
    return box.x, box.y


def _size(box: Box) -> float:
    return math.sqrt(box.area)
