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
from duplex_adapters.watcher.people import Postures
from duplex_adapters.watcher.plan import Plan, Planner
from duplex_adapters.watcher.recall import Recall
from duplex_adapters.watcher.senses import Senses
from duplex_adapters.watcher.tracks import Tracker, distinct
from duplex_adapters.watcher.translation import Translator

_STIRRED = 0.001  # of the picture
_HEARTBEAT_S = 10.0
_EARLY = 0.9  # of a period, as frames do not come on the dot
_CALM_S, _MOST_UNEMBEDDED = 2.0, 60


class VideoWatcher:
    """`reader` is a chat model, for the user's words, and `seer` a vision model. They may be the same.

    The vision model gets at most a frame every `frame_seconds`, and the detector up to four.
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
        self._frame_seconds, self._looked_at = frame_seconds, -math.inf
        self._cadence = Cadence(frame_seconds)
        self._postures = Postures(embedder) if embedder else None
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
        is_turn = is_new or self._cadence.is_due(session.time)
        if is_turn or session.time - self._looked_at >= self._detectors_period(session):
            view = await self._view(session, is_turn)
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
            self._looked_at = session.time
            if is_turn:
                self._cadence.take(session.time)
        elif (embedder := self._senses.embedder) and (waiting := self._memory.unembedded()):
            is_calm = session.time - self._changed_at > _CALM_S
            if is_calm or len(waiting) > _MOST_UNEMBEDDED:
                waiting[0].vector = await embedder.embed(waiting[0].frame)

    async def recall(self, session: SessionView, question: str) -> Recollection:
        if not self._memory.moments:
            return Recollection("I have seen no video yet.")
        senses = Senses(self._senses.seer, self._senses.detector, self._senses.embedder)
        senses.session_id = session.id
        query = await self._planner.query(question, LOOK_PRIORITY - 1)
        return await Recall(self._memory, senses, session.time, question, query).answer()

    def _detectors_period(self, session: SessionView) -> float:
        """With nothing to watch for, a talker who fidgets is not worth most of a CPU."""
        if not (self._senses.detector and (session.watches or self._tracker.is_hurried)):
            return math.inf
        return _EARLY * self._frame_seconds / (4 if self._tracker.is_hurried else 2)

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
                self._plans[watch], watch.instruction, self._senses, self._postures
            )
        return bool(new)

    async def _view(self, session: SessionView, is_turn: bool) -> View:
        frame, time, before, detector = session.frame, session.time, self._sketch, self._senses.detector
        assert frame

        def compare() -> tuple[Sketch, bool]:
            sketch = sketch_of(frame)
            return sketch, before is None or changed_share(sketch, before) > _STIRRED

        sketch, has_changed = await MEDIA_LANE.run(compare)
        is_due = has_changed or not self._tracker.is_settled or time - self._detected_at >= _HEARTBEAT_S
        if detector and is_due:
            found = await detector.detect(frame)
            self._tracker.update(time, await MEDIA_LANE.run(lambda: distinct(frame, found)))
            self._detected_at = time
        if has_changed:
            self._sketch, self._changed_at = sketch, time
        await self._memory.note(time, frame, sketch, self._tracker.present)
        return View(
            time,
            frame,
            sketch,
            session.window,
            self._tracker.present,
            self._changed_at,
            session.video_since,
            is_turn,
        )
