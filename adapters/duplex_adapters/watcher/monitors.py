"""Makes of a plan what follows it. Tracks decide where they can, and the vision model elsewhere."""

import math

from duplex.vision import Box
from duplex_adapters.watcher import conditions, english, motion, people, tracked
from duplex_adapters.watcher.actions import Kind, read_action
from duplex_adapters.watcher.alarms import Alarm, Commentary
from duplex_adapters.watcher.conditions import Condition, Not, State
from duplex_adapters.watcher.english import a, be, counted, is_there, someone
from duplex_adapters.watcher.plan import COMMENTARY, Plan
from duplex_adapters.watcher.postures import POSTURES
from duplex_adapters.watcher.senses import Senses
from duplex_adapters.watcher.tracks import PERSON

Monitor = Alarm | Commentary

_PAIRS = {"open": "closed", "on": "off", "empty": "full"}
_OPPOSITES = _PAIRS | {other: one for one, other in _PAIRS.items()} | {"shut": "open"}
_RESULTS = dict.fromkeys(("opens", "opening", "opened"), "open") | dict.fromkeys(
    ("closes", "closing", "shuts"), "closed"
)
_EDGES = {"top": Box(0.5, 0, 0.5, 0), "bottom": Box(0.5, 1, 0.5, 1)}
_BECOMES = ("turns", "becomes", "gets", "goes", "comes")
_LEAN = 1.0
_UNLESS_DENIED = -0.75  # of where someone sits or lies, a small model is never sure
_CAMERA = ("camera", PERSON, "you", "us")
_MOTION = ("movement", "motion")


def monitor_for(
    plan: Plan | None, instruction: str, senses: Senses, postures: people.Postures | None
) -> Monitor:
    if plan is None:
        question = f'The user said: "{instruction}" Does this image show what they are waiting for?'
        return Alarm(State(senses, f"{question} Answer in English."), f"Alert: {instruction}")
    if plan == COMMENTARY:
        return Commentary(senses)
    alarm = _Builder(plan, senses, postures).build()
    if plan.seconds and not alarm.condition.is_event:
        alarm.text += f", and it has been {english.length(plan.seconds)}"
        alarm.seconds, alarm.is_armed = plan.seconds, True
    alarm.text = english.sentence(alarm.text)
    return alarm


