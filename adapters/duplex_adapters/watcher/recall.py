"""Answers a question about the past, from what a search of the memory finds."""

import math
import re

from duplex import Recollection
from duplex_adapters.watcher import english
from duplex_adapters.watcher.actions import Kind, read_action
from duplex_adapters.watcher.english import counted, length, someone
from duplex_adapters.watcher.memory import Memory, Moment, Visit
from duplex_adapters.watcher.plan import Query
from duplex_adapters.watcher.postures import POSTURES
from duplex_adapters.watcher.search import Search
from duplex_adapters.watcher.senses import SURE, SURE_OF_ACTION, WHAT_HAPPENS, Senses
from duplex_adapters.watcher.tracks import PERSON

_NOT_SEEN = "I did not see that"
_NEAR_S = 30.0
_MOST_EARLIER = 2
_ORDINALS = {"first": 0, "second": 1, "third": 2, "fourth": 3, "last": -1}
_ORDINAL = re.compile(rf"\b({'|'.join(_ORDINALS)})\b ?")
_LOOKS = ("wearing", "carrying", "with ", "in ")
_SIGHTINGS = (Kind.THERE, Kind.ARRIVES, Kind.PASSES, Kind.LEAVES)


class Recall:
    """One question, asked at `now`. With no `query`, the vision model gets it as it is."""

    def __init__(
        self, memory: Memory, senses: Senses, now: float, question: str, query: Query | None
    ) -> None:
        self._query = query = query or Query("what", f'answer to "{question}"')
        is_recent = query.seconds and query.kind not in ("ago", "at")
        self._since = now - query.seconds if is_recent else -math.inf
        self._search = Search(memory, senses, self._since)
        self._senses, self._now, self._question = senses, now, question
        self._has_forgotten = memory.has_forgotten
        ordinal = _ORDINAL.search(f"{query.thing} {query.action}") or re.search("the (first)", question)
        self._place = _ORDINALS[ordinal[1]] if ordinal else -1
        self._thing = english.plain(_ORDINAL.sub("", query.thing).strip() or PERSON)
        self._action = read_action(_ORDINAL.sub("", query.action).strip())

    async def answer(self) -> Recollection:
        kind, seconds = self._query.kind, self._query.seconds
        if not self._search.moments:
            return self._unseen()
        if kind in ("ago", "at"):
            return await self._at(self._now - seconds if kind == "ago" else seconds)
        if kind in ("how many", "most"):
            return await self._count()
        # A small model takes the "when" in "What did he carry when he came?" for the question.
        is_when = kind in ("when", "what time") and not re.match(r"what (?!time)", self._question, re.I)
        if is_when or kind.startswith(("was", "did")):
            return await (self._when_seen() if self._action.kind in _SIGHTINGS else self._when_doing())
        return await self._about(is_where=kind == "where")

    async def _at(self, time: float) -> Recollection:
        near = self._search.nearest(time)
        if not -1 <= time <= self._now + 1 or near.seconds_from(time) > max(_NEAR_S, (self._now - time) / 10):
            return Recollection(f"{_NOT_SEEN}: I had no video then.")
        return await self._ask_of(near, WHAT_HAPPENS, min(max(time, near.time), near.until))

    async def _about(self, is_where: bool) -> Recollection:
        thing, search = self._thing, self._search
        visit = self._chosen(await search.visits_of(thing))
        moment = search.portrait(visit, newest=is_where) if visit else None
        if not moment and (moment := await search.moment_of(thing)) and is_where:
            moment = await search.edge(moment, thing, 1)
        where = f"Where {english.be(thing)} the {thing} {self._query.action}".strip() + "?"
        return await self._ask_of(moment, where if is_where else self._question)

    async def _when_seen(self) -> Recollection:
        thing, search, is_leaving = self._thing, self._search, self._action.kind is Kind.LEAVES
        stayed = Recollection(f"I did not see {someone(thing)} leave.")
        if visits := _notable(await search.visits_of(thing)):
            if self._action.kind is Kind.ARRIVES:
                visits = [each for each in visits if each.first >= self._since]
            if is_leaving and not (
                visits := sorted((each for each in visits if each.has_left), key=lambda each: each.last)
            ):
                return stayed
            if not (visit := self._chosen(visits)):
                return self._unseen()
            time, moment = self._time_of(visit), search.portrait(visit, newest=is_leaving)
            earlier = [self._time_of(each) for each in visits[: visits.index(visit)]][::-1]
        elif (moment := await search.moment_of(thing)) and await search.is_borne_out(moment, thing):
            moment = await search.edge(moment, thing, 1 if is_leaving else -1)
            if is_leaving and moment is search.moments[-1]:
                return stayed
            time, earlier = moment.until if is_leaving else moment.time, []
        else:
            return self._unseen()
        text = f"I saw {someone(thing)}{' leave' * is_leaving} {self._told(time)}."
        if earlier:
            times = " and ".join(map(length, earlier[:_MOST_EARLIER]))
            text += f" Before that, at {times}{', among other times' * (len(earlier) > _MOST_EARLIER)}."
        return Recollection(text, time, moment.frame if moment else None)

    async def _when_doing(self) -> Recollection:
        search, doing = self._search, f"{self._thing} {self._action.words}"
        if (
            self._action.kind in POSTURES
            and self._senses.embedder
            and self._senses.labels_for(self._thing) == {PERSON}
        ):
            moment = await search.onset(POSTURES[self._action.kind])
        elif self._action.words.startswith(("clos", "shut")):
            if moment := await search.moment_of(opened := f"{self._thing} open", SURE_OF_ACTION):
                last = await search.edge(moment, opened, 1, SURE)
                moment = next((each for each in search.moments if each.time > last.time), None)
        elif moment := await search.moment_of(doing, SURE_OF_ACTION):
            moment = await search.edge(moment, doing, -1, SURE_OF_ACTION)
        if moment is None:
            return self._unseen()
        return Recollection(f"I saw that {self._told(moment.time)}.", moment.time, moment.frame)

    async def _count(self) -> Recollection:
        thing, kind, search = self._thing, self._action.kind, self._search
        if not self._senses.labels_for(thing):
            if kind is not Kind.THERE:
                return Recollection(f"I cannot count how often that happens to {english.a(thing)}.")
            question = f"How many {english.plural(thing)} are there?"
            return await self._ask_of(
                await search.moment_of(thing), question, note="I can count those only in one frame. "
            )
        words, is_peak = self._action.words, self._query.kind == "most" or "once" in self._action.words
        if words.startswith(_LOOKS):
            thing, kind = f"{thing} {words}", Kind.THERE
        visits, did = _notable(await search.visits_of(thing)), ""
        if kind is Kind.LEAVES:
            visits, did = [each for each in visits if each.has_left], " leave"
        elif kind is Kind.ARRIVES:
            visits, did = (
                [each for each in visits if not each.was_there and each.first >= self._since],
                " come in",
            )
        elif visits and is_peak:
            fullest = max(search.moments, key=lambda moment: len(moment.boxes.keys() & visits))
            visits, did = [each for each in visits if each in fullest.boxes], " at once"
        if not visits:
            return self._unseen()
        number = f"{'at least ' * (search.is_partial or self._has_forgotten)}{counted(len(visits), thing)}"
        time, moment = self._time_of(visits[-1]), search.portrait(visits[-1])
        text = f"I saw {number}{did}{', the last' * (len(visits) > 1)} {self._told(time)}."
        if not (kind in _SIGHTINGS or is_peak):
            text += " That is all of them: I cannot count them by what they did."
        return Recollection(text, time, moment.frame if moment else None)

    def _chosen(self, visits: list[Visit]) -> Visit | None:
        visits = _notable(visits)
        return visits[self._place] if visits and self._place < len(visits) else None

    def _time_of(self, visit: Visit) -> float:
        """A person comes when they are first seen, and a vehicle passes when it is nearest."""
        if self._action.kind is Kind.LEAVES:
            return visit.last
        nearest = self._search.portrait(visit) if visit.label != PERSON and visit.has_moved else None
        return nearest.time if nearest else visit.first

    async def _ask_of(
        self, moment: Moment | None, question: str, time: float | None = None, note: str = ""
    ) -> Recollection:
        if moment is None:
            return self._unseen()
        time = moment.time if time is None else time
        text = await self._senses.describe(question, [moment.frame])
        return Recollection(f"{note}{text.rstrip('.')}. That was {self._told(time)}.", time, moment.frame)

    def _unseen(self) -> Recollection:
        return Recollection(f"{_NOT_SEEN}{', but I could not check everything' * self._search.is_partial}.")

    def _told(self, time: float) -> str:
        return f"{length(time)} into the video, {length(max(0, self._now - time))} ago"


def _notable(visits: list[Visit]) -> list[Visit]:
    """Where some cars went by, a question is not about the parked ones."""
    return [each for each in visits if each.has_moved or each.label == PERSON] or visits
