"""The watcher: samples a video, tracks what is in it, remembers it, and follows the standing instructions."""

import math
from collections.abc import AsyncIterator

from duplex import Engine, Frame, OutputChunk, Recollection, SessionView
from duplex.runtime.lanes import LOOK_PRIORITY, MEDIA_LANE
from duplex.vision import Detector, Embedder
from duplex_adapters.cadence import Cadence
from duplex_adapters.watcher.change import Sketch, changed_share, sketch_of
from duplex_adapters.watcher.conditions import View
from duplex_adapters.watcher.following import Following
from duplex_adapters.watcher.memory import Memory
from duplex_adapters.watcher.plan import Planner
from duplex_adapters.watcher.recall import Recall
from duplex_adapters.watcher.senses import Senses
from duplex_adapters.watcher.tracks import Tracker, distinct

_STIRRED = 0.001  # of the picture
_HEARTBEAT_S = 10.0
_EARLY = 0.9  # of a period, as frames do not come on the dot
_MISSED_APART, _MOST_MISSED = 0.7, 4  # of a period, and in one look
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
        self._frame_seconds, self._cadence = frame_seconds, Cadence(frame_seconds)
        self._planner, self._senses = Planner(reader), Senses(seer, detector, embedder)
        self._tracker, self._memory = Tracker(), Memory()
        self._following = Following(reader, self._senses)
        self._video_since: float | None = None
        self._sketch: Sketch | None = None  # of the picture at its last change
        self._looked_at = self._changed_at = self._detected_at = -math.inf

    async def look(self, session: SessionView) -> AsyncIterator[OutputChunk]:
        """Yields what `Following.check` does. Cancelling it loses no alert."""
        assert session.frame
        following, time = self._following, session.time
        if session.video_since != self._video_since:
            self._begin(session)
        is_turn = self._cadence.is_due(time) or following.has_news(session)
        if is_turn or time - self._looked_at >= self._detectors_period(session):
            for frame in self._missed(session):
                earlier = await self._view(session, frame, frame.time or 0, is_turn=False)
                async for chunk in following.check(earlier, only_quick=True):
                    yield chunk
            view = await self._view(session, session.frame, time, is_turn)
            await following.update(session, view)
            async for chunk in following.check(view):
                is_turn &= not chunk.error  # so that the frame is tried again
                yield chunk
            if is_turn:
                self._cadence.take(time)
        elif embedder := self._senses.embedder:
            waiting = self._memory.unembedded()
            if len(waiting) > (0 if time - self._changed_at > _CALM_S else _MOST_UNEMBEDDED):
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

    def _begin(self, session: SessionView) -> None:
        """The video has come on, or come back."""
        if self._video_since is None and not (session.watches or session.waits_for_looks):
            session.spawn(self._planner.prepare())
        self._video_since, self._sketch, self._senses.session_id = session.video_since, None, session.id
        self._memory.interrupt()

    def _missed(self, session: SessionView) -> list[Frame]:
        """A few of the frames that went by while the vision model was busy, so that no track breaks."""
        apart = self._frame_seconds * _MISSED_APART
        missed = [
            each
            for each in session.window
            if self._looked_at + apart <= (each.time or 0) <= session.time - apart
        ]
        if not (missed and self._following.needs_tracks):
            return []
        count = min(_MOST_MISSED, max(1, round((session.time - self._looked_at) / apart) - 1))
        return missed[:: math.ceil(len(missed) / count)]

    async def _view(self, session: SessionView, frame: Frame, time: float, is_turn: bool) -> View:
        before, detector = self._sketch, self._senses.detector

        def compare() -> tuple[Sketch, bool]:
            sketch = sketch_of(frame)
            return sketch, before is None or changed_share(sketch, before) > _STIRRED

        sketch, has_changed = await MEDIA_LANE.run(compare)
        is_due = has_changed or not self._tracker.is_settled or time - self._detected_at >= _HEARTBEAT_S
        if detector and is_due and time > self._detected_at:
            found = await detector.detect(frame)
            self._tracker.update(time, await MEDIA_LANE.run(lambda: distinct(frame, found)))
            self._detected_at = time
        if has_changed:
            self._sketch, self._changed_at = sketch, time
        tracks, self._looked_at = self._tracker.present, time
        await self._memory.note(time, frame, sketch, tracks)
        return View(
            time, frame, sketch, session.window, tracks, self._changed_at, session.video_since, is_turn
        )
