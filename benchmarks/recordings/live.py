"""Recordings played into real sessions, in real time. The chat model and the voice are stand-ins."""

import asyncio
import collections
import random
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Iterable
from pathlib import Path
from statistics import fmean, median, quantiles

import numpy as np

from benchmarks.clips import voiced_span
from benchmarks.recordings.hearing import in_a_room, read, recordings_in
from benchmarks.recordings.words import plain
from duplex import Audio, DuplexAdapter, DuplexSession, OutputChunk, SessionConfig, SessionView, events
from duplex.media import SPEECH_RATE
from duplex.media.audio import Samples, join
from duplex.speech import Recognizer, Synthesizer, Voice

_CHUNK = SPEECH_RATE // 50
_AT_ONCE = 5
_LONGEST_SOUND = 5 * SPEECH_RATE
_STORY = "And so the story went on for a while. " * 10
_QUESTION = "What is your number?"
_GROUPS = ((3, 3, 4), (4, 4), (2, 2, 2), (3, 4))
_GROWING_CALLS = (1, 2, 4, 8, 12, 16, 24, 32)
_LATE_MS = 500


class _Says(DuplexAdapter):
    def __init__(self, text: str) -> None:
        self._text = text

    async def respond(self, session: SessionView) -> AsyncIterator[OutputChunk]:
        yield OutputChunk(text=self._text)


class _Tone(Synthesizer):
    async def synthesize(self, text: str, voice: Voice) -> AsyncGenerator[Audio, None]:
        yield Audio((0.1 * np.sin(np.arange(len(text) * 1000) / 9)).astype(np.float32), SPEECH_RATE)


def _silence(seconds: float) -> Samples:
    return np.zeros(round(seconds * SPEECH_RATE), np.float32)


async def _call(
    recognizer: Recognizer, language: str | None, says: str, speaks_first: bool, sound: Samples
) -> list[events.SessionEvent]:
    config, log = SessionConfig(language=language), list[events.SessionEvent]()

    async def note() -> None:
        async for event in session:
            log.append(event)

    async with DuplexSession(_Says(says), stt=recognizer, tts=_Tone(), config=config) as session:
        noting, began, sound = asyncio.create_task(note()), time.monotonic(), in_a_room(sound)
        if speaks_first:
            session.request_reply()
        for start in range(0, len(sound), _CHUNK):
            await asyncio.sleep(began + (start + _CHUNK) / SPEECH_RATE - time.monotonic())
            session.push_audio(sound[start : start + _CHUNK], rate=SPEECH_RATE)
        noting.cancel()
    return log


async def _share(trials: Iterable[Awaitable[bool]]) -> float:
    room = asyncio.Semaphore(_AT_ONCE)

    async def run(trial: Awaitable[bool]) -> bool:
        async with room:
            return await trial

    return 100 * fmean(await asyncio.gather(*map(run, trials)))


def _turns(log: list[events.SessionEvent]) -> list[str]:
    return [event.text for event in log if isinstance(event, events.Transcribed)]


async def sounds(folder: Path, recognizer: Recognizer, language: str | None) -> dict[str, float]:
    """For coughs both figures should be 0, for backchannels the first, and for "stop" both 100."""

    async def is_taken(file: Path, over_a_reply: bool) -> bool:
        sound = join([_silence(0.7), read(file, peak=0.37)[:_LONGEST_SOUND], _silence(2.2)])
        log = await _call(recognizer, language, _STORY, over_a_reply, sound)
        if is_taken := bool(_turns(log)) or (
            over_a_reply and any(isinstance(e, events.ReplyEnded) for e in log)
        ):
            replies = sum(isinstance(event, events.ReplyStarted) for event in log) - over_a_reply
            place = "over a reply" if over_a_reply else "in quiet"
            print(f"  {file.name}, {place}: {_turns(log)}, {'answered' if replies else 'not answered'}")
        return is_taken

    files = recordings_in(folder)
    return {
        "recordings": len(files),
        "end a reply %": await _share(is_taken(file, True) for file in files),
        "enter the history of a quiet call %": await _share(is_taken(file, False) for file in files),
    }


async def dictation(folder: Path, recognizer: Recognizer, language: str | None) -> dict[str, float]:
    """From single digits, named DIGIT_SPEAKER_TAKE. Numbers are said in groups, 0.5 to 1 s apart."""
    chance, speakers, right = random.Random(1), collections.defaultdict(list), []
    for file in recordings_in(folder):
        speakers[file.stem.split("_")[1]].append(file)

    def digit(file: Path) -> Samples:
        first, last = voiced_span(Audio(samples := read(file, peak=0.3), SPEECH_RATE))
        return join([samples[round(first * SPEECH_RATE) : round(last * SPEECH_RATE)], _silence(0.04)])

    async def is_heard_out(groups: list[list[Path]], is_asked: bool) -> bool:
        said = [part for group in groups for part in (*map(digit, group), _silence(chance.uniform(0.5, 1)))]
        log = await _call(recognizer, language, _QUESTION, is_asked, join([_silence(2), *said, _silence(2)]))
        number = [file.stem[0] for group in groups for file in group]
        right.append((heard := plain(" ".join(_turns(log)))) == number)
        print(f"  {''.join(number)}: {_turns(log)}")
        return len(_turns(log)) == 1 and len(heard) >= len(number)

    trials = [
        is_heard_out([chance.sample(files, size) for size in sizes], is_asked=number % 2 == 0)
        for files in speakers.values()
        for number, sizes in enumerate(_GROUPS)
    ]
    return {"numbers": len(trials), "heard out %": await _share(trials), "wholly right %": 100 * fmean(right)}


async def capacity(folder: Path, recognizer: Recognizer, language: str | None) -> dict[str, float]:
    """Each caller speaks half of the time. It stops at the first load under which the words are late."""
    chance, clips, figures = random.Random(1), [read(file, peak=0.4) for file in recordings_in(folder)], {}

    def talk() -> Samples:
        parts = [_silence(chance.uniform(0, 8))]
        while sum(map(len, parts)) < 25 * SPEECH_RATE:
            parts += [clip := chance.choice(clips)[: 8 * SPEECH_RATE], np.zeros_like(clip)]
        return join(parts)

    for calls in _GROWING_CALLS:
        logs = await asyncio.gather(
            *(_call(recognizer, language, "Yes.", False, talk()) for _ in range(calls))
        )
        stages = [event.stages for log in logs for event in log if isinstance(event, events.ReplyTimed)]
        delays = [1000 * each["recognition"] for each in stages if "recognition" in each]
        figures[f"{calls} calls, median ms to the words"] = median(delays)
        figures[f"{calls} calls, 90th percentile"] = quantiles(delays, n=10, method="inclusive")[-1]
        if median(delays) > _LATE_MS:
            break
    return figures
