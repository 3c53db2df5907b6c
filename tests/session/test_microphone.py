"""From the microphone to the user's turns."""

import asyncio
import itertools
from pathlib import Path

import numpy as np
import pytest

from benchmarks.clips import Clip, load_clips
from duplex import Audio, InputError, ModelError, SessionConfig, TurnDetection, events
from duplex.media.pcm import encode
from duplex.turns.rules import LONGEST_TURN_S
from tests.support.call import RATE, Call, voiced_samples
from tests.support.fakes import STORY, FakeRecognizer, pitch, tone
from tests.support.virtual_time import in_virtual_time, now

CLIPS = Path(__file__).parents[1] / "clips"
FIFTEEN = Clip(CLIPS / "fifteen.flac", "turn", "Fifteen.", "")
THANK_YOU = Clip(CLIPS / "thank_you.flac", "turn", "Thank you.", "")
MANUAL = SessionConfig(turn_detection=None)


@pytest.mark.parametrize("gain", [0.03, 0.1])
@pytest.mark.parametrize("moment", ["idle", "interrupting", "on connecting"])
@in_virtual_time
async def test_the_recognizer_gets_all_of_a_quiet_word_and_200_ms_before_it(moment, gain):
    async with Call(STORY) as call:
        if moment == "interrupting":
            call.session.push_text("Tell me a story.")
        if moment != "on connecting":
            await asyncio.sleep(2)
        await call.say(FIFTEEN, gain)
        await call.until(events.Transcribed)

    word, given = Audio(voiced_samples(FIFTEEN) * gain, RATE).resampled(16_000), call.stt.clips[-1]
    start = np.correlate(given.samples, word.samples, "valid").argmax()
    found = given.samples[start : start + len(word.samples)]
    assert np.corrcoef(found, word.samples)[0, 1] > 0.95
    assert start / 16_000 >= 0.2


async def heard_by_the_model(*chunks, **layout):
    async with Call(config=MANUAL) as call:
        call.muted = True
        for chunk in chunks:
            call.session.push_audio(chunk, **layout)
        call.session.commit_audio()
        await call.until(events.Transcribed)
    return call.stt.clips[0]


def assert_is_one_second_of_440_hertz(audio):
    assert audio.rate == 16_000
    assert audio.seconds == pytest.approx(1, abs=0.005)
    assert pitch(audio) == pytest.approx(440, abs=2)
    assert audio.samples.std() == pytest.approx(0.5 / 2**0.5, rel=0.03)


@pytest.mark.parametrize("form", ["int16 bytes", "float bytes", "int16", "float", "planar"])
@pytest.mark.parametrize("channels", [1, 2])
@pytest.mark.parametrize("rate", [8000, 16_000, 24_000, 44_100, 48_000])
@in_virtual_time
async def test_any_rate_and_layout_reaches_the_model_at_its_pitch_and_length(rate, channels, form):
    floats = np.stack([tone(1, rate)] * channels, axis=1)
    integers = (floats * 32768).astype("<i2")
    pcm = {
        "int16 bytes": integers.tobytes(),
        "float bytes": floats.tobytes(),
        "int16": integers.ravel(),
        "float": floats.astype(np.float64),
        "planar": floats.T,
    }[form]
    encoding = "float32" if form == "float bytes" else "pcm16"
    assert_is_one_second_of_440_hertz(
        await heard_by_the_model(pcm, rate=rate, channels=channels, encoding=encoding)
    )


@pytest.mark.parametrize("law", ["pcmu", "pcma"])
@in_virtual_time
async def test_g711_reaches_the_model_at_its_pitch_and_length(law):
    pcm = encode(Audio(tone(1, 8000), 8000), law)
    assert_is_one_second_of_440_hertz(await heard_by_the_model(pcm, rate=8000, encoding=law))


