"""What a camera has seen: every thing that was tracked, and the frames that are most worth keeping."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

from duplex import Frame
from duplex.vision import Box, Vector
from duplex_adapters.watcher.change import Sketch, changed_share
from duplex_adapters.watcher.tracks import Track

_MOST_MOMENTS, _MOST_VISITS = 500, 10_000
_PIXELS = 512 * 384
_APART_S, _NEW_THING_APART_S = 0.9, 0.4
_SAME_PICTURE = 0.003
_GLIMPSE_S = 0.7
_ONLY_SIGHTING_S = 600.0  # what it is worth to be the one frame of a thing, in seconds of a gap


@dataclass(eq=False, slots=True)
class Visit:
    """What is kept of a track."""

    label: str
    first: float
    last: float
    was_there: bool
    has_moved: bool = False
    has_left: bool = False
    is_sparse: bool = False  # the looks were far apart

    @property
    def is_clear(self) -> bool:
        """Not a glimpse, which is more often a second box on the same thing."""
        return self.last - self.first >= _GLIMPSE_S or self.is_sparse or not self.has_left


@dataclass(eq=False)
class Moment:
    """`frame` showed what was there from `time` on, `until` the picture changed."""

    time: float
    until: float
    frame: Frame
    boxes: dict[Visit, Box]
    vector: Vector | None = None

    def seconds_from(self, time: float) -> float:
        return max(self.time - time, time - self.until, 0)


class Memory:
    """When it is full, frames go from where they are densest, so the first minute lasts too."""

    def __init__(self) -> None:
        self.moments: list[Moment] = []
        self.visits: deque[Visit] = deque()
        self.has_forgotten = False  # some visits
        self._noted_at = math.inf
        self._open: dict[Track, Visit] = {}
        self._sketch: Sketch | None = None

    async def note(self, time: float, frame: Frame, sketch: Sketch, tracks: Sequence[Track]) -> None:
        self._follow(time, tracks)
        boxes = {self._open[track]: track.box for track in tracks if not track.misses}
        if self.moments and self._sketch is not None:
            last = self.moments[-1]
            is_new = any(visit.first > last.time for visit in boxes)
            if time - last.time < (_NEW_THING_APART_S if is_new else _APART_S):
                return
            if not is_new and changed_share(sketch, self._sketch) <= _SAME_PICTURE:
                last.until = time
                return
        small = await frame.compact(_PIXELS)
        small.time, self._sketch = time, sketch
        self.moments.append(Moment(time, time, small, boxes))
        if len(self.moments) > _MOST_MOMENTS:
            del self.moments[min(range(1, _MOST_MOMENTS), key=self._worth)]

    def unembedded(self) -> list[Moment]:
        return [each for each in self.moments if each.vector is None]

    def interrupt(self) -> None:
        """The video stopped for a while, which the last frame must not be taken to cover."""
        self._sketch = None

    def _follow(self, time: float, tracks: Sequence[Track]) -> None:
        for track in tracks:
            if track not in self._open:
                self._open[track] = visit = Visit(track.label, track.first, track.last, track.was_there)
                self.visits.append(visit)
        for track, visit in list(self._open.items()):
            visit.label, visit.has_moved, visit.has_left = track.label, track.has_moved, track.is_gone
            visit.last = track.last if track.misses else time
            visit.is_sparse |= time - self._noted_at > 2 * _GLIMPSE_S
            if not track.may_return(time) or not track.is_confirmed:
                del self._open[track]
        self._noted_at = time
        while len(self.visits) > _MOST_VISITS:
            self.visits.popleft()
            self.has_forgotten = True

    def _worth(self, index: int) -> float:
        before, moment, after = self.moments[index - 1 : index + 2]
        is_only = any(
            visit.has_moved and visit not in before.boxes and visit not in after.boxes
            for visit in moment.boxes
        )
        return after.time - before.until + _ONLY_SIGHTING_S * is_only
