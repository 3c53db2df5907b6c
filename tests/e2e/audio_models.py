"""What the tests of models that hear share."""

import asyncio
import contextlib
from dataclasses import replace

from benchmarks.clips import load_clips
from duplex import Audio, Engine, SessionConfig, events
from tests.support.call import Call
from tests.support.fakes import FakeVoice


class Recorded(Engine):
    """Keeps each request that was answered, with its usage."""

    def __init__(self, engine):
        self.engine, self.profile, self.tokenize = engine, engine.profile, engine.tokenize
        self.answered = []

    async def __call__(self, request):
        async with contextlib.aclosing(self.engine(request)) as deltas:
            async for delta in deltas:
                if delta.usage:
                    self.answered.append((request, delta.usage))
                yield delta


class LongVoice(FakeVoice):
    """A random model's few letters last long enough to be interrupted."""

    @staticmethod
    def seconds(text):
        return 3.0


def sound(name, seconds=None):
    audio = load_clips()[name].audio.resampled(16_000)
    return replace(audio, samples=audio.samples[: seconds and round(seconds * 16_000)])


async def first_scores(generate, request):
    deltas = [delta async for delta in generate(request)]
    return next(delta.scores for delta in deltas if delta.scores), deltas[-1].usage


async def three_turns_with_an_interruption(adapter, **speech):
    """In real time, through the real voice detector. The second reply is cut by the third turn."""
    config = SessionConfig(instructions="Be brief. " * 20, max_output_tokens=8)
    call = Call(adapter=adapter, tts=LongVoice(), config=config, **speech)
    async with call:
        await call.say("turn_00")
        await call.until(events.ReplyEnded)
        await call.say("turn_01")
        await call.until(events.ReplyStarted, 2)
        await asyncio.sleep(0.5)
        await call.say("barge_00")
        await call.until(events.ReplyEnded, 3)
        await call.until(events.Transcribed, 3)
    assert call.of(events.Failure) == []
    assert call.statuses == ["completed", "interrupted", "completed"]
    assert [role for role, _ in call.history] == ["user", "assistant"] * 3
    return call


def clips_in(request):
    return [part for message in request.messages for part in message.parts if isinstance(part, Audio)]
