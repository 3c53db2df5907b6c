"""What an instruction can wait for. Each is asked at every look, and asks a model as seldom as it can."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

from duplex import Frame
from duplex.vision import Box
from duplex_adapters.watcher import motion
from duplex_adapters.watcher.belief import Belief, Sighting
from duplex_adapters.watcher.change import Sketch
from duplex_adapters.watcher.senses import LIKELY, Senses
from duplex_adapters.watcher.tracks import Track

_HEARTBEAT_S = 10.0
# What is in view tends to keep moving, and a look can then only find that it has gone. That shows
# without one, if the picture without it is known from before.
_RECHECK_S, _BLIND_RECHECK_S = 3.0, 2.0
_WINDOW_S = 3.0
_FIND_AGAIN_S = 60.0
_STEADY_S = 0.4


@dataclass(frozen=True)
class View:
    """What there is to see at `time`. `tracks` are those that are present."""

    time: float
    frame: Frame
    sketch: Sketch
    window: tuple[Frame, ...]
    tracks: list[Track]
    changed_at: float
    since: float  # when the video last came on
    is_turn: bool  # of the vision model, which gets fewer frames than the detector


class Condition(ABC):
    is_quick = False  # it seldom needs the vision model

    @abstractmethod
    async def holds(self, view: View) -> bool | None:
        """None until that is known."""


class Not(Condition):
    def __init__(self, other: Condition) -> None:
        self._other, self.is_quick = other, other.is_quick

    async def holds(self, view: View) -> bool | None:
        return None if (holds := await self._other.holds(view)) is None else not holds


class Both(Condition):
    """The second is not asked unless the first holds."""

    def __init__(self, first: Condition, second: Condition) -> None:
        self._first, self._second = first, second

    async def holds(self, view: View) -> bool | None:
        return await self._first.holds(view) and await self._second.holds(view)


class Stirring(Condition):
    is_quick = True

    async def holds(self, view: View) -> bool:
        return view.changed_at > view.since and view.time - view.changed_at < _WINDOW_S / 2


class State(Condition):
    """The vision model's yes to a question about one frame.

    A small model leans to yes when the question takes a thing for granted. That is taken off the score:
    as the score for the `opposite` question if there is one, and else as `lean`.
    """

    def __init__(self, senses: Senses, question: str, lean: float = 0.0, opposite: str = "") -> None:
        self._senses, self._question, self._lean = senses, senses.question(question), lean
        self._opposite = senses.question(opposite) if opposite else None
        self._belief = Belief()
        self._asked_at = -math.inf

    async def holds(self, view: View) -> bool | None:
        belief, time = self._belief, view.time
        if view.is_turn:
            sighting = await belief.compare(view.sketch)
            if (
                belief.in_doubt
                or time - self._asked_at >= _HEARTBEAT_S
                or self._is_worth_asking(sighting, time)
            ):
                score = await self._senses.score(self._question, view.frame)
                lean = await self._senses.score(self._opposite, view.frame) if self._opposite else self._lean
                belief.weigh(sighting, score - lean)
                self._asked_at = time
            elif sighting.is_known:
                belief.recognize(sighting)
        return belief.yes

    def _is_worth_asking(self, sighting: Sighting, time: float) -> bool:
        if sighting.is_known or not self._belief.yes:
            return not sighting.is_known
        rest = _RECHECK_S if sighting.unlike(False) < 1 else _BLIND_RECHECK_S
        return sighting.unlike(False) < sighting.unlike(True) / 2 or time - self._asked_at >= rest


class Happening(Condition):
    """The vision model's yes to a question about the last seconds, for a movement that cannot be tracked."""

    def __init__(self, senses: Senses, clause: str) -> None:
        question = f"These are frames of one video, in order. Do they show that {clause}?"
        self._senses, self._question = senses, senses.question(question)
        self._holds = False

    async def holds(self, view: View) -> bool:
        if view.time - view.changed_at > _WINDOW_S / 2:
            self._holds = False
        elif view.is_turn and len(frames := recent(view, self._senses.most_frames)) > 1:
            self._holds = await self._senses.score(self._question, *frames) > LIKELY
        return self._holds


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
    """True for one look, each time that `count` more have come since the first look."""

    def __init__(self, senses: Senses, thing: str, count: int) -> None:
        super().__init__(senses, thing)
        self._count, self._arrived = count, 0
        self._since: float | None = None
        self._counted: dict[int, float] = {}  # tracks, and when they were last seen

    async def holds(self, view: View) -> bool:
        self._since = since = view.time if self._since is None else self._since
        new = [each for each in view.tracks if each.first > since and each.id not in self._counted]
        new = await self._among([each for each in new if not each.was_there], view)
        self._counted = {key: seen for key, seen in self._counted.items() if view.time - seen < _FIND_AGAIN_S}
        self._counted |= {
            each.id: view.time for each in view.tracks if each in new or each.id in self._counted
        }
        times, self._arrived = divmod(self._arrived + len(new), self._count)
        return times > 0


class Departures(Tracked):
    """True for one look, each time that one has gone."""

    def __init__(self, senses: Senses, thing: str) -> None:
        super().__init__(senses, thing)
        self._present: list[Track] = []

    async def holds(self, view: View) -> bool:
        before, self._present = self._present, await self._among(view.tracks, view)
        return len(self._present) < len(before) and any(each.is_gone for each in before)


class Moving(Tracked):
    def __init__(self, senses: Senses, thing: str, heading: motion.Heading) -> None:
        super().__init__(senses, thing)
        self._heading = heading

    async def holds(self, view: View) -> bool:
        moving = [each for each in view.tracks if motion.is_heading(each, self._heading)]
        return bool(await self._among(moving, view))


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
        is_quiet = self._sought_at == -math.inf or view.time - view.changed_at > _WINDOW_S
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


def recent(view: View, most: int) -> list[Frame]:
    """Spread over the last seconds, and ending with the newest."""
    earlier = [
        each for each in view.window if view.time - _WINDOW_S <= (each.time or 0) < view.time - _STEADY_S
    ]
    return (
        [*earlier[:: math.ceil(len(earlier) / (most - 1))], view.frame]
        if earlier and most > 1
        else [view.frame]
    )
