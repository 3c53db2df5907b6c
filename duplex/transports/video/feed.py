"""Feeds a source's frames to a session."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator

from duplex.errors import DuplexError, InputError
from duplex.media import Frame
from duplex.runtime.lanes import Lane
from duplex.session.session import DuplexSession
from duplex.transports.video.source import VideoSource

_RETRY_S = (1.0, 1.0, 2.0, 2.0, 5.0)
_MODEL_RETRY_S = (0.0, 1.0, 4.0)


class VideoFeed:
    """It has a thread of its own, since reading blocks."""

    def __init__(self, source: VideoSource) -> None:
        self.source = source
        self._lane = Lane("duplex-video")

    async def open(self) -> None:
        await self._lane.run(self.source.open)

    async def aclose(self) -> None:
        with contextlib.suppress(TimeoutError):  # a read that is stalled ends only at its own time limit
            await asyncio.wait_for(self._lane.run(self.source.close), 0.5)

    async def play(
        self, session: DuplexSession, period: float, realtime: bool, on_frame: Callable[[Frame], None]
    ) -> None:
        """A recording. In real time a slow model skips frames; else each waits for the look at the last."""
        clock = asyncio.get_running_loop().time
        frames = self.source.sampled(period)
        began = clock()
        while frame := await self._next(frames):
            if realtime:
                await asyncio.sleep(began + (frame.time or 0) - clock())
                session.push_frame(frame)
            else:
                await _have_watched(session, frame)
            on_frame(frame)
        await session.watched()

    async def follow(
        self, session: DuplexSession, on_lost: Callable[[float, str], None], on_back: Callable[[float], None]
    ) -> None:
        """A live source, for ever. Its times are seconds since this began."""
        clock = asyncio.get_running_loop().time
        await self._lane.run(self.source.close)  # what it has buffered since it was opened is stale
        began, failures = clock(), 0
        while True:
            try:
                await self.open()
                frames = (self.source.frame(picture, clock() - began) for picture in self.source.pictures())
                while frame := await self._next(frames):
                    if failures:
                        failures = 0
                        on_back(clock() - began)
                    session.push_frame(frame)
                reason = f"{self.source.name} ended"
            except InputError as error:
                reason = str(error)
            if not failures:
                session.clear_frame()
                on_lost(clock() - began, reason)
            await self._lane.run(self.source.close)
            await asyncio.sleep(_RETRY_S[min(failures, len(_RETRY_S) - 1)])
            failures += 1

    async def _next(self, frames: Iterator[Frame]) -> Frame | None:
        return await self._lane.run(lambda: next(frames, None))


async def _have_watched(session: DuplexSession, frame: Frame) -> None:
    for pause in (*_MODEL_RETRY_S, None):
        session.push_frame(frame)
        try:
            await session.watched()
            return
        except DuplexError:
            if pause is None:
                raise
            await asyncio.sleep(pause)