@pytest.mark.parametrize("channels", [1, 2])
@in_virtual_time
async def test_chunks_that_split_a_sample_give_the_same_sound(channels):
    pcm, chunks, sizes = Audio(tone(1, RATE), RATE).pcm16(), [], itertools.cycle([0, 1, 1697, 4063])
    while (sent := sum(map(len, chunks))) < len(pcm):
        chunks.append(pcm[sent : sent + next(sizes)])
    split = await heard_by_the_model(*chunks, rate=RATE, channels=channels)
    whole = await heard_by_the_model(pcm, rate=RATE, channels=channels)
    np.testing.assert_allclose(split.samples, whole.samples, atol=1e-6)


def a_minute_of(noise):
    random, length = np.random.default_rng(2), 60 * RATE
    if noise == "fan":
        rumble = np.convolve(random.normal(size=length), np.hanning(24), "same")
        return (0.01 * rumble + tone(60, RATE, 120, 0.02)).astype(np.float32)
    sound = np.zeros(length, np.float32)
    for at in random.integers(0, length - 1200, 150) if noise == "taps" else ():
        sound[at : at + 1200] += random.normal(0, 0.3, 1200) * np.exp(-np.arange(1200) / 150)
    return sound


@pytest.mark.parametrize("noise", ["zeros", "fan", "taps"])
@in_virtual_time
async def test_noise_makes_no_turn_and_a_real_thank_you_makes_one(noise):
    async with Call() as call:
        await call.play(a_minute_of(noise))
        assert call.log == []
        await call.say(THANK_YOU)
        await call.until(events.ReplyEnded)
    assert call.history == [("user", "Thank you."), ("assistant", "Here is the answer.")]


@pytest.mark.parametrize("transcript", ["", "...", " ♪ "])
@in_virtual_time
async def test_a_sound_with_no_words_is_no_turn(transcript):
    async with Call(stt=FakeRecognizer(transcript)) as call:
        await call.play(voiced_samples(THANK_YOU))
        await asyncio.sleep(3)
    assert call.history == [] and call.model.requests == []
    assert len(call.of(events.SpeechStarted)) == len(call.of(events.SpeechStopped)) == 1


@in_virtual_time
async def test_a_turn_ends_when_the_microphone_stops_on_its_last_word():
    async with Call() as call:
        await call.say("turn_00")
        call.muted = True
        await call.until(events.ReplyEnded)
    assert call.statuses == ["completed"]


@in_virtual_time
async def test_a_recording_sent_all_at_once_is_one_turn():
    async with Call() as call:
        call.muted = True
        call.session.push_audio(load_clips()["turn_05"].audio.samples, rate=RATE)
        await call.until(events.ReplyEnded)
    assert [role for role, _ in call.history] == ["user", "assistant"]
    assert call.stt.clips[-1].seconds > len(voiced_samples(load_clips()["turn_05"])) / RATE


@in_virtual_time
async def test_endless_speech_is_cut_into_turns_and_none_of_it_is_lost():
    phrase = voiced_samples(load_clips()["turn_05"])
    speech = np.tile(phrase, int(1.2 * LONGEST_TURN_S * RATE / len(phrase)))
    async with Call() as call:
        await call.play(speech)
        await call.until(events.Transcribed, 2)
    lengths = [heard.seconds for heard in call.of(events.Transcribed)]
    assert max(lengths) < LONGEST_TURN_S + 1
    assert sum(lengths) >= len(speech) / RATE


@in_virtual_time
async def test_a_manual_commit_makes_a_turn_and_no_reply():
    async with Call(config=MANUAL) as call:
        await call.say("turn_00")
        await asyncio.sleep(0.5)
        assert call.log == []
        call.session.commit_audio()
        with pytest.raises(InputError, match="needs 100 ms"):
            call.session.commit_audio()
        await asyncio.sleep(3)
        assert call.history == [("user", load_clips()["turn_00"].text)]
        call.session.request_reply()
        assert (await call.until(events.ReplyEnded)).status == "completed"


