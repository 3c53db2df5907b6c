"""Watches one camera, with a session of its own."""

import asyncio
import logging
import math
import sys
from collections.abc import Sequence

from tqdm import tqdm

from duplex import events
from duplex.cli.watch.cameras import Camera
from duplex.cli.watch.reporter import Reporter
from duplex.errors import DuplexError, InputError
from duplex.media import Frame
from duplex.models import Models
from duplex.session.session import DuplexSession
from duplex.transports.video.feed import VideoFeed
from duplex.transports.video.source import VideoSource

logger = logging.getLogger(__name__)

_PROGRESS = "{desc}{percentage:3.0f}%|{bar}| {n:.0f} of {total:.0f} s [{elapsed}<{remaining}]"
_FRAMES_A_PERIOD = 4  # for the detector, and for clips
_MOST_APART_S = 10.0  # or the video would seem to have stopped


class Watching:
    def __init__(self, camera: Camera, reporter: Reporter, frame_seconds: float) -> None:
        self.reporter = reporter
        self._camera, self._frame_seconds = camera, frame_seconds
        self._feed = VideoFeed(VideoSource(camera.source))
        self._frames = self._looks = self._alerts = 0

    @property
    def _in_a_period(self) -> int:
        return max(_FRAMES_A_PERIOD, math.ceil(self._frame_seconds / _MOST_APART_S))

    @property
    def is_live(self) -> bool:
        return self._feed.source.is_live

    async def open(self, waits: bool) -> None:
        """Raises InputError, unless it `waits` and the source is one that may yet come up."""
        try:
            await self._feed.open()
        except InputError:
            if not waits or self._feed.source.is_file:
                raise
            self._feed.source.is_live = True

    async def aclose(self) -> None:
        await self._feed.aclose()

    async def run(self, models: Models, realtime: bool, questions: Sequence[str]) -> None:
        async with models.session() as session:
            if not session.can_see:
                raise DuplexError("this model cannot watch video")
            if questions and not session.can_recall:
                raise DuplexError("--ask needs the cascade adapter")
            for name, instruction in self._camera.watches.items():
                session.add_watch(instruction, name)
            reading = asyncio.create_task(self._read(session))
            feeding = asyncio.create_task(self._play(session, realtime, questions))
            try:
                await asyncio.wait([reading, feeding], return_when=asyncio.FIRST_COMPLETED)
            finally:
                feeding.cancel()
                await session.aclose()
                await reading
            await feeding
        frames = -(-self._frames // self._in_a_period)
        summary = "%sFrames: %d. Shown to the model: %d. Alerts: %d."
        logger.info(summary, self.reporter.prefix, frames, self._looks, self._alerts)

    async def _play(self, session: DuplexSession, realtime: bool, questions: Sequence[str]) -> None:
        source, reporter = self._feed.source, self.reporter
        if source.is_live:
            logger.info("%sWatching %s. Stop with Ctrl-C.", reporter.prefix, source.name)
            await self._feed.follow(session, reporter.lost, reporter.back)
        total, interval = source.seconds, 0.2 if sys.stderr.isatty() else 10
        shape = _PROGRESS if total else None
        bar = tqdm(desc=reporter.prefix, total=total, unit="s", bar_format=shape, mininterval=interval)

        def advance(frame: Frame) -> None:
            self._frames += 1
            bar.update(min(frame.time or 0, total or float("inf")) - bar.n)

        with bar:
            await self._feed.play(session, self._frame_seconds / self._in_a_period, realtime, advance)
            bar.update((total or bar.n) - bar.n)
        # All at once, so that each is asked at the recording's end by the video's clock.
        answers = await asyncio.gather(*map(session.recall, questions))
        session.clear_frame()
        await session.watched()
        for question, answer in zip(questions, answers, strict=True):
            await reporter.answer(question, answer)
        await session.tasks_ended()

    async def _read(self, session: DuplexSession) -> None:
        async for event in session:
            match event:
                case events.Looked():
                    self._looks += 1
                case events.Alert():
                    self._alerts += 1
                    await self.reporter.alert(event)
                case events.AlertClip():
                    await self.reporter.clip(event)
                case events.WatchChanged(_, state):
                    self.reporter.state(state)
                case events.TaskChanged():
                    self.reporter.task(event)
