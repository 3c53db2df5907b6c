"""What the comparison tries, with the clips in `benchmarks/speech`. Each scenario returns its figures."""

import asyncio
import contextlib
import functools
import math
from collections.abc import Awaitable, Callable
from statistics import fmean, median

from benchmarks.calls import verdicts
from benchmarks.calls.bench import PATIENCE_S, Bench, ask_for_story, opener
from benchmarks.calls.phone import Line, Phone, dial
from benchmarks.calls.report import Figures, percent
from benchmarks.calls.rooms import reflections
from benchmarks.calls.tones import STORY_WORDS, WORD_S
from benchmarks.clips import Clip, clips_of, words

PAUSE_S = 0.6
ROOMS = ((0.08, -12), (0.15, -15), (0.25, -20), (0.35, -15))  # the echo's delay in seconds, and level in dB

_CROWD_STAGGER_S = 6
_CROWD_TURN_S = 13


async def _reply_ms(phone: Phone, clip: Clip, at: float | None = None) -> float:
    _, ended = phone.speak(clip, at)
    return (await phone.first_sound(ended, ended + PATIENCE_S) - ended) * 1000


def _work(bench: Bench, scenario: str) -> Figures:
    played = bench.replies_played
    return {
        f"{kind} requests per reply played, {scenario}": bench.models.requests[kind] / played
        if played
        else math.inf
        for kind in ("recognition", "chat", "speech")
    }


async def latency(bench: Bench) -> Figures:
    """From the last voiced sample of a whole request to the first sound of the reply."""
    waits = []
    for clip in clips_of("turn"):
        async with bench.call(clip) as phone:
            waits.append(await _reply_ms(phone, clip))
    figures = {
        "reply ms": median(waits),
        "replies after 1 s or more %": percent(wait >= 1000 for wait in waits),
    }
    return figures | _work(bench, "whole requests")


async def pause(bench: Bench) -> Figures:
    """The caller stops in mid-sentence."""
    cut_in, whole, waits = [], [], []
    for first, rest in zip(clips_of("unfinished"), clips_of("rest"), strict=True):
        async with bench.call(first, rest) as phone:
            onset, paused = phone.speak(first)
            waits.append(await _reply_ms(phone, rest, paused + PAUSE_S))
            cut_in.append(phone.speaker.audible(onset, paused + PAUSE_S + verdicts.GRACE_S).any())
            whole.append(bench.models.history("user") == words(f"{first.text} {rest.text}"))
    return {
        "pauses cut into %": percent(cut_in),
        "whole request sent %": percent(whole),
        "reply after a pause ms": median(waits),
    } | _work(bench, "pauses")


async def barge(bench: Bench) -> Figures:
    """The caller interrupts, at length or with one word."""
    stops, obeyed, errors = [], [], []
    for number, clip in enumerate(clips_of("barge")):
        async with bench.call(clip) as phone:
            onset, ended = phone.speak(clip, await ask_for_story(phone) + 1.4 + 0.23 * number)
            await phone.wait(ended + verdicts.WATCH_S)
            stops.append((phone.speaker.first_silence(onset, phone.now) - onset) * 1000)
            obeyed.append(verdicts.obeyed(phone.speaker, onset, ended, phone.now))
            if len(words(clip.text)) > 2:  # a bare "stop" needs no answer, so it may send no history
                await phone.first_sound(ended, ended + PATIENCE_S)
                kept = sum(word in STORY_WORDS for word in bench.models.history("assistant"))
                errors.append(abs(kept - len(verdicts.story_heard(phone.speaker, 0, phone.now))))
    return {
        "time to silence ms": median(stops),
        "interruptions obeyed %": percent(obeyed),
        "history error words": max(errors),
    } | _work(bench, "interruptions")


async def backchannel(bench: Bench) -> Figures:
    """An acknowledgment or a noise over the reply, which must go on."""
    survived: dict[str, list[bool]] = {"back": [], "noise": []}
    gaps = []
    for kind, results in survived.items():
        for clip in clips_of(kind):
            async with bench.call(clip) as phone:
                onset, ended = phone.speak(clip, await ask_for_story(phone) + 1)
                await phone.wait(ended + verdicts.WATCH_S)
                results.append(verdicts.survived(phone.speaker, ended))
                if results[-1] and kind == "back":
                    gaps.append(10 * int((~phone.speaker.audible(onset, ended + verdicts.WATCH_S)).sum()))
    return {
        "acknowledgments survived %": percent(survived["back"]),
        "noises survived %": percent(survived["noise"]),
        "gap at an acknowledgment ms": median(gaps) if gaps else math.inf,
    } | _work(bench, "acknowledgments")


async def echo(bench: Bench) -> Figures:
    """The reply leaks into the microphone in four rooms. Then comes a real interruption."""
    ignored, obeyed = [], []
    bench.models.narration = narration = clips_of("agent")[0]
    for clip, room in zip(clips_of("barge"), ROOMS, strict=False):
        async with bench.call(clip, narration, line=Line(echo=reflections(*room))) as phone:
            began = await ask_for_story(phone)
            onset, ended = phone.speak(clip, began + 5)
            await phone.wait(ended + verdicts.GRACE_S)
            taken = phone.speech_started(began)
            ignored.append(verdicts.echo_ignored(phone.speaker, narration, began, onset, taken))
            obeyed.append(
                ignored[-1] and taken < math.inf and not phone.speaker.audible(ended - 0.5, ended).any()
            )
    return {"echo ignored %": percent(ignored), "interruptions obeyed under echo %": percent(obeyed)}


async def _converse(phone: Phone, delay: float) -> list[tuple[float, float]]:
    """For each of two stories, the wait for it and the share of it that played without a break."""
    await asyncio.sleep(delay)
    turns = []
    for _ in range(2):
        began = phone.now
        wait = await _reply_ms(phone, opener())
        await phone.wait(began + _CROWD_TURN_S)
        (heard,) = phone.speaker.audible(began, phone.now).nonzero()
        span = max(len(STORY_WORDS) * WORD_S * 100, heard[-1] - heard[0] + 1) if len(heard) else math.inf
        turns.append((wait, len(heard) / span))
    return turns


async def _together(bench: Bench, calls: int) -> Figures:
    _, idle_mib = bench.server.usage()
    async with contextlib.AsyncExitStack() as stack:
        dialed = (dial(bench.server.address, Line(), may_drop=True) for _ in range(calls))
        phones = await asyncio.gather(*map(stack.enter_async_context, dialed))
        began, (cpu_before, _) = phones[0].now, bench.server.usage()
        talks = await asyncio.gather(
            *(_converse(phone, _CROWD_STAGGER_S * number / calls) for number, phone in enumerate(phones))
        )
        seconds, (cpu, mib) = phones[0].now - began, bench.server.usage()
    waits, unbroken = zip(*(turn for talk in talks for turn in talk), strict=True)
    return {
        f"CPU ms per call-second, {calls} calls": 1000 * (cpu - cpu_before) / seconds / calls,
        f"MiB per call, {calls} calls": (mib - idle_mib) / calls,
        f"reply ms, {calls} calls": median(waits),
        f"unbroken audio %, {calls} calls": 100 * fmean(unbroken),
    }


SCENARIOS: dict[str, Callable[[Bench], Awaitable[Figures]]] = {
    "latency": latency,
    "pause": pause,
    "barge": barge,
    "backchannel": backchannel,
    "echo": echo,
    "load": functools.partial(_together, calls=8),
    "crowd": functools.partial(_together, calls=40),
}