@in_virtual_time
async def test_detected_turns_wait_for_a_request_when_told_not_to_respond():
    async with Call(config=SessionConfig(turn_detection=TurnDetection(respond=False))) as call:
        await call.say("turn_00")
        await asyncio.sleep(3)
    assert [role for role, _ in call.history] == ["user"] and call.model.requests == []


@in_virtual_time
async def test_a_failed_recognition_is_reported_and_the_next_turn_is_answered():
    async with Call(stt=FakeRecognizer(ModelError("it is down"))) as call:
        await call.say("turn_00")
        assert str((await call.until(events.Transcribed)).error) == "it is down"
        call.stt.otherwise = ""
        await call.until(events.ReplyEnded)
        await call.say("turn_01")
        await call.until(events.ReplyEnded, 2)
    assert len(call.of(events.Failure)) == 1
    assert call.model.last_prompt[1:] == [("user", load_clips()["turn_01"].text)]


@pytest.mark.parametrize(
    ("pcm", "layout", "cause"),
    [
        (b"\0\0", {"rate": 0}, "sample rate"),
        (b"\0\0", {"rate": RATE, "channels": 0}, "channels"),
        (b"\0\0", {"rate": RATE, "encoding": "mp3"}, "encoding"),
        ("text", {"rate": RATE}, "bytes or an array"),
        (np.array([np.nan]), {"rate": RATE}, "NaN"),
        (np.zeros(4, np.int64), {"rate": RATE}, "int16 or float"),
        (np.zeros((2, 2, 2)), {"rate": RATE}, "shape"),
        (np.zeros(400 * 8000, np.int16), {"rate": 8000}, "at most 360 s"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@in_virtual_time
async def test_bad_audio_is_refused_and_the_call_goes_on(pcm, layout, cause):
    async with Call() as call:
        with pytest.raises(InputError, match=cause):
            call.session.push_audio(pcm, **layout)
        await call.say("turn_00")
        assert (await call.until(events.ReplyEnded)).status == "completed"


@pytest.mark.parametrize("held", [0.5, 0.65, 1.2, 2])
@pytest.mark.parametrize("after", [0.3, 0.7, 1.1, 1.5])
@in_virtual_time
async def test_packets_that_are_held_in_mid_sentence_give_one_turn_of_the_same_sound(after, held):
    async def turns_heard(held):
        speech = np.pad(voiced_samples(load_clips()["turn_05"]), (RATE, 2 * RATE))
        async with Call(stt=FakeRecognizer("Is my internet down?")) as call:
            call.muted, began = True, now()
            for start in range(0, len(speech), RATE // 50):
                due = start / RATE
                await asyncio.sleep(
                    began + (1 + after + held if 0 <= due - 1 - after < held else due) - now()
                )
                call.session.push_audio(speech[start : start + RATE // 50], rate=RATE)
            await call.until(events.ReplyEnded)
        return [item.content[0].audio.samples for item in call.session.items if item.role == "user"]

    (smooth,), (stalled,) = await turns_heard(0), await turns_heard(held)
    length = min(len(smooth), len(stalled))
    assert abs(len(smooth) - len(stalled)) < 2000 and np.allclose(
        smooth[:length], stalled[:length], atol=1e-4
    )


@pytest.mark.parametrize("how", ["a recording", "a gated microphone"])
@in_virtual_time
async def test_sound_that_stops_for_another_reason_than_the_network_is_not_waited_for(how):
    speech = voiced_samples(load_clips()["turn_05"])
    async with Call(stt=FakeRecognizer("Is my internet down?")) as call:
        if how == "a gated microphone":
            await call.play(np.pad(speech, (0, RATE // 4)))
        else:
            for chunk in np.array_split(speech, 100):
                call.session.push_audio(chunk, rate=RATE)
        call.muted, stopped = True, now()
        await call.until(events.ReplyStarted)
        assert now() - stopped < 1.2
