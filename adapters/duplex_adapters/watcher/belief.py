"""Whether the answer to a question about the video is yes, from a model's scores and the pictures it judged.

Scores are log-odds. A small model's lean to yes or no differs from scene to scene, and it names the wrong
thing when it sees only an edge. So a score that is not sure counts only against those of similar pictures.
"""

from dataclasses import dataclass

from duplex.runtime.lanes import MEDIA_LANE
from duplex_adapters.watcher.change import Sketch, changed_share

_SAME_PICTURE = 0.003  # shares of the picture
_SLIVER = 0.02
_LIKELY, _SURE = 1.0, 1.5
_RISE = 1.0
_VIEWS_KEPT = 3  # of each answer


@dataclass(frozen=True, eq=False)
class _View:
    sketch: Sketch
    score: float
    yes: bool


@dataclass(frozen=True)
class Sighting:
    """A picture, and how much of it differs from each judged one."""

    sketch: Sketch
    changes: dict[_View, float]

    @property
    def is_known(self) -> bool:
        return min(self.changes.values(), default=1.0) <= _SAME_PICTURE

    def unlike(self, yes: bool) -> float:
        """Its distance from the nearest picture with that answer."""
        return min((change for view, change in self.changes.items() if view.yes == yes), default=1.0)


class Belief:
    """Pictures are compared with judged ones, and not with the frame before, so a slow change adds up."""

    def __init__(self) -> None:
        self.yes: bool | None = None
        self.in_doubt = False  # a yes that the next look must confirm
        self._views: list[_View] = []

    async def compare(self, sketch: Sketch) -> Sighting:
        views = self._views
        return Sighting(
            sketch, await MEDIA_LANE.run(lambda: {view: changed_share(sketch, view.sketch) for view in views})
        )

    def recognize(self, known: Sighting) -> None:
        self.yes = known.unlike(True) < known.unlike(False)

    def weigh(self, sighting: Sighting, score: float) -> None:
        yes = self._judge(sighting, score)
        is_shaky = score < _SURE or sighting.unlike(False) < _SLIVER
        self.in_doubt = yes and self.yes is False and is_shaky and not self.in_doubt
        if not self.in_doubt:
            self.yes = yes
            self._remember(sighting, _View(sighting.sketch, score, yes))

    def _judge(self, sighting: Sighting, score: float) -> bool:
        if score <= 0 or score >= _SURE:
            return score > 0
        if self.yes:
            return score >= _LIKELY or sighting.unlike(True) <= sighting.unlike(False)
        noes = [view for view in self._views if not view.yes]
        return score >= (min(noes, key=sighting.changes.__getitem__).score + _RISE if noes else _LIKELY)

    def _remember(self, sighting: Sighting, new: _View) -> None:
        """The newer judgment of a picture stands, which lets a heartbeat see what is too small to measure."""
        others = [view for view in self._views if sighting.changes[view] > _SAME_PICTURE]
        alike = [view for view in others if view.yes == new.yes][1 - _VIEWS_KEPT :]
        self._views = [view for view in others if view.yes != new.yes] + alike + [new]
