"""Conditions that tracks decide."""

import math
from collections import deque

from duplex.vision import Box
from duplex_adapters.watcher import motion
from duplex_adapters.watcher.conditions import Condition, View
from duplex_adapters.watcher.senses import Senses
from duplex_adapters.watcher.tracks import PERSON, Track

_STEADY_S, _STILL_S = 0.4, 1.5
_FIND_AGAIN_S, _QUIET_S = 60.0, 3.0
_SAME_EVENT_S = 4.0


class Tracked(Condition):
    is_quick = True

    def __init__(self, senses: Senses, thing: str) -> None:
        self._senses, self._thing = senses, thing

    async def _among(self, tracks: list[Track], view: View) -> list[Track]:
        return [track for track in tracks if await self._senses.is_a(track, self._thing, view.frame)]


class Present(Tracked):
    """At least `count` at once. One thing may have two boxes for a moment, so a doubtful one must last."""

    def __init__(self, senses: Senses, thing: str, count: int) -> None:
        super().__init__(senses, thing)
        self._count, self._holds = count, False

    async def holds(self, view: View) -> bool:
        tracks = await self._among(view.tracks, view)
        if not self._holds and self._count > 1:
            tracks = [
                each
                for each in tracks
                if not each.misses and (each.is_sure or each.last - each.first >= _STEADY_S)
            ]
        self._holds = len(tracks) >= self._count
        return self._holds


class Arrivals(Tracked):
    """Each time that `count` more have come, `within` that many seconds, since the first look.

    A count is of those that pass, so it takes in what was on its way at that look.
    """

    is_event = True

    def __init__(self, senses: Senses, thing: str, count: int = 1, within: float = math.inf) -> None:
        super().__init__(senses, thing)
        self._within, self._times = within, deque[float](maxlen=count)
        self._since = math.inf
        self._counted: set[Track] = set()

    async def holds(self, view: View) -> bool:
        self._since = min(self._since, view.time)
        self._counted = {each for each in self._counted if each.may_return(view.time)}
        is_count = self._times.maxlen != 1
        new = [each for each in view.tracks if each.first > self._since or (is_count and each.has_moved)]
        new = [each for each in new if each not in self._counted]
        new = await self._among(_lively(new), view)
        self._counted.update(new)
        self._times.extend([view.time] * len(new))
        if len(self._times) != self._times.maxlen or view.time - self._times[0] > self._within:
            return False
        self._times.clear()
        return True


class Departures(Tracked):
    is_event = True

    def __init__(self, senses: Senses, thing: str) -> None:
        super().__init__(senses, thing)
        self._present: list[Track] = []

    async def holds(self, view: View) -> bool:
        before, self._present = self._present, await self._among(_lively(view.tracks), view)
        return any(each.is_gone for each in before)


class Either(Condition):
    """An event of the tracks, or the `state` becoming true, which is often the same event again.

    The state sees what the detector cannot, and the tracks see a second car while one is parked.
    """

    is_event = True

    def __init__(self, tracked: Tracked, state: Condition) -> None:
        self._tracked, self._state = tracked, state
        self._held: bool | None = None
        self._tracked_at = self._became_at = -math.inf

    async def holds(self, view: View) -> bool:
        held, holds = self._held, await self._state.holds(view)
        is_tracked, has_become = await self._tracked.holds(view), bool(holds and held is False)
        is_new = (is_tracked and view.time - self._became_at > _SAME_EVENT_S) or (
            has_become and view.time - self._tracked_at > _SAME_EVENT_S
        )
        self._held = holds
        self._tracked_at = view.time if is_tracked else self._tracked_at
        self._became_at = view.time if has_become else self._became_at
        return is_new


class Moving(Tracked):
    def __init__(self, senses: Senses, thing: str, heading: motion.Heading) -> None:
        super().__init__(senses, thing)
        self._heading = heading

    async def holds(self, view: View) -> bool:
        moving = [each for each in view.tracks if motion.is_heading(each, self._heading)]
        return bool(await self._among(moving, view))


class Still(Tracked):
    """With `is_change`, only of those that moved before: a parked car has not stopped."""

    lag = _STILL_S

    def __init__(self, senses: Senses, thing: str, is_change: bool) -> None:
        super().__init__(senses, thing)
        self._is_change = is_change

    async def holds(self, view: View) -> bool:
        still = [each for each in view.tracks if view.time - motion.still_since(each) >= _STILL_S]
        still = [each for each in still if each.has_moved or not self._is_change]
        return bool(await self._among(still, view))


class Approaching(Tracked):
    """Or, if `is_away`, going from `place`. Where that is not found, `otherwise` decides."""

    def __init__(self, senses: Senses, thing: str, place: str, is_away: bool, otherwise: Condition) -> None:
        super().__init__(senses, thing)
        self._place, self._is_away, self._otherwise = place, is_away, otherwise
        self._box: Box | None = None
        self._sought_at = -math.inf

    async def holds(self, view: View) -> bool | None:
        labels = self._senses.labels_for(self._place)
        places = [each for each in view.tracks if each.label in labels]
        boxes = [each.box for each in places if await self._senses.is_a(each, self._place, view.frame)]
        is_quiet = self._sought_at == -math.inf or view.time - view.changed_at > _QUIET_S
        if not boxes and is_quiet and view.time - self._sought_at >= _FIND_AGAIN_S:
            self._box = await self._senses.find(self._place, view.frame) or self._box
            self._sought_at = view.time
        if not (boxes := boxes or ([self._box] if self._box else [])):
            return await self._otherwise.holds(view)
        headings = [
            motion.backward(motion.toward(box)) if self._is_away else motion.toward(box) for box in boxes
        ]
        moving = [each for each in view.tracks if any(motion.is_heading(each, way) for way in headings)]
        return bool(await self._among(moving, view))


def _lively(tracks: list[Track]) -> list[Track]:
    """A parked car that the detector finds and loses has not come or gone."""
    return [each for each in tracks if each.has_moved or each.label == PERSON]
