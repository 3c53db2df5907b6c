"""What differs, turn by turn, between two calls."""

import difflib
import itertools
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from duplex.chat import ToolCall, arguments_of
from duplex.recording import format as stored
from duplex.recording.transcript import transcript_of


@dataclass(frozen=True)
class _Act:
    kind: str
    text: str
    is_cut: bool = False

    def __str__(self) -> str:
        return f"{self.kind}: {self.text}{' [cut short]' * self.is_cut}"

    @property
    def key(self) -> str:
        """A recognizer's capitals and commas come and go with the least change in the sound."""
        return " ".join(re.findall(r"\w+", self.text.casefold())) if self.kind == "heard" else self.text

    def matches(self, other: "_Act") -> bool:
        """Where a reply is cut depends on timing, so only the words that both reached count."""
        return self.kind == other.kind and (
            self.key == other.key
            or (self.is_cut and other.text.startswith(self.text))
            or (other.is_cut and self.text.startswith(other.text))
        )


@dataclass
class _Turn:
    start: float
    acts: list[_Act] = field(default_factory=list)


@dataclass(frozen=True)
class Change:
    """One turn, as the lines of a diff. `start` is its time in the recording, or None if it is new."""

    start: float | None
    lines: list[str]

    @property
    def differs(self) -> bool:
        return any(line[0] != " " for line in self.lines)


def compare(recorded: Sequence[stored.Record], today: Sequence[stored.Record]) -> list[Change]:
    old, new = _turns_in(recorded), _turns_in(today)
    before, after = ([(turn.acts[0].kind, turn.acts[0].key) for turn in turns] for turns in (old, new))
    return [
        Change(was.start if was else None, list(_diff(was.acts if was else [], now.acts if now else [])))
        for _, a, b, c, d in difflib.SequenceMatcher(None, before, after, autojunk=False).get_opcodes()
        for was, now in itertools.zip_longest(old[a:b], new[c:d])
    ]


def signature(call: ToolCall | stored.ToolCall) -> str:
    """The same for calls that differ only in the order and spacing of their JSON."""
    arguments = arguments_of(ToolCall(call.name, call.arguments))
    text = call.arguments if arguments is None else json.dumps(arguments, sort_keys=True, ensure_ascii=False)
    return f"{call.name} {text}"


def _turns_in(records: Sequence[stored.Record]) -> list[_Turn]:
    turns = [_Turn(0.0)]
    for line in transcript_of(records):
        item, text = line.item, " ".join(line.item.text.split())
        if item.role == "user":
            kinds = [type(part) for part in item.content]
            text = " ".join([*["[picture]"] * kinds.count(stored.Image), text]).strip()
            turns.append(_Turn(line.start, [_Act("heard" if stored.Speech in kinds else "sent", text)]))
        elif line.source == "agent" and not line.is_retracted:
            calls = [part for part in item.content if isinstance(part, stored.ToolCall)]
            turns[-1].acts += [_Act("tool", signature(call)) for call in calls]
            if text:
                turns[-1].acts.append(_Act("said", text, is_cut=item.status != "completed"))
    if any(isinstance(record, stored.HungUp) for record in records):
        turns[-1].acts.append(_Act("agent", "hung up"))
    return [turn for turn in turns if turn.acts]


def _diff(old: list[_Act], new: list[_Act]) -> Iterator[str]:
    before, after = (
        [next((was for was in old if was.matches(act)), act) for act in acts] for acts in (old, new)
    )
    for tag, a, b, c, d in difflib.SequenceMatcher(None, before, after, autojunk=False).get_opcodes():
        if tag == "equal":
            yield from (f"  {act}" for act in old[a:b])
        else:
            yield from (f"- {act}" for act in old[a:b])
            yield from (f"+ {act}" for act in new[c:d])
