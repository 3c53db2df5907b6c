"""What an instruction can wait for. Each is asked at every look, and asks a model as seldom as it can."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

from duplex import Frame
from duplex_adapters.watcher.belief import Belief, Sighting
from duplex_adapters.watcher.change import Sketch
from duplex_adapters.watcher.senses import LIKELY, Senses
from duplex_adapters.watcher.tracks import Track

_HEARTBEAT_S = 10.0
# What is in view tends to keep moving, and a look can then only find that it has gone. That shows
# without one, if the picture without it is known from before.
_RECHECK_S, _BLIND_RECHECK_S = 3.0, 2.0
_WINDOW_S = 3.0
_NEWEST_S = 0.4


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
    is_event = False  # it holds for one look, each time that something has happened
    lag = 0.0  # how long it had been so, when it began to hold
    lapse = 1.0  # seconds, so that one wrong look does not start a long wait over

    @abstractmethod
    async def holds(self, view: View) -> bool | None:
        """None until that is known."""


class Not(Condition):
    def __init__(self, other: Condition) -> None:
        self._other, self.is_quick = other, other.is_quick
        self.lapse = 0.0 if other.is_event else other.lapse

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
                self.lag = time - self._asked_at if belief.in_doubt else 0.0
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


def recent(view: View, most: int) -> list[Frame]:
    """Spread over the last seconds, and ending with the newest."""
    earlier = [
        each for each in view.window if view.time - _WINDOW_S <= (each.time or 0) < view.time - _NEWEST_S
    ]
    return (
        [*earlier[:: math.ceil(len(earlier) / (most - 1))], view.frame]
        if earlier and most > 1
        else [view.frame]
    )
