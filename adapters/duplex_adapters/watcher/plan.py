"""Has a chat model restate an instruction or a question, from any language, in a few plain English words.

A small model cannot keep to a list of forms, but it can say what the thing is and what it does. So a
restatement that fits no form is still of use, as a question for the vision model.
"""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from unicode_rbnf import RbnfEngine

from duplex import Engine, Message, ModelError, Request, Sampling, literal
from duplex_adapters.tokens import clip

_INSTRUCTIONS = (
    ("Tell me when someone comes in", "1 person; comes in"),
    ("Let me know if you see a black cat", "1 black cat; is there"),
    ("Tell me when a third man walks in", "3 man; comes in"),
    ("if the garage gate stays shut for over 45 s", "1 garage gate; is shut; 45 seconds"),
    ("Sag mir, wenn der Hund weggeht", "1 dog; leaves"),
    ("Warn me if the man in a green coat runs from right to left", "1 man in a green coat; goes left"),
    ("Alert me if there are at least four trucks", "4 truck; is there"),
    ("when somebody picks up the box", "1 person; starts holding a box"),
    ("if no one has come for two minutes", "0 person; comes in; 2 minutes"),
    ("Avísame si alguien va hacia la puerta", "1 person; goes toward door"),
    ("Let me know when the hall has been empty for 9 s", "0 person; is there; 9 seconds"),
    ("Keep telling me what is going on", "commentary"),
    ("if you see more than one dog", "2 dog; is there"),
    ("Alert me if anyone falls", "1 person; is falling"),
    ("when a blue bus drives away from the camera", "1 blue bus; goes away from camera"),
    ("Tell me when she gets up", "1 person; starts standing"),
    ("once five bikes have passed", "5 bicycle; passes"),
    ("Say when a second person comes in", "2 person; comes in"),
    ("Tell me when my bag is gone", "1 bag; is gone"),
    ("Tell me when the tap has been running for 20 s", "1 tap; is running; 20 seconds"),
)
_QUESTIONS = (
    ("When did the blue van pass?", "when; blue van"),
    ("When did the second girl in a hat come in?", "when; second girl in a hat"),
    ("How many people came in?", "how many; person; coming in"),
    ("Où ai-je mis mes lunettes ?", "where; glasses"),
    ("At what time did he lie down?", "when; person; lying down"),
    ("What happened two minutes ago?", "ago; 2 minutes"),
    ("How many bikes were there?", "how many; bicycle"),
    ("When did the woman leave?", "when; woman; leaving"),
    ("What was the boy wearing when he left?", "what; boy"),
    ("Did you see a fox?", "when; fox"),
    ("What was going on at 0:45?", "at; 45 seconds"),
    ("What did you see an hour ago?", "ago; 1 hour"),
    ("When was the window opened?", "when; window; open"),
)
_RULES = "Restate each message in English, in the same short form."
_SAMPLING = Sampling(max_tokens=40)
_MOST_TOKENS, _LONGEST_PART = 400, 100
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
_UNIT = r"(?:s|sec|second|min|minute|h|hr|hour|day)s?\b"
_LENGTH = re.compile(
    rf"(?:(?:for|over|more than|at least|within|in) )*\b([0-9]{{1,6}}(?:\.[0-9]+)?) ?({_UNIT})"
)
_NOBODY, _NONE = re.compile(r"^(?:[01] )?no[ -]?(?:one|body)$"), re.compile(r"^(?:[01] )?no ")
_NEGATION = re.compile(
    r"\b(?:no(?!tif)|never|nie|nad|nin|nes|empt|clear|without|gone|left|vac|desert|unatt"
    r"|kein|leer|vid|vuot|aucun|personne|0)|n't|[^\0-\x7f]",
    re.I,
)
_MAY_BE_A_WAIT = re.compile(
    r"\d|[^\0-\x7f]|se[ckgq]|min|h(?:ou|eu|o)r|\bor[ae]\b|stund|uur|tim|da[yg]|tag|jour|dia|giorn", re.I
)
_ENGLISH = RbnfEngine.for_language("en")
_AMOUNTS = {"half an": 0.5, "half a": 0.5, "an": 1, "a": 1} | {
    _ENGLISH.format_number(n).text: n for n in range(1, 61)
}
_NUMBERS = "|".join(word for word in _AMOUNTS if not word.startswith(("a", "half")))
_COUNTED = re.compile(rf"(?:(more than)|at least|there are) ([0-9]{{1,4}}|{_NUMBERS})\b(?! ?{_UNIT})")
_PLACES = {"second": 2, "third": 3, "fourth": 4, "fifth": 5}
_NTH = re.compile(rf"\b(?:a|the) ({'|'.join(_PLACES)}) (\w+)")
_ACROSS = re.compile("left to right|right to left")
_SPELLED = re.compile(rf"(?<![\w-])({'|'.join(_AMOUNTS)})(?= {_UNIT}(?! \w))")


