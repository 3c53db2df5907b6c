"""The two voices stay in time with each other."""

import asyncio
import random
import wave

import numpy as np
import pytest

from benchmarks.clips import load_clips
from duplex import Audio, Item, SessionConfig, UserSpeech, events
from duplex.recording.wav import AGENT, CALLER, RATE
from tests.support.call import Call, voiced_samples
from tests.support.fakes import STORY, pitch, tone
from tests.support.recorded import only_recording, recorded, records, sounds
from tests.support.virtual_time import in_virtual_time, now

MANUAL = SessionConfig(turn_detection=None)


def muted(*arguments, config=MANUAL):
    call = Call(*arguments, config=config)
    call.muted = True
    return call


async def stream(call, samples, rate=RATE, chunk=0.02):
    for start in range(0, len(samples), round(chunk * rate)):
        await asyncio.sleep(chunk)
        call.session.push_audio(samples[start : start + round(chunk * rate)], rate=rate)


async def answer(call):
    count = len(call.of(events.ReplyEnded))
    call.session.request_reply()
    await call.until(events.ReplyEnded, count + 1)


@in_virtual_time
async def test_a_live_call_has_each_voice_on_its_own_side_when_it_sounded(tmp_path):
    async with recorded(Call(), tmp_path) as call:
        await asyncio.sleep(2)
        began, ended = await call.say("quiz_00")
        await call.until(events.ReplyEnded)
    recording = only_recording(tmp_path)
    caller, agent = sounds(recording, CALLER), sounds(recording, AGENT)
    assert (caller[0, 0], caller[-1, 1]) == pytest.approx((began, ended), abs=0.15)
    spoken = call.times(events.ReplyAudio)[0], call.times(events.ReplyEnded)[0]
    assert agent.tolist() == [pytest.approx(spoken, abs=0.04)]
    assert records(recording, "speech_started")[0].at == pytest.approx(began, abs=0.15)
    assert records(recording, "reply_started")[0].t == pytest.approx(agent[0, 0], abs=0.01)
    with wave.open(str(recording.folder / "call.wav")) as file:
        assert (file.getnchannels(), file.getnframes() / file.getframerate()) == pytest.approx(
            (2, now()), abs=0.03
        )


@in_virtual_time
async def test_speech_after_a_gap_in_the_microphone_is_logged_where_it_is(tmp_path):
    async with recorded(Call(), tmp_path) as call:
        for count in (1, 2, 3):
            call.muted = True
            await asyncio.sleep(7)
            call.muted = False
            began, ended = await call.say("quiz_00")
            call.muted = True
            await call.until(events.ReplyEnded, count)
    recording = only_recording(tmp_path)
    assert sounds(recording, CALLER)[-1, 1] == pytest.approx(ended, abs=0.15)
    assert records(recording, "speech_started")[-1].at == pytest.approx(began, abs=0.15)
    assert records(recording, "speech_stopped")[-1].at == pytest.approx(ended, abs=0.15)
    assert sounds(recording, AGENT)[-1, 1] == pytest.approx(now(), abs=0.05)


@pytest.mark.parametrize("chunk", [0.01, 0.1, 1.0])
@in_virtual_time
async def test_any_rate_and_size_of_chunk_makes_one_unbroken_sound(tmp_path, chunk):
    async with recorded(muted(), tmp_path) as call:
        await asyncio.sleep(1)
        for rate in (8000, 48_000, 24_000, 44_100):
            await stream(call, tone(2, rate), rate, chunk)
    recording = only_recording(tmp_path)
    assert sounds(recording, CALLER).tolist() == [pytest.approx((1, 9), abs=0.01)]
    for second in (1, 3, 5, 7):
        part = recording.sound[second * RATE : (second + 2) * RATE, CALLER]
        assert pitch(Audio(part / 32768, RATE)) == pytest.approx(440, abs=1)


