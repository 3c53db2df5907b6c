"""The soak's rule, in virtual time and harsher: through stalls, drops and outages, no turn is lost."""

import asyncio
import math
import random

import numpy as np
import pytest

from benchmarks.calls import matching
from benchmarks.clips import load_clips
from benchmarks.soak.visitor import outcome
from duplex import ModelError
from duplex.speech import Recognizer
from tests.support.call import RATE, voiced_samples
from tests.support.fakes import FakeModel
from tests.support.fuzzing import SEEDS
from tests.support.virtual_time import in_virtual_time, now
from tests.support.wire import Wire

TURNS = 12


CLIPS = ["opener_00", "turn_00", "barge_02"]


class Matcher(Recognizer):
    """As in the soak, sound that has been cut or spliced has no words."""

    async def transcribe(self, audio, language):
        await asyncio.sleep(0.1)
        return matching.transcribe(audio, {load_clips()[name] for name in CLIPS})


class Line:
    def __init__(self, wire):
        self.wire, self.is_up, self.down = wire, True, (math.inf, math.inf)
        self._unsent, self._stall = np.zeros(0, np.float32), (0, 0)

    def failing(self, part):
        def fail_in_an_outage(*arguments):
            if self.down[0] <= now() <= self.down[1]:
                raise ModelError("it is down")
            return part(*arguments)

        return fail_in_an_outage

    async def feed(self):
        held = []
        while True:
            await asyncio.sleep(0.02)
            chunk, self._unsent = self._unsent[: RATE // 50], self._unsent[RATE // 50 :]
            held += [np.pad(chunk, (0, RATE // 50 - len(chunk)))] * self.is_up
            while held and not self._stall[0] <= now() <= self._stall[1]:
                self.wire.session.push_audio(held.pop(0), rate=RATE)

    async def take_turn(self, name, chance):
        wire, clip, began = self.wire, load_clips()[name], len(self.wire.events)
        self._unsent = voiced_samples(clip)
        seconds = len(self._unsent) / RATE
        if chance.random() < 0.3:
            self._stall = (start := now() + chance.uniform(0, seconds), start + chance.uniform(0.3, 2))
        if chance.random() < 0.3:
            self.down = (start := now() + chance.uniform(0, seconds + 1), start + chance.uniform(0, 3))
        await asyncio.sleep(seconds + 0.02)
        if chance.random() < 0.7:
            await asyncio.sleep(chance.uniform(0, 1))
            self.is_up = chance.random() < 0.3  # as an old peer connection's sound does
            await wire.drop(
                chance.choice([0, 0.01, chance.uniform(0, 5)]), chance.choice([0, chance.uniform(0, 5)])
            )
            self.is_up = True
        deadline = now() + 20
        while not outcome(wire.events[began:]):
            assert now() < deadline, " ".join(
                e["type"] for e in wire.events[began:] if "audio.delta" not in e["type"]
            )
            await asyncio.sleep(0.1)


@pytest.mark.parametrize("seed", SEEDS)
@in_virtual_time
async def test_every_turn_is_answered_or_reported(seed):
    chance, model = random.Random(seed), FakeModel()
    line = Line(wire := Wire(model, extensions=True, stt=Matcher()))
    model.answer = line.failing(lambda _: "Well, this is a story, and it goes on. It ends here.")
    wire.stt.transcribe, wire.tts.synthesize = (
        line.failing(wire.stt.transcribe),
        line.failing(wire.tts.synthesize),
    )
    async with wire:
        feeding = asyncio.create_task(line.feed())
        for _ in range(TURNS):
            await line.take_turn(chance.choice(CLIPS), chance)
            await asyncio.sleep(chance.choice([chance.uniform(0.3, 1.5), 6]))
        feeding.cancel()
