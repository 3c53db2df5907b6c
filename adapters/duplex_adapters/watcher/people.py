"""Conditions on what the people in view do."""

from dataclasses import dataclass

from duplex.vision import Box, Embedder
from duplex_adapters.watcher.conditions import Condition, View
from duplex_adapters.watcher.postures import Posture, posture_of
from duplex_adapters.watcher.senses import SURE, Senses
from duplex_adapters.watcher.tracks import PERSON, Track

_SAME_BOX = 0.85  # of the union
_AGAIN_S = 5.0
_MOST_PEOPLE = 4  # whose postures one look judges
_UNSEEN_S = 10.0  # a detector may lose someone who is on the floor


@dataclass(frozen=True)
class _Judged:
    time: float
    box: Box
    posture: Posture


class Postures:
    """Of the people in view. One is judged again only when their box has changed, or now and then."""

    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder
        self._judged: dict[Track, _Judged] = {}

    async def of(self, view: View) -> dict[Track, Posture]:
        people = [each for each in view.tracks if each.label == PERSON]
        self._judged = {track: each for track, each in self._judged.items() if track in people}
        due = [each for each in people if self._is_due(each, view.time)]
        due.sort(key=lambda each: self._judged[each].time if each in self._judged else -1)
        for track in due[:_MOST_PEOPLE]:
            self._judged[track] = _Judged(
                view.time, track.box, await posture_of(self._embedder, view.frame, track.box)
            )
        return {track: each.posture for track, each in self._judged.items()}

    def _is_due(self, track: Track, time: float) -> bool:
        if (judged := self._judged.get(track)) is None or time - judged.time >= _AGAIN_S:
            return True
        shared = judged.box.overlap(track.box)
        return judged.time < time and shared < _SAME_BOX * (judged.box.area + track.box.area - shared)


class InPosture(Condition):
    """With `is_change`, only of those who had another before: one who walks in has not stood up."""

    is_quick = True

    def __init__(self, postures: Postures, wanted: tuple[Posture, ...], count: int, is_change: bool) -> None:
        self._postures, self._wanted, self._count, self._is_change = postures, wanted, count, is_change
        self._otherwise: set[Track] = set()

    async def holds(self, view: View) -> bool:
        postures = await self._postures.of(view)
        self._otherwise = {
            track
            for track, each in postures.items()
            if track in self._otherwise or each not in (*self._wanted, "bending")
        }
        so = [track for track, each in postures.items() if each in self._wanted]
        return sum(track in self._otherwise or not self._is_change for track in so) >= self._count


class Fallen(Condition):
    """Someone is on the floor. Of one who lies elsewhere, or is lost from view, the vision model is asked."""

    is_quick = True

    def __init__(self, senses: Senses, postures: Postures) -> None:
        self._senses, self._postures = senses, postures
        self._known: dict[Track, Posture] = {}
        self._verdicts: dict[Track, bool] = {}

    async def holds(self, view: View) -> bool:
        postures = await self._postures.of(view)
        recent = [each for each in self._known if each not in postures and view.time - each.last < _UNSEEN_S]
        self._known = {each: self._known[each] for each in recent} | postures
        doubtful = [each for each in recent if not each.is_at_side] + [
            t for t, each in postures.items() if each == "lying"
        ]
        self._verdicts = {track: each for track, each in self._verdicts.items() if track in doubtful}
        if "on the floor" in postures.values():
            return True
        for track in doubtful:
            if track not in self._verdicts:
                question = "Is there a person who falls in this image?"
                self._verdicts[track] = await self._senses.score(question, view.frame) >= SURE + 0.5
        return any(self._verdicts.values())