@dataclass(frozen=True)
class Plan:
    """What an instruction waits for: that `count` of the `thing` do the `action`, for `seconds`."""

    thing: str
    action: str
    count: int = 1
    seconds: float = 0.0


@dataclass(frozen=True)
class Query:
    kind: str
    thing: str
    action: str = ""
    seconds: float = 0.0


COMMENTARY = Plan("", "commentary")


class Planner:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    async def plan(self, instruction: str, priority: int) -> Plan | None:
        """None if the model's answer is not in the form."""
        plan = read_plan(await self._answer(_request(_INSTRUCTIONS, instruction, priority)))
        if plan and not plan.count and not _NEGATION.search(instruction):
            # A small model may copy an example of nobody, for anything else that lasts.
            others = [each for each in _INSTRUCTIONS if not each[1].startswith("0")]
            plan = read_plan(await self._answer(_request(others, instruction, priority)))
        return plan and _with_own_numbers(plan, instruction)

    async def query(self, question: str, priority: int) -> Query | None:
        return read_query(await self._answer(_request(_QUESTIONS, question, priority)))

    async def prepare(self) -> None:
        """A model in this process takes seconds to read the examples, which it can do before it is asked."""
        if self._engine.works_ahead:
            with contextlib.suppress(ModelError):  # the first plan meets the same error, and reports it
                await self._engine.prepare(_request(_INSTRUCTIONS, "", 0))

    async def _answer(self, request: Request) -> str:
        async with contextlib.aclosing(self._engine(request)) as deltas:
            return "".join([delta.text async for delta in deltas])


def _request(examples: Sequence[tuple[str, str]], text: str, priority: int) -> Request:
    """Calls share an affinity, as they do all of the prompt but its end."""
    messages = [Message("system", _RULES)]
    for words, restated in examples:
        messages += [Message("user", words), Message("assistant", restated)]
    messages.append(Message("user", literal(clip(" ".join(text.split()), _MOST_TOKENS))))
    affinity = "watch-queries" if examples is _QUESTIONS else "watch-plans"
    return Request(messages, _SAMPLING, priority=priority, affinity=affinity)


def read_plan(answer: str) -> Plan | None:
    parts, seconds = _parts(answer)
    if parts and parts[-1].endswith("commentary"):
        return COMMENTARY
    if len(parts) < 2:
        return None
    counted = re.fullmatch(
        r"([0-9]{1,4})(?: or more|\+)? (.+)", _NONE.sub("0 ", _NOBODY.sub("0 person", parts[0]))
    )
    count, thing = (int(counted[1]), counted[2]) if counted else (1, parts[0])
    if parts[1].endswith("empty") and thing in ("person", "room"):
        return Plan("person", "is there", 0, seconds)
    return Plan(thing, parts[1], max(count, 2) if parts[1].startswith("join") else count, seconds)


def _with_own_numbers(plan: Plan, instruction: str) -> Plan:
    """A small model now and then makes up a wait, drops a count, or swaps left and right."""
    words = instruction.lower()
    if not _MAY_BE_A_WAIT.search(words):
        plan = replace(plan, seconds=0.0)
    if plan.count and (counted := _COUNTED.search(words)):
        count = int(_AMOUNTS.get(counted[2], counted[2]))
        if plan.count in (1, count):
            plan = replace(plan, count=count + bool(counted[1]))
    if plan.count == 1 and (nth := _NTH.search(words)) and nth[2] == plan.thing:
        plan = replace(plan, count=_PLACES[nth[1]])
    if way := _ACROSS.search(words):
        plan = replace(plan, action=_ACROSS.sub(way[0], plan.action))
    return plan


def read_query(answer: str) -> Query | None:
    parts, seconds = _parts(answer)
    if len(parts) < 2 and not (parts and parts[0] in ("ago", "at")):
        return None
    return Query(parts[0], "".join(parts[1:2]), " ".join(parts[2:]), seconds)


def _parts(answer: str) -> tuple[list[str], float]:
    line = answer.strip(" `\n").partition("\n")[0].lower()
    line = _SPELLED.sub(lambda words: str(_AMOUNTS[words[1]]), line)
    seconds = sum(float(amount) * _UNITS[unit[0]] for amount, unit in _LENGTH.findall(line))
    parts = (
        " ".join(part.split()).strip(' .`*"')[:_LONGEST_PART] for part in _LENGTH.sub("", line).split(";")
    )
    return [part for part in parts if part], seconds
