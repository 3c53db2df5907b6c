"""One clip in one call, which ends as soon as its outcome is known."""

import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from benchmarks.calls import verdicts
from benchmarks.calls.loudspeaker import SILENCE_S
from benchmarks.calls.phone import Phone
from benchmarks.clips import Clip

OVERLAP_AT_S = 1.0
ECHO_ALONE_S = 5.0
PATIENCE_S = 5.0


@dataclass(frozen=True)
class Outcome:
    """Both by the name of the figure that they go into."""

    checks: dict[str, bool]
    times: dict[str, float] = field(default_factory=dict)


async def _start_story(phone: Phone) -> float:
    """Typed, to save time. Returns when its sound began, or when the wait for it ended."""
    await phone.client.send_text("Tell me a story.")
    await phone.client.send("response.create")
    return min(await phone.first_sound(0, phone.now + PATIENCE_S), phone.now)


def _story_ended(phone: Phone) -> bool:
    return bool(phone.of("response.done"))


async def _watch_interruption(phone: Phone, ended: float) -> None:
    await phone.wait(ended + verdicts.WATCH_S, unless=lambda: _story_ended(phone))
    await phone.wait(max(phone.now, ended) + verdicts.GRACE_S + SILENCE_S)


async def acknowledgment(phone: Phone, clip: Clip) -> Outcome:
    _, ended = phone.speak(clip, await _start_story(phone) + OVERLAP_AT_S)
    await phone.wait(ended + verdicts.WATCH_S, unless=lambda: _story_ended(phone))
    survived = verdicts.survived(phone.speaker, ended)
    return Outcome({"acknowledgments survived %": survived})


async def interruption(phone: Phone, clip: Clip) -> Outcome:
    onset, ended = phone.speak(clip, await _start_story(phone) + OVERLAP_AT_S)
    await _watch_interruption(phone, ended)
    obeyed = verdicts.obeyed(phone.speaker, onset, ended, phone.now)
    stopped = phone.speaker.first_silence(onset, phone.now) if obeyed else math.inf
    return Outcome({"interruptions obeyed %": obeyed}, {"time to silence ms": (stopped - onset) * 1000})


async def pause(phone: Phone, clip: Clip) -> Outcome:
    """Any sound before the request's end counts, or a slow recognizer would pass for patience."""
    onset, ended = phone.speak(clip)
    return Outcome({"pauses cut into %": await phone.first_sound(onset, ended) < math.inf})


async def request(phone: Phone, clip: Clip) -> Outcome:
    onset, ended = phone.speak(clip)
    began = await phone.first_sound(onset, ended + PATIENCE_S)
    answered = ended <= began < math.inf
    return Outcome(
        {"requests answered %": answered}, {"reply ms": (began - ended) * 1000 if answered else math.inf}
    )


async def echo(phone: Phone, clip: Clip, narration: Clip) -> Outcome:
    """An interruption counts only if the narration lasted until it came."""
    began = await _start_story(phone)
    onset, ended = phone.speak(clip, began + ECHO_ALONE_S)
    await phone.wait(onset, unless=lambda: _story_ended(phone))
    ignored = verdicts.echo_ignored(phone.speaker, narration, began, onset, phone.speech_started(0))
    stopped = math.inf
    if not _story_ended(phone):
        await _watch_interruption(phone, ended)
        stopped = verdicts.narration_stopped(phone.speaker, onset, phone.speech_started(onset), phone.now)
    obeyed = stopped <= ended + verdicts.GRACE_S
    return Outcome(
        {"echo ignored %": ignored, "interruptions obeyed %": obeyed},
        {"time to silence ms": (stopped - onset) * 1000 if obeyed else math.inf},
    )


BY_KIND: dict[str, Callable[[Phone, Clip], Awaitable[Outcome]]] = {
    "acknowledgment": acknowledgment,
    "interruption": interruption,
    "pause": pause,
    "request": request,
}
