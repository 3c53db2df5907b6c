"""Follows one standing instruction: from its plan to the moment for an alert."""

import difflib
import math
import re
from dataclasses import dataclass
from typing import Protocol

from duplex_adapters.watcher import conditions, english, motion, people
from duplex_adapters.watcher.conditions import Condition, Not, State, View
from duplex_adapters.watcher.english import a, be, counted, is_there, sentence, someone
from duplex_adapters.watcher.plan import COMMENTARY, Plan
from duplex_adapters.watcher.postures import FALLS, postures_in
from duplex_adapters.watcher.senses import Senses
from duplex_adapters.watcher.tracks import PERSON

_PLACE = (
    r"(?: (?:in|into|to|at|from|of|through))?(?: (?:the|my))?"
    r"(?: (?:room|house|door|view|frame|scene|home|shop))?"
)
_IS_THERE = re.compile(r"(?:is|are) (?:there|here|present|visible|seen|around|in view)|stays|remains")
_IS_ABSENT = re.compile(r"(?:is|are) (?:absent|missing|not (?:there|here|present|visible))")
_ARRIVES = re.compile(
    rf"(?:\w+s (?:in|into|back|up(?<=shows up))|comes|enters|arrives|appears|returns){_PLACE}"
)
_PASSES = re.compile(r"pass(?:es|ed)?(?: by)?|(?:\w+ ){1,2}(?:by|past)")
_LEAVES = re.compile(
    rf"(?:\w+s (?:out|away)|drives off|leaves|exits|disappears|(?:is|are) (?:gone|taken|removed)){_PLACE}"
)
_SIDEWAYS = re.compile(r"(?:is )?(?:walk|go|mov|driv|run|head|rid|com|travel|cross)\w* (?:.* )?(left|right)")
_TOWARD = re.compile(
    r"(?:.* )?(?:(away from)|towards?|approach\w*|(?:walks|goes|comes|runs|moves) (?:up )?to) (.+)"
)
_OPPOSITES = {
    "open": "closed",
    "closed": "open",
    "shut": "open",
    "on": "off",
    "off": "on",
    "empty": "full",
    "full": "empty",
}
_LEAN = 1.0
_CAMERA = ("camera", PERSON, "you", "us")

_LAPSE_S = 1.0  # one wrong look must not start a long wait over
_COMMENT = "Say in one short sentence what is happening."
_COMMENT_S = 5.0
_SAME_COMMENT = 0.8


class Monitor(Protocol):
    @property
    def is_quick(self) -> bool: ...

    async def check(self, view: View) -> str:
        """The words of an alert, if it is time for one."""


@dataclass
class Alarm:
    """Alerts once its condition has held for `seconds`. Without `at_first`, that must begin in view."""

    condition: Condition
    text: str
    seconds: float = 0.0
    at_first: bool = True
    _since: float | None = None
    _held_at: float = 0.0
    _is_armed: bool | None = None

    @property
    def is_quick(self) -> bool:
        return self.condition.is_quick

    async def check(self, view: View) -> str:
        if (holds := await self.condition.holds(view)) is None:
            return ""
        if not holds:
            if self._since is None or view.time - self._held_at >= min(self.seconds, _LAPSE_S):
                self._since, self._is_armed = None, True
            return ""
        self._held_at = view.time
        self._since = view.time if self._since is None else max(self._since, view.since)
        if view.time - self._since < self.seconds or not (
            self.at_first if self._is_armed is None else self._is_armed
        ):
            return ""
        self._is_armed = False
        return self.text


class Commentary:
    is_quick = False

    def __init__(self, senses: Senses) -> None:
        self._senses, self._said, self._said_at = senses, "", -math.inf

    async def check(self, view: View) -> str:
        if view.time - self._said_at < _COMMENT_S or (self._said and view.changed_at <= self._said_at):
            return ""
        text = await self._senses.describe(_COMMENT, conditions.recent(view, self._senses.most_frames))
        self._said_at = view.time
        if difflib.SequenceMatcher(a=text.split(), b=self._said.split()).ratio() >= _SAME_COMMENT:
            return ""
        self._said = text
        return text


def monitor_for(
    plan: Plan | None,
    instruction: str,
    senses: Senses,
    postures: people.Postures | None,
) -> Monitor:
    if plan is None:
        question = f'The user said: "{instruction}" Does this image show what they are waiting for?'
        question += " Answer in English."
        return Alarm(State(senses, question), f"Alert: {instruction}")
    if plan == COMMENTARY:
        return Commentary(senses)
    condition, words, at_first = _Reader(plan, senses, postures).read()
    if plan.seconds:
        words += f", and it has been {english.length(plan.seconds)}"
    return Alarm(condition, sentence(words), plan.seconds, at_first or plan.seconds > 0)


