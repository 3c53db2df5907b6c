"""The caller's side of a recording: what they did, and what they waited for."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

from duplex.recording import format as stored

_PRE_ROLL_S = 0.5  # the detector is late on soft sounds


@dataclass
class Cue:
    """One act of the caller's: an item that came whole, or else speech for the detector to find."""

    start: float
    end: float
    settings: stored.Settings | None
    added: stored.ItemAdded | None = None
    interrupts: bool = False
    during_task: bool = False
    is_answered: bool = False
    answered_at: float | None = None  # the answer's first sound or word


@dataclass
class ClientResult:
    call: stored.ToolCall
    text: str


@dataclass
class Script:
    """`opening` stands for the start of the call, which the agent may have answered too."""

    opening: Cue
    cues: list[Cue] = field(default_factory=list)
    results: list[ClientResult] = field(default_factory=list)


def script_of(records: Iterable[stored.Record]) -> Script:
    script = Script(last := Cue(0.0, 0.0, None))
    settings: stored.Settings | None = None
    speaking: Cue | None = None
    calls: dict[str, stored.ToolCall] = {}
    tasks: set[str] = set()
    is_replying = was_cut = has_news = False
    for record in records:
        cue = None
        match record:
            case stored.Settings():
                settings = record
                if not (script.cues or script.opening.is_answered):
                    script.opening.settings = record
            case stored.SpeechStarted():
                cue = speaking = Cue(max(0.0, record.at - _PRE_ROLL_S), math.inf, settings)
            case stored.SpeechStopped() if speaking:
                speaking.end = record.at
            case stored.ItemAdded(item=stored.Item(content=[stored.ToolCall() as call]), source="agent"):
                calls[call.call_id] = call
            case stored.ItemAdded(item=stored.Item(content=[stored.ToolResult() as result])) if (
                result.call_id in calls
            ):
                if record.source == "client":
                    script.results.append(ClientResult(calls[result.call_id], result.text))
            case stored.ItemAdded() if record.source == "client" or record.sound:
                start, end = record.sound or (record.t, record.t)
                cue = Cue(start, end, settings, record)
            case stored.ReplyStarted():
                is_replying, was_cut = True, False
                last.is_answered |= not has_news
            case stored.ItemAdded(source="agent") if last.is_answered and last.answered_at is None:
                last.answered_at = record.t
            case stored.ReplyEnded():
                is_replying, was_cut = False, record.status in ("interrupted", "cancelled")
            case stored.TaskChanged(state="running"):
                tasks.add(record.task_id)
            case stored.TaskChanged():
                tasks.discard(record.task_id)
                has_news = True  # the next reply tells of it, and answers nothing
            case stored.Alert():
                has_news = True
        if cue:
            cue.interrupts, cue.during_task = is_replying or was_cut, bool(tasks)
            script.cues.append(last := cue)
            was_cut = has_news = False
    return script