@in_virtual_time
async def test_packets_that_the_network_held_up_go_where_they_were_spoken(tmp_path):
    delays = random.Random(0)
    async with recorded(muted(STORY), tmp_path) as call:
        call.session.request_reply()
        for number, packet in enumerate(np.split(tone(8, RATE), 400), 1):
            is_held = 100 < number < 200
            await asyncio.sleep(max(0, (4 if is_held else number * 0.02 + delays.uniform(0, 0.06)) - now()))
            call.session.push_audio(packet, rate=RATE)
    recording = only_recording(tmp_path)
    assert sounds(recording, CALLER).tolist() == [pytest.approx((0, 8), abs=0.07)]
    assert len(sounds(recording, AGENT)) == 1 and recording.seconds == pytest.approx(8, abs=0.07)


@pytest.mark.parametrize("pause", [0, 1, 6])
@pytest.mark.parametrize("chunks", [1, 150])
@in_virtual_time
async def test_a_burst_lies_whole_between_the_reply_before_it_and_its_answer(tmp_path, pause, chunks):
    async with recorded(muted(), tmp_path) as call:
        for _ in range(3):
            await asyncio.sleep(pause)
            for chunk in np.split(tone(3, 16_000), chunks):
                call.session.push_audio(chunk, rate=16_000)
                await asyncio.sleep(0.001)
            call.session.commit_audio()
            await answer(call)
    recording = only_recording(tmp_path)
    caller, agent = sounds(recording, CALLER), sounds(recording, AGENT)
    assert caller[:, 1] - caller[:, 0] == pytest.approx([3] * 3, abs=0.01)
    assert agent[:, 0] - caller[:, 1] == pytest.approx([0.35] * 3, abs=0.1)
    assert (caller[1:, 0] >= agent[:-1, 1] - 0.02).all()
    spans = [added.sound for added in records(recording, "item_added") if added.source == "microphone"]
    assert np.array(spans) == pytest.approx(caller, abs=0.02)


@in_virtual_time
async def test_a_file_that_the_detector_reads_is_logged_where_it_is(tmp_path):
    speech = voiced_samples(load_clips()["quiz_00"])
    async with recorded(muted(config=None), tmp_path) as call:
        call.session.push_audio(np.pad(speech, 3 * RATE), rate=RATE)
        await call.until(events.ReplyEnded)
    recording = only_recording(tmp_path)
    assert records(recording, "speech_started")[0].at == pytest.approx(3, abs=0.15)
    assert sounds(recording, AGENT)[0, 0] > sounds(recording, CALLER)[-1, 1]


@in_virtual_time
async def test_speech_that_came_in_an_item_is_in_the_sound(tmp_path):
    async with recorded(muted(), tmp_path) as call:
        await asyncio.sleep(1)
        call.session.add_item(Item("user", (UserSpeech(Audio(tone(2, 16_000), 16_000)),)))
        await answer(call)
    recording = only_recording(tmp_path)
    assert sounds(recording, CALLER).tolist() == [pytest.approx((1, 3), abs=0.01)]
    assert records(recording, "item_added")[0].sound == (1, 3) and sounds(recording, AGENT)[0, 0] > 3


@pytest.mark.parametrize("lead", [0.08, 3600])
@in_virtual_time
async def test_a_reply_ends_where_it_was_cut_however_far_ahead_it_was_sent(tmp_path, lead):
    async with recorded(Call(STORY, config=SessionConfig(lead=lead)), tmp_path) as call:
        call.session.push_text("Go.")
        await asyncio.sleep(3)
        call.session.interrupt()
        await asyncio.sleep(1)
        call.session.push_text("Again.")
        await asyncio.sleep(2)
    recording = only_recording(tmp_path)
    assert sounds(recording, AGENT) == pytest.approx(np.array([(0.3, 3), (4.3, 6)]), abs=0.1)
    assert recording.seconds == pytest.approx(6, abs=0.01)
