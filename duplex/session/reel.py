"""The last seconds of a video that is being watched, and the clips that are cut from them."""

import asyncio
from collections import deque

from duplex.events import Alert, AlertClip
from duplex.media import Frame
from duplex.media.mp4 import to_mp4
from duplex.runtime.lanes import CLIP_LANE
from duplex.session.log import EventLog
from duplex.session.tasks import Tasks

_PIXELS = 640 * 360
_APART_S, _KEPT_S = 0.19, 30.0
_BEFORE_S, _AFTER_S = 4.0, 3.0
_PREVIEW_BYTES = 45_000  # as base64, it fits the smallest limit of a data channel


class Reel:
    def __init__(self, log: EventLog, tasks: Tasks) -> None:
        self._log, self._tasks = log, tasks
        self._frames: deque[Frame] = deque()
        self._waiting: deque[Alert] = deque()
        self._encoding: set[asyncio.Task[None]] = set()

    @property
    def frames(self) -> tuple[Frame, ...]:
        return tuple(self._frames)

    async def add(self, frame: Frame, time: float) -> None:
        if self._frames and time < (self._frames[-1].time or 0) + _APART_S:
            return
        small = await frame.compact(_PIXELS)
        small.time = time
        self._frames.append(small)
        while self._waiting and time >= self._waiting[0].time + _AFTER_S:
            self._cut(self._waiting.popleft())
        while (self._frames[0].time or 0) < time - _KEPT_S:
            self._frames.popleft()

    def clip(self, alert: Alert) -> None:
        """An AlertClip follows, once the video has gone on for a little, or has stopped."""
        self._waiting.append(alert)

    def stop(self) -> None:
        while self._waiting:
            self._cut(self._waiting.popleft())
        self._frames.clear()

    async def encoded(self) -> None:
        if self._encoding:
            await asyncio.wait(self._encoding)

    def _cut(self, alert: Alert) -> None:
        async def encode() -> None:
            preview = await CLIP_LANE.run(lambda: to_mp4(frames, _PREVIEW_BYTES))
            self._log.append(AlertClip(alert.id, frames, preview))

        frames = tuple(
            each for each in self._frames if -_BEFORE_S <= (each.time or 0) - alert.time <= _AFTER_S
        )
        frames = frames or (alert.frame,)  # its look outlasted the reel
        self._encoding.add(task := self._tasks.spawn(encode()))
        task.add_done_callback(self._encoding.discard)

    @property
    def is_owed(self) -> bool:
        return bool(self._waiting)
