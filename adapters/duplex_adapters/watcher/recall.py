"""Answers a question about the past from the memory. The vision model checks whatever is in doubt."""

import bisect

from duplex import Frame, Recollection
from duplex_adapters.watcher import english
from duplex_adapters.watcher.english import a, counted, is_there, length, someone
from duplex_adapters.watcher.memory import Memory, Moment, Visit
from duplex_adapters.watcher.plan import Query
from duplex_adapters.watcher.postures import FALLS, Posture, posture_of, postures_in
from duplex_adapters.watcher.senses import SURE, Senses, crop
from duplex_adapters.watcher.tracks import PERSON

_NOT_SEEN = "I did not see that"
_SURE_OF_ACTION = 2.0
_BEST_FEW, _MOST_CHECKS, _MOST_CROPS = 4, 24, 32
_MOST_TOLD, _MOST_POSTURES = 3, 100
_LEAVING, _COMING = ("leav", "left", "exit", "going out", "gone"), ("com", "arriv", "enter", "pass", "appear")


class Recall:
    """One question, asked at `now`."""

    def __init__(self, memory: Memory, senses: Senses, now: float) -> None:
        self._moments, self._visits = list(memory.moments), [each for each in memory.visits if each.is_clear]
        self._counted_since, self._senses, self._now = memory.counted_since, senses, now
        self._is_partial = False

    async def answer(self, question: str, query: Query | None) -> Recollection:
        if not self._moments:
            return Recollection("I have seen no video yet.")
        if query is None:
            return await self._ask_of(await self._search(f'anything that answers "{question}"'), question)
        if query.kind in ("ago", "at"):
            return await self._at(self._now - query.seconds if query.kind == "ago" else query.seconds)
        if query.seconds:
            self._moments = [each for each in self._moments if each.until >= self._now - query.seconds]
            self._visits = [each for each in self._visits if each.last >= self._now - query.seconds]
        thing = english.plain(query.thing)
        if query.kind == "how many":
            return await self._count(thing, query.action, question)
        is_when = query.kind in ("when", "what time") and not question.lower().startswith(
            ("what was", "what did")
        )
        if is_when or query.kind.startswith(("was", "did")):
            return await self._when(thing, query.action)
        is_where = query.kind == "where"
        visits = await self._visits_of(thing)
        visits.sort(key=lambda each: not each.has_moved)
        moment = self._portrait(visits[0], is_where) if visits else await self._search(thing, is_where)
        return await self._ask_of(
            moment,
            f"Where {english.be(thing)} the {thing} {query.action}?".replace(" ?", "?")
            if is_where
            else question,
        )

    async def _at(self, time: float) -> Recollection:
        index = bisect.bisect_right(self._moments, time, key=lambda each: each.time)
        near = min(
            self._moments[max(0, index - 1) : index + 1],
            key=lambda each: max(each.time - time, time - each.until),
        )
        if not -1 <= time <= self._now + 1 or max(near.time - time, time - near.until) > max(
            30, (self._now - time) / 10
        ):
            return Recollection(f"{_NOT_SEEN}: I had no video then.")
        return await self._ask_of(
            near, "Say in one short sentence what is happening.", min(max(time, near.time), near.until)
        )

    async def _when(self, thing: str, action: str) -> Recollection:
        is_leaving = action.startswith(_LEAVING)
        if action and not (is_leaving or action.startswith(_COMING)):
            return await self._when_doing(thing, action)
        if visits := await self._visits_of(thing):
            visits = [each for each in visits if not each.was_there or each.has_moved] or visits
            visits = [each for each in visits if each.has_left or not is_leaving]
            sightings = [self._sighting(each, is_leaving) for each in visits]
        elif moment := await self._search(thing, newest=True):
            moment = await self._edge(moment, is_there(thing), SURE, 1 if is_leaving else -1)
            is_still_there = is_leaving and moment is self._moments[-1]
            sightings = (
                [] if is_still_there else [(moment.until if is_leaving else moment.time, moment.frame)]
            )
        else:
            return self._unseen()
        if not sightings:
            return Recollection(f"I did not see {someone(thing)} leave.")
        (time, frame), *earlier = sorted(sightings, key=lambda each: -each[0])
        text = f"I saw {someone(thing)}{' leave' * is_leaving} {self._told(time)}."
        if earlier:
            before = " and ".join(length(each) for each, _ in earlier[: _MOST_TOLD - 1])
            text += f" Before that, at {before}{', among other times' * (len(earlier) >= _MOST_TOLD)}."
        return Recollection(text, time, frame)

    def _sighting(self, visit: Visit, is_leaving: bool) -> tuple[float, Frame | None]:
        """A person comes when they are first seen, and a vehicle passes when it is nearest."""
        moment = self._portrait(visit, is_leaving)
        is_nearest = moment and visit.label != PERSON and visit.has_moved
        time = visit.last if is_leaving else moment.time if moment and is_nearest else visit.first
        return time, moment.frame if moment else None

    async def _when_doing(self, thing: str, action: str) -> Recollection:
        wanted: tuple[Posture, ...] = ("on the floor",) if FALLS.fullmatch(action) else postures_in(action)
        if wanted and self._senses.embedder and self._senses.labels_for(thing) == {PERSON}:
            moment = await self._onset(wanted)
        elif moment := await self._search(f"{thing} {action}", newest=True, least=_SURE_OF_ACTION):
            moment = await self._edge(moment, is_there(f"{thing} {action}"), _SURE_OF_ACTION, -1)
        if moment is None:
            return self._unseen()
        return Recollection(f"I saw that {self._told(moment.time)}.", moment.time, moment.frame)

    async def _onset(self, wanted: tuple[Posture, ...]) -> Moment | None:
        """The last time that someone took such a posture."""
        embedder = self._senses.embedder
        assert embedder
        peopled = [each for each in self._moments if any(visit.label == PERSON for visit in each.boxes)]
        self._is_partial |= len(peopled) > _MOST_POSTURES
        onset = None
        for moment in peopled[: -_MOST_POSTURES - 1 : -1]:
            boxes = [box for visit, box in moment.boxes.items() if visit.label == PERSON][:_BEST_FEW]
            if {await posture_of(embedder, moment.frame, box) for box in boxes} & {*wanted}:
                onset = moment
            elif onset:
                break
        return onset

    async def _count(self, thing: str, action: str, question: str) -> Recollection:
        if not self._senses.labels_for(thing):
            answer = await self._ask_of(
                await self._search(thing), f"How many {counted(2, thing)[2:]} are there?"
            )
            note = " That is in one frame: I cannot count those over time." * bool(answer.frame)
            return Recollection(answer.text + note, answer.time, answer.frame)
        visits = await self._visits_of(thing, _MOST_CHECKS)
        if action.startswith(_LEAVING):
            visits, did = [each for each in visits if each.has_left], " leave"
        elif action.startswith(("com", "arriv", "enter")):
            visits, did = (
                [each for each in visits if not each.was_there and (each.has_moved or each.label == PERSON)],
                " come in",
            )
        elif moving := [each for each in visits if each.has_moved and each.label != PERSON]:
            visits, did = moving, " go by"
        else:
            did = ""
        if not visits:
            return self._unseen()
        is_short = self._is_partial or self._counted_since is not None
        time = visits[0].last if did == " leave" else visits[0].first
        last = f"{', the last' if len(visits) > 1 else ''} {self._told(time)}"
        moment = self._portrait(visits[0])
        text = f"I saw {'at least ' * is_short}{counted(len(visits), thing)}{did}{last}."
        return Recollection(text, time, moment.frame if moment else None)

    async def _visits_of(self, thing: str, checks: int = _BEST_FEW) -> list[Visit]:
        """The newest first. Of those whose label leaves a doubt, the likeliest get `checks` looks."""
        if not self._senses.labels_for(thing):
            return []
        verdicts = {each: self._senses.plainly(each.label, each.has_moved, thing) for each in self._visits}
        doubtful = [each for each, verdict in verdicts.items() if verdict is None]
        for visit, part in (await self._likeliest(doubtful, thing))[
            : checks if self._senses.embedder else _MOST_CHECKS
        ]:
            verdicts[visit] = await self._senses.score(is_there(thing), part) >= SURE
        is_ranked = self._senses.embedder and checks == _BEST_FEW
        self._is_partial |= None in verdicts.values() and not is_ranked
        return sorted((each for each in verdicts if verdicts[each]), key=lambda each: -each.first)

    async def _likeliest(self, visits: list[Visit], thing: str) -> list[tuple[Visit, Frame]]:
        """Each with its picture. Whole frames narrow them down, as those are embedded already."""
        portraits = {each: moment for each in visits if (moment := self._portrait(each))}
        ranked = list(dict.fromkeys(portraits.values()))
        ranked = await self._ranked(ranked, thing) if len(portraits) > _MOST_CROPS else ranked[::-1]
        few = sorted(portraits, key=lambda each: ranked.index(portraits[each]))[:_MOST_CROPS]
        parts = [(each, await crop(portraits[each].frame, portraits[each].boxes[each])) for each in few]
        if not (parts and (embedder := self._senses.embedder)):
            return parts
        words = await embedder.embed(f"a photo of {a(thing)}.")
        likeness = {visit: float(await embedder.embed(part) @ words) for visit, part in parts}
        return sorted(parts, key=lambda each: -likeness[each[0]])

    async def _search(self, thing: str, newest: bool = False, least: float = SURE) -> Moment | None:
        """Of the frames that are most like it, the one that the vision model is surest of, or the newest."""
        ranked, scores = await self._ranked(self._moments, thing), dict[Moment, float]()
        checks = _BEST_FEW if self._senses.embedder else _MOST_CHECKS
        self._is_partial |= len(ranked) > checks and not self._senses.embedder
        for moment in ranked[:checks]:
            if (score := await self._senses.score(is_there(thing), moment.frame)) >= least:
                scores[moment] = moment.time if newest else score
        return max(scores, key=scores.__getitem__, default=None)

    async def _ranked(self, moments: list[Moment], thing: str) -> list[Moment]:
        """With no embedder, the first of them are spread over all the time."""
        if not (moments and (embedder := self._senses.embedder)):
            step = max(1, -(-len(moments) // _MOST_CHECKS))
            return [each for start in range(step) for each in moments[::-1][start::step]]
        words, likeness = await embedder.embed(f"a photo of {a(thing)}."), {}
        for moment in moments:
            if moment.vector is None:
                moment.vector = await embedder.embed(moment.frame)
            likeness[moment] = float(moment.vector @ words)
        return sorted(moments, key=likeness.__getitem__, reverse=True)

    async def _edge(self, moment: Moment, question: str, least: float, step: int) -> Moment:
        """The first or last frame of the run of yeses that `moment` is in, within a few frames."""
        index = self._moments.index(moment)
        for _ in range(2 * _BEST_FEW):
            if not 0 <= index + step < len(self._moments):
                break
            if await self._senses.score(question, self._moments[index + step].frame) < least:
                break
            index += step
        return self._moments[index]

    def _portrait(self, visit: Visit, newest: bool = False) -> Moment | None:
        """The frame in which it is largest, or the last."""
        begin = bisect.bisect_left(self._moments, visit.first, key=lambda each: each.time)
        end = bisect.bisect_right(self._moments, visit.last, key=lambda each: each.time)
        showing = [each for each in self._moments[begin:end] if visit in each.boxes]
        return max(showing, key=lambda each: each.time if newest else each.boxes[visit].area, default=None)

    async def _ask_of(self, moment: Moment | None, question: str, time: float | None = None) -> Recollection:
        if moment is None:
            return self._unseen()
        frames: list[Frame] = [moment.frame]
        time = moment.time if time is None else time
        text = await self._senses.describe(question, frames)
        return Recollection(f"{text.rstrip('.')}. That was {self._told(time)}.", time, moment.frame)

    def _unseen(self) -> Recollection:
        return Recollection(f"{_NOT_SEEN}{', but I could not check everything' * self._is_partial}.")

    def _told(self, time: float) -> str:
        return f"{length(time)} into the video, {length(max(0, self._now - time))} ago"