class _Reader:
    """Makes a condition of a plan. Tracks decide where they can, and the vision model elsewhere."""

    def __init__(self, plan: Plan, senses: Senses, postures: people.Postures | None) -> None:
        self._postures = postures
        self._plan, self._senses = plan, senses
        self._thing = english.plain(plan.thing)
        self._can_track = bool(senses.labels_for(self._thing))
        # That a thing is there at all, the vision model knows better than a detector, unless it is a person.
        self._is_person = self._can_track and self._thing == PERSON

    def read(self) -> tuple[Condition, str, bool]:
        """Also gives the alert's words, and whether it is due if the condition holds from the first."""
        thing, action, count = self._thing, self._plan.action, self._plan.count
        clause, comes = f"{someone(thing)} {action}", _ARRIVES.fullmatch(action) or _PASSES.fullmatch(action)
        if _IS_ABSENT.fullmatch(action) or (not count and (comes or _IS_THERE.fullmatch(action))):
            return Not(self._present(1)), f"I see {'nobody' if thing == PERSON else f'no {thing}'}", True
        if count > 1 and _PASSES.fullmatch(action) and self._can_track:
            return (
                conditions.Arrivals(self._senses, thing, count),
                f"{counted(count, thing)} have passed",
                True,
            )
        if _IS_THERE.fullmatch(action) or (comes and (count > 1 or self._plan.seconds)):
            return (
                self._present(count),
                f"I see {counted(count, thing) if count > 1 else someone(thing)}",
                True,
            )
        if comes:
            return (
                conditions.Arrivals(self._senses, thing, 1) if self._is_person else self._present(1),
                clause,
                False,
            )
        if _LEAVES.fullmatch(action) and "away from" not in action:
            is_each = self._is_person and not self._plan.seconds
            return (
                conditions.Departures(self._senses, thing) if is_each else Not(self._present(1)),
                clause,
                False,
            )
        if movement := self._movement(action, clause):
            return movement, clause, True
        return self._posture(action, count) or self._state(action, count)

    def _present(self, count: int) -> Condition:
        if self._is_person or (self._can_track and count > 1):
            return conditions.Present(self._senses, self._thing, count)
        several = f"Are there at least {counted(count, self._thing)} in this image?"
        return State(self._senses, several if count > 1 else is_there(self._thing))

    def _movement(self, action: str, clause: str) -> Condition | None:
        sideways, toward = _SIDEWAYS.fullmatch(action), _TOWARD.fullmatch(action)
        judged = conditions.Happening(self._senses, clause)
        if sideways:
            heading, is_back = motion.rightward, sideways[1] == "left"
        elif toward:
            heading, is_back = motion.toward_camera, bool(toward[1])
        else:
            return None
        if not self._can_track:
            return judged
        if toward and not sideways and (place := english.plain(toward[2])) not in _CAMERA:
            return conditions.Approaching(self._senses, self._thing, place, is_back, judged)
        return conditions.Moving(self._senses, self._thing, motion.backward(heading) if is_back else heading)

    def _posture(self, action: str, count: int) -> tuple[Condition, str, bool] | None:
        if not (self._is_person and count and (postures := self._postures)):
            return None
        subject, is_state = (
            counted(count, PERSON) if count > 1 else "someone",
            action.startswith(("is ", "are ")),
        )
        if FALLS.fullmatch(action):
            return people.Fallen(self._senses, postures), "someone has fallen", True
        if not (wanted := postures_in(action)):
            return None
        is_change = not (is_state or self._plan.seconds)
        return people.InPosture(postures, wanted, count, is_change), f"{subject} {action}", True

    def _state(self, action: str, count: int) -> tuple[Condition, str, bool]:
        """What "is open" alerts if it is so already. What "opens", or "starts holding", must change."""
        thing, (verb, _, rest) = self._thing, action.partition(" ")
        is_state, subject = verb in ("is", "are"), someone(thing) if thing == PERSON else f"the {thing}"
        if not (is_state or verb in ("starts", "turns", "becomes", "gets", "goes", "comes")):
            rest = {"opens": "open", "closes": "closed", "shuts": "closed"}.get(action, "")
        asks, opposite, lean = f"{be(thing).capitalize()} the {thing}", "", _LEAN
        if count > 1:
            subject = counted(count, thing)
            question = (
                f"Are there at least {subject} that {'are ' + rest if is_state else action} in this image?"
            )
        elif FALLS.fullmatch(action):
            question, lean = f"Is there {a(thing)} who falls in this image?", 0.0
        elif thing == PERSON and not (is_state or verb == "starts"):
            question = f"Is there a person who {action} in this image?"
        elif rest:
            question = f"{asks} {rest} in this image?"
            opposite = f"{asks} {_OPPOSITES[rest]} in this image?" if rest in _OPPOSITES else ""
        else:
            question = f"Does this image show that {a(thing)} {action}?"
        state: Condition = State(self._senses, question, lean, opposite)
        state = people.OfSomeone(state) if self._is_person else state
        if count == 0:
            return Not(state), f"{'nobody' if thing == PERSON else f'no {thing}'} {action}", True
        return state, f"{subject} {action}", is_state or bool(FALLS.fullmatch(action))
