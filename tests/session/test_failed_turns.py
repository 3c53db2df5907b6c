"""A turn with pauses starts several recognitions and replies early. If a model is down, it is told once."""

import asyncio

import pytest

from duplex import ModelError, SessionConfig, TurnDetection, events
from tests.support.call import Call
from tests.support.fakes import FakeModel, FakeVoice
from tests.support.virtual_time import in_virtual_time


class Switch:
    is_down = True

    def passing(self, value):
        if self.is_down:
            raise ModelError("it is down")
        return value


@pytest.mark.parametrize("delay", [0, 0.8, 5])
@pytest.mark.parametrize("part", ["llm", "stt", "tts"])
@in_virtual_time
async def test_each_lost_turn_is_one_failure(part, delay):
    switch, model, voice = Switch(), FakeModel(), FakeVoice()
    if part == "llm":
        model = FakeModel(lambda _: switch.passing("Hello."), first_delay=delay)
    elif part == "tts":
        voice = FakeVoice(lambda: delay, lambda _: switch.passing(0.25))
    patient = SessionConfig(turn_detection=TurnDetection(is_finished=lambda _: False))
    async with Call(model, tts=voice, config=patient) as call:
        if part == "stt":
            call.stt.otherwise, call.stt.delay = ModelError("it is down"), delay
        for lost in (1, 2):
            for clip in ("turn_00", "turn_01", "turn_02"):
                await call.say(clip)
                await asyncio.sleep(0.3)
            await asyncio.sleep(30)
            assert len(call.of(events.SpeechStopped)) == len(call.of(events.Failure)) == lost
        assert len(call.stt.clips) >= 6 and "completed" not in call.statuses
        switch.is_down, call.stt.otherwise = False, ""
        await call.say("turn_00")
        await asyncio.sleep(30)
    assert call.statuses[-1] == "completed" and len(call.of(events.Failure)) == 2
