"""A call's video: its newest frame, a few before it, and its clock."""

import asyncio
from collections import deque

from duplex.media import Frame

_EARLIER_FRAMES = 3
_APART_S = 1.0
_STALE_S = 15.0


class Video:
    """The clock follows the frames' own times. Where they have none, or start over, it follows the loop's."""

    def __init__(self) -> None:
        self.frame: Frame | None = None
        self.since = 0.0  # when it last came on
        self.has_camera, self.fresh_until = False, 0.0
        self._clock = asyncio.get_running_loop().time
        self._time = 0.0
        self._arrived: float | None = None
        self._earlier: deque[tuple[float, Frame]] = deque(maxlen=_EARLIER_FRAMES + 1)

    @property
    def time(self) -> float:
        if self.frame or self._arrived is None:
            return self._time
        return self._time + self._clock() - self._arrived

    @property
    def recent(self) -> tuple[Frame, ...]:
        """About a second apart, and ending with the newest."""
        return (*(frame for _, frame in list(self._earlier)[:-1]), self.frame) if self.frame else ()

    @property
    def is_stale(self) -> bool:
        """Whether its frame is too old to show what is there."""
        return bool(self.frame and self._clock() > self.fresh_until)

    def show(self, frame: Frame) -> None:
        self.fresh_until = self._clock() + _STALE_S
        if frame is self.frame and frame.time is not None:  # the same moment again
            return
        now, before = self._clock(), self.frame.time if self.frame else None
        if self._arrived is None:
            self._time = frame.time or 0.0
        elif frame.time is not None and before is not None and frame.time > before:
            self._time += frame.time - before
        else:
            self._time += now - self._arrived
        self.since = self.since if self.frame else self._time
        self.frame, self._arrived, self.has_camera = frame, now, True
        if not self._earlier or self._time - self._earlier[-1][0] >= _APART_S:
            self._earlier.append((self._time, frame))

    def stop(self) -> None:
        self.frame = None
        self._earlier.clear()
