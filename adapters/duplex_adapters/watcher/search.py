"""Finds things in the memory. Labels and the embedder narrow it down, and the vision model checks."""

import bisect
import math

from duplex import Frame
from duplex_adapters.watcher.english import a, is_there
from duplex_adapters.watcher.memory import Memory, Moment, Visit
from duplex_adapters.watcher.postures import Posture, posture_of
from duplex_adapters.watcher.senses import SURE, Senses, crop
from duplex_adapters.watcher.tracks import PERSON

_ENOUGH_NOES = 3
_BEST_FEW, _MOST_CHECKS, _MOST_CROPS, _MOST_POSTURES = 4, 24, 32, 100


class Search:
    """Of the memory as it is now, from `since` on. It `is_partial` once it has left something unchecked."""

    def __init__(self, memory: Memory, senses: Senses, since: float) -> None:
        self.moments = [each for each in memory.moments if each.until >= since]
        self._visits = [each for each in memory.visits if each.is_clear and each.last >= since]
        self._senses = senses
        self.is_partial = False

    async def visits_of(self, thing: str) -> list[Visit]:
        """The oldest first. Where labels leave a doubt, the likeliest are checked, until they fail."""
        if not self._senses.labels_for(thing):
            return []
        verdicts = {each: self._senses.plainly(each.label, each.has_moved, thing) for each in self._visits}
        doubtful = await self._likeliest([each for each in verdicts if verdicts[each] is None], thing)
        noes = 0
        for visit, part in doubtful[:_MOST_CHECKS]:
            verdicts[visit] = await self._senses.shows(part, thing, SURE)
            if (noes := 0 if verdicts[visit] else noes + 1) == _ENOUGH_NOES and self._senses.embedder:
                break
        else:
            self.is_partial |= None in verdicts.values()
        return sorted((each for each in verdicts if verdicts[each]), key=lambda each: each.first)

    async def moment_of(self, thing: str, least: float = SURE) -> Moment | None:
        """The newest frame that it finds to get a score of at least `least`."""
        likeness = await self._likeness(self.moments, thing)
        if likeness:
            # It may look less like itself where it was last, so the newest of the likelier half come first.
            middle = (min(likeness.values()) + max(likeness.values())) / 2
            likely = [each for each in reversed(self.moments) if likeness[each] >= middle]
            best = sorted(likeness, key=likeness.__getitem__)[-_BEST_FEW:]
            chosen = {*best, *(likely[n] for n in (0, 1, 3, 7) if n < len(likely))}
        else:
            chosen = {*self.moments[:: -math.ceil(len(self.moments) / _MOST_CHECKS)]}
            self.is_partial |= len(chosen) < len(self.moments)
        for moment in sorted(chosen, key=lambda each: -each.time):
            if await self._senses.score(is_there(thing), moment.frame) >= least:
                return moment
        return None

    async def is_borne_out(self, moment: Moment, thing: str) -> bool:
        """What the detector knows and never tracked takes more than one frame: an arm can look like a dog."""
        if not self._senses.labels_for(thing) or moment.until > moment.time or len(self.moments) == 1:
            return True
        index = self.moments.index(moment)
        for other in self.moments[max(0, index - 1) : index + 2]:
            if other is not moment and await self._senses.score(is_there(thing), other.frame) >= SURE:
                return True
        return False

    async def edge(self, moment: Moment, thing: str, step: int, least: float = SURE) -> Moment:
        """The first or last of the frames in a row that show it, by ever longer steps and then by halves."""

        async def shows(index: int) -> bool:
            in_range = 0 <= index < len(self.moments)
            return in_range and await self._senses.score(is_there(thing), self.moments[index].frame) >= least

        known = self.moments.index(moment)
        while await shows(known + step):
            known, step = known + step, 2 * step
        while step := int(step / 2):
            known += step * await shows(known + step)
        return self.moments[known]

    async def onset(self, wanted: tuple[Posture, ...]) -> Moment | None:
        """The last time that someone took such a posture."""
        embedder = self._senses.embedder
        assert embedder
        peopled = [each for each in self.moments if any(visit.label == PERSON for visit in each.boxes)]
        self.is_partial |= len(peopled) > _MOST_POSTURES
        onset = None
        for moment in peopled[: -_MOST_POSTURES - 1 : -1]:
            boxes = [box for visit, box in moment.boxes.items() if visit.label == PERSON][:_BEST_FEW]
            if {await posture_of(embedder, moment.frame, box) for box in boxes} & {*wanted}:
                onset = moment
            elif onset:
                break
        return onset

    def nearest(self, time: float) -> Moment:
        return min(self.moments, key=lambda each: each.seconds_from(time))

    def portrait(self, visit: Visit, newest: bool = False) -> Moment | None:
        """The frame in which it is largest, or the last."""
        begin = bisect.bisect_left(self.moments, visit.first, key=lambda each: each.time)
        end = bisect.bisect_right(self.moments, visit.last, key=lambda each: each.time)
        showing = [each for each in self.moments[begin:end] if visit in each.boxes]
        return max(showing, key=lambda each: each.time if newest else each.boxes[visit].area, default=None)

    async def _likeliest(self, visits: list[Visit], thing: str) -> list[tuple[Visit, Frame]]:
        """Each with its picture. Whole frames narrow them down, as those are embedded already."""
        portraits = {each: moment for each in visits if (moment := self.portrait(each))}
        wholes = await self._likeness([*portraits.values()], thing) if len(portraits) > _MOST_CROPS else {}
        few = sorted(portraits, key=lambda each: (-wholes.get(portraits[each], 0), -each.first))[:_MOST_CROPS]
        parts = [(each, await crop(portraits[each].frame, portraits[each].boxes[each])) for each in few]
        if not (parts and (embedder := self._senses.embedder)):
            return parts
        words = await embedder.embed(f"a photo of {a(thing)}.")
        likeness = {visit: float(await embedder.embed(part) @ words) for visit, part in parts}
        return sorted(parts, key=lambda each: -likeness[each[0]])

    async def _likeness(self, moments: list[Moment], thing: str) -> dict[Moment, float]:
        if not (embedder := self._senses.embedder):
            return {}
        words, likeness = await embedder.embed(f"a photo of {a(thing)}."), {}
        for moment in moments:
            if moment.vector is None:
                moment.vector = await embedder.embed(moment.frame)
            likeness[moment] = float(moment.vector @ words)
        return likeness
