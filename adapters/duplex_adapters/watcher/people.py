"""Conditions on the postures of the people in view."""

import math
from dataclasses import dataclass

from duplex.vision import Box
from duplex_adapters.watcher.conditions import Condition, View
from duplex_adapters.watcher.postures import FLAT, LYING, Posture, posture_of, shape_of, where_lying
from duplex_adapters.watcher.senses import SURE_OF_ACTION, Senses
from duplex_adapters.watcher.tracks import PERSON, Track

_SAME_BOX = 0.85  # of the union
_AGAIN_S = 5.0
_MOST_PEOPLE = 4  # whose postures one look judges
_JUST_LOST_S, _UNSEEN_AGAIN_S = 4.0, 3.0
_SUDDEN_S = 3.5
_CUT_OFF, _DOUBT_S = 0.99, 1.0
_ANYONE_LYING = "Is there a person lying down in this image?"


@dataclass(frozen=True)
class _Judged:
    time: float
    box: Box
    posture: Posture


class Postures:
    """One is judged again only when their box has changed, or now and then.

    A detector often loses someone who lies down. So the vision model looks for them, as the track None.
    """

    def __init__(self, senses: Senses) -> None:
        assert senses.embedder
        self._senses, self._embedder = senses, senses.embedder
        self._judged: dict[Track, _Judged] = {}
        self._unseen: Posture | None = None
        self._lost_at = self._sought_at = -math.inf

    async def of(self, view: View) -> dict[Track | None, Posture]:
        people = [each for each in view.tracks if each.label == PERSON]
        self._lost_at = max([self._lost_at, *(each.last for each in self._judged if each not in people)])
        self._judged = {track: each for track, each in self._judged.items() if track in people}
        due = [each for each in people if self._is_due(each, view.time)]
        due.sort(key=lambda each: self._judged[each].time if each in self._judged else -1)
        for track in due[:_MOST_PEOPLE]:
            posture = await posture_of(self._embedder, view.frame, track.box)
            self._judged[track] = _Judged(view.time, track.box, posture)
        if view.is_turn and self._should_seek(view, bool(people)):
            is_lying = await self._senses.score(_ANYONE_LYING, view.frame) >= SURE_OF_ACTION
            self._unseen = await where_lying(self._embedder, view.frame) if is_lying else None
            self._sought_at = view.time
        postures: dict[Track | None, Posture] = {track: each.posture for track, each in self._judged.items()}
        return postures | ({None: self._unseen} if self._unseen else {})

    def _is_due(self, track: Track, time: float) -> bool:
        if track.misses:
            return False
        if (judged := self._judged.get(track)) is None or time - judged.time >= _AGAIN_S:
            return True
        shared = judged.box.overlap(track.box)
        return judged.time < time and shared < _SAME_BOX * (judged.box.area + track.box.area - shared)

    def _should_seek(self, view: View, has_people: bool) -> bool:
        if view.time - self._lost_at < _JUST_LOST_S and not self._unseen:
            return view.time > self._sought_at
        is_stale = view.changed_at > self._sought_at and view.time - self._sought_at >= _UNSEEN_AGAIN_S
        return is_stale and (bool(self._unseen) or not has_people)


class InPosture(Condition):
    """With `is_change`, only of those who had another before: one who walks in has not stood up."""

    is_quick = True
    lapse = 2.5

    def __init__(self, postures: Postures, wanted: tuple[Posture, ...], count: int, is_change: bool) -> None:
        self._postures, self._wanted, self._count, self._is_change = postures, wanted, count, is_change
        self._otherwise: set[Track | None] = set()

    async def holds(self, view: View) -> bool:
        postures = await self._postures.of(view)
        others = {track for track, each in postures.items() if each not in (*self._wanted, "bending")}
        self._otherwise = {track for track in self._otherwise if track in postures or track is None} | others
        self._otherwise |= {None} if others else set()
        so = [track for track, each in postures.items() if each in self._wanted]
        so = [track for track in so if track is not None] or so  # the one who is sought may be among them
        return sum(track in self._otherwise or not self._is_change for track in so) >= self._count


class Fallen(Condition):
    """Someone is on the floor, or lies elsewhere and was upright just before. It lasts until one is up."""

    is_quick = True

    def __init__(self, postures: Postures, senses: Senses) -> None:
        self._postures, self._senses, self._holds = postures, senses, False
        self._doubted_at = -math.inf
        self._upright_at: dict[Track | None, float] = {}

    async def holds(self, view: View) -> bool:
        postures, recently = await self._postures.of(view), view.time - _SUDDEN_S
        self._upright_at = {track: time for track, time in self._upright_at.items() if time >= recently}
        for track, each in postures.items():
            if track and each == "upright":
                self._upright_at[track] = track.last if track.misses else view.time
        lost = [track for track in self._upright_at if track not in postures]
        for track, each in postures.items():
            if each == "on the floor" or (each in LYING and (track in self._upright_at or lost)):
                self._holds = self._holds or await self._is_down(track, view)
        if postures and not any(each in LYING for each in postures.values()):
            self._holds = False
        return self._holds

    async def _is_down(self, track: Track | None, view: View) -> bool:
        """One who bends, or whom the picture's edge cuts off, can look fallen to the embedder."""
        if track is None or (shape_of(view.frame, track.box) >= FLAT and track.box.bottom < _CUT_OFF):
            return True
        if track.misses or view.time - self._doubted_at < _DOUBT_S:
            return False
        self._doubted_at = view.time
        return await self._senses.score(_ANYONE_LYING, view.frame) >= SURE_OF_ACTION
