"""The watcher: samples a video, tracks what is in it, remembers it, and follows the standing instructions."""

import math
from collections.abc import AsyncIterator, Iterator

from duplex import Engine, OutputChunk, Recollection, SessionView, Watch
from duplex.runtime.lanes import LOOK_PRIORITY, MEDIA_LANE
from duplex.vision import Detector, Embedder
from duplex_adapters.cadence import Cadence
from duplex_adapters.watcher.change import Sketch, changed_share, sketch_of
from duplex_adapters.watcher.conditions import View
from duplex_adapters.watcher.memory import Memory
from duplex_adapters.watcher.monitors import Monitor, monitor_for
from duplex_adapters.watcher.plan import Plan, Planner
from duplex_adapters.watcher.recall import Recall
from duplex_adapters.watcher.senses import Senses
from duplex_adapters.watcher.tracks import Tracker, distinct
from duplex_adapters.watcher.translation import Translator

_STIRRED = 0.001  # of the picture
_HEARTBEAT_S = 10.0


class VideoWatcher:
    """`reader` is a chat model, for the user's words, and `seer` a vision model. They may be the same.

    The vision model gets at most a frame every `frame_seconds`, and the detector two, while things move.
    """

    def __init__(
        self,
        reader: Engine,
        seer: Engine,
        *,
        detector: Detector | None = None,
        embedder: Embedder | None = None,
        frame_seconds: float = 1.0,
    ) -> None:
        self._cadence, self._frame_seconds = Cadence(frame_seconds), frame_seconds
        self._quick_cadence = Cadence(frame_seconds / 2)
        self._planner, self._translator = Planner(reader), Translator(reader)
        self._senses, self._tracker, self._memory = Senses(seer, detector, embedder), Tracker(), Memory()
        self._plans: dict[Watch, Plan | None] = {}
        self._monitors: dict[Watch, Monitor] = {}
        self._video_since: float | None = None
        self._sketch: Sketch | None = None  # of the picture at its last change
        self._changed_at = self._detected_at = -math.inf
        self._unsaid: list[tuple[Watch, str]] = []

    async def look(self, session: SessionView) -> AsyncIterator[OutputChunk]:
        """Yields the alerts, and the usage of each look by the vision model. Cancelling it loses no alert."""
        self._senses.session_id = session.id
        is_new = await self._follow(session)
        cadence = self._quick_cadence if self._senses.detector else self._cadence
        if is_new or cadence.is_due(session.time):
            view = await self._view(session)
            for watch, monitor in sorted(self._monitors.items(), key=lambda each: not each[1].is_quick):
                if text := await monitor.check(view):
                    self._unsaid.append((watch, text))
                while self._unsaid:
                    told, text = self._unsaid[0]
                    text = await self._translator.like(told.instruction, text)
                    del self._unsaid[0]
                    yield OutputChunk(text, watch=told)
                for chunk in self._usages(watch):
                    yield chunk
            cadence.take(session.time)
        elif (embedder := self._senses.embedder) and (moment := self._memory.unembedded()):
            moment.vector = await embedder.embed(moment.frame)

    async def recall(self, session: SessionView, question: str) -> Recollection:
        senses = Senses(self._senses.seer, self._senses.detector, self._senses.embedder)
        senses.session_id = session.id
        query = await self._planner.query(question, LOOK_PRIORITY - 2) if self._memory.moments else None
        return await Recall(self._memory, senses, session.time).answer(question, query)

    def _usages(self, watch: Watch) -> Iterator[OutputChunk]:
        while self._senses.used:
            yield OutputChunk(usage=self._senses.used.pop(0), watch=watch)

    async def _follow(self, session: SessionView) -> bool:
        """Updates the monitors, and returns whether any is new."""
        if session.video_since != self._video_since:
            self._video_since, self._sketch = session.video_since, None
            self._memory.interrupt()
        self._plans = {watch: plan for watch, plan in self._plans.items() if watch in session.watches}
        self._monitors = {watch: each for watch, each in self._monitors.items() if watch in session.watches}
        for watch in (new := [each for each in session.watches if each not in self._monitors]):
            if watch not in self._plans:
                self._plans[watch] = await self._planner.plan(watch.instruction, LOOK_PRIORITY)
            self._monitors[watch] = monitor_for(
                self._plans[watch], watch.instruction, self._senses, self._frame_seconds
            )
        return bool(new)

    async def _view(self, session: SessionView) -> View:
        frame, time, before, detector = session.frame, session.time, self._sketch, self._senses.detector
        assert frame

        def compare() -> tuple[Sketch, bool]:
            sketch = sketch_of(frame)
            return sketch, before is None or changed_share(sketch, before) > _STIRRED

        sketch, has_changed = await MEDIA_LANE.run(compare)
        is_due = has_changed or not self._tracker.is_settled or time - self._detected_at >= _HEARTBEAT_S
        # With nothing to watch for, the memory alone is not worth most of a CPU.
        if detector and is_due and (session.watches or time - self._detected_at >= self._frame_seconds * 0.9):
            found = await detector.detect(frame)
            self._tracker.update(time, await MEDIA_LANE.run(lambda: distinct(frame, found)))
            self._detected_at = time
        if has_changed and (not detector or self._detected_at == time):
            self._sketch, self._changed_at = sketch, time
        if not (detector and is_due) or self._detected_at == time:
            await self._memory.note(time, frame, sketch, self._tracker.present)
        return View(
            time, frame, sketch, session.window, self._tracker.present, self._changed_at, session.video_since
        )