class _Builder:
    def __init__(self, plan: Plan, senses: Senses, postures: people.Postures | None) -> None:
        self._plan, self._senses, self._postures = plan, senses, postures
        self._thing, self._count, self._action = (
            english.plain(plan.thing),
            plan.count,
            read_action(plan.action),
        )
        self._labels = senses.labels_for(self._thing)
        # That a thing is there at all, the vision model knows better than a detector, unless it is a person.
        self._is_person = bool(self._labels) and self._thing == PERSON
        self._subject = counted(plan.count, self._thing) if plan.count > 1 else someone(self._thing)
        self._none = "nobody" if self._thing == PERSON else f"no {self._thing}"
        self._clause = f"{self._subject} {plan.action}"

    def build(self) -> Alarm:
        kind, count, is_timed = self._action.kind, self._count, bool(self._plan.seconds)
        is_presence = kind in (Kind.THERE, Kind.ARRIVES, Kind.PASSES)
        senses, thing, seconds = self._senses, self._thing, self._plan.seconds
        if kind in (Kind.ARRIVES, Kind.PASSES) and not count and is_timed and self._labels:
            return Alarm(Not(self._arrival()), f"{self._none} has come")
        if kind is Kind.ABSENT or (is_presence and not count):
            return Alarm(Not(self._present(1)), f"I see {self._none}")
        if kind is Kind.PASSES and count > 1 and self._labels:
            return Alarm(
                tracked.Arrivals(senses, thing, count, seconds or math.inf), f"{self._subject} have passed"
            )
        if kind is Kind.THERE or (is_presence and (count > 1 or is_timed)):
            return Alarm(self._present(count), f"I see {self._subject}")
        if is_presence:
            return Alarm(self._arrival(), self._clause, is_armed=False)
        if kind is Kind.LEAVES:
            departure: Condition = Not(self._present(1))
            if self._labels and count and not is_timed:
                each = tracked.Departures(senses, thing)
                departure = each if self._is_person else tracked.Either(each, departure)
            return Alarm(departure, self._clause, is_armed=False)
        alarm = self._movement() or self._posture() or self._state()
        return alarm if count else Alarm(Not(alarm.condition), f"{self._none} {self._plan.action}")

    def _arrival(self) -> Condition:
        if not self._labels:
            return self._present(1)
        each = tracked.Arrivals(self._senses, self._thing)
        return each if self._is_person else tracked.Either(each, self._present(1))

    def _present(self, count: int) -> Condition:
        if self._thing in _MOTION:
            return conditions.Stirring()
        if self._is_person or (self._labels and count > 1):
            return tracked.Present(self._senses, self._thing, count)
        several = f"Are there at least {counted(count, self._thing)} in this image?"
        return State(self._senses, several if count > 1 else is_there(self._thing))

    def _movement(self) -> Alarm | None:
        kind, senses, thing = self._action.kind, self._senses, self._thing
        if kind is Kind.STILL and self._labels:
            is_change = not (self._action.is_state or self._plan.seconds)
            return Alarm(tracked.Still(senses, thing, is_change), self._clause)
        if kind not in (Kind.SIDEWAYS, Kind.TOWARD, Kind.AWAY):
            return None
        place = english.plain(self._action.detail)
        is_back = kind is Kind.AWAY or (kind is Kind.SIDEWAYS and place == "left")
        moving: Condition = conditions.Happening(senses, self._clause)
        if self._labels and (kind is Kind.SIDEWAYS or place in _CAMERA):
            heading = motion.rightward if kind is Kind.SIDEWAYS else motion.toward_camera
            moving = tracked.Moving(senses, thing, motion.backward(heading) if is_back else heading)
        elif self._labels and (edge := _EDGES.get(place.partition(" of ")[0])):
            way = motion.toward(edge)
            moving = tracked.Moving(senses, thing, motion.backward(way) if is_back else way)
        elif self._labels:
            moving = tracked.Approaching(senses, thing, place, is_back, otherwise=moving)
        return Alarm(moving, self._clause)

    def _posture(self) -> Alarm | None:
        action, is_anyone = self._action, self._labels == {PERSON} and " " not in self._thing
        if not (is_anyone and self._postures and action.kind in POSTURES):
            return None
        if action.kind is Kind.FALLS:
            return Alarm(people.Fallen(self._postures, self._senses), "someone has fallen")
        is_change = not (action.is_state or self._plan.seconds)
        posture: Condition = people.InPosture(
            self._postures, POSTURES[action.kind], max(1, self._count), is_change
        )
        if action.detail:
            place = State(self._senses, f"Is the person {action.detail} in this image?", _UNLESS_DENIED)
            posture = conditions.Both(posture, place)
        return Alarm(posture, self._clause)

    def _state(self) -> Alarm:
        thing, action, (verb, _, after) = self._thing, self._action, self._action.words.partition(" ")
        result = _RESULTS.get(action.words) or (
            action.words if action.is_linked else after * (verb in _BECOMES)
        )
        asks, opposite, lean = f"{be(thing).capitalize()} the {thing}", "", _LEAN
        if self._count > 1:
            doing = action.words if action.is_linked else f"that {action.words}"
            question = f"Are there at least {self._subject} {doing} in this image?"
        elif action.kind is Kind.FALLS:
            question, lean = f"Is there {a(thing)} who falls in this image?", 0.0
        elif thing == PERSON and not action.is_linked:
            question = f"Is there a person who {action.words} in this image?"
        elif result:
            question = f"{asks} {result} in this image?"
            opposite = f"{asks} {_OPPOSITES[result]} in this image?" if result in _OPPOSITES else ""
        else:
            question = f"Does this image show that {a(thing)} {action.words}?"
        state: Condition = State(self._senses, question, lean, opposite)
        if self._is_person:  # asked what a person does, a small model says yes of an empty room too
            state = conditions.Both(self._present(1), state)
        text = self._clause if thing == PERSON or self._count > 1 else f"the {thing} {self._plan.action}"
        return Alarm(
            state,
            text,
            is_armed=(action.is_state and action.words not in _RESULTS) or action.kind is Kind.FALLS,
        )
