"""The agent's own voice in the microphone."""

import asyncio

import numpy as np
import pytest

from benchmarks.calls import rooms
from benchmarks.clips import SETS, load_clips
from duplex import Audio, events
from duplex.turns.echo import EchoRejector
from tests.session.test_interruptions import start_story
from tests.support.echoing import EchoingCall
from tests.support.virtual_time import in_virtual_time, now

NARRATIONS = [load_clips()["agent_00"], load_clips(SETS["tuning"])["agent_00"]]


def seconds_played(call):
    return sum(chunk.audio.seconds for chunk in call.of(events.ReplyAudio))


async def assert_wait_interrupts(call):
    assert call.of(events.SpeechStarted) == [] and len(call.history) == 2
    began, _ = await call.say("barge_07")
    await asyncio.sleep(3)
    assert call.statuses == ["interrupted"] and call.history[2:] == [("user", "Wait.")]
    assert call.times(events.ReplyAudio)[-1] < began + 0.3


@pytest.mark.parametrize("narration", [0, 1])
@pytest.mark.parametrize(
    "path",
    [
        rooms.reflections(0.05, -6),
        rooms.reflections(0.4, -25),
        rooms.reverberant(0.4, -6, 500e-6, seed=1),
        rooms.reverberant(0.06, -15, -1000e-6, seed=2),
        rooms.reverberant(0.2, -25, 1000e-6, seed=3),
    ],
    ids=lambda path: f"{path.delay}s{path.drift:+}",
)
@in_virtual_time
async def test_echo_makes_no_turn_and_wait_still_interrupts(path, narration):
    async with EchoingCall(path, NARRATIONS[narration]) as call:
        await start_story(call, 6)
        assert seconds_played(call) > 5.5
        await assert_wait_interrupts(call)


@in_virtual_time
async def test_a_whole_reply_and_an_acknowledgment_under_echo_leave_no_turn():
    async with EchoingCall(rooms.reverberant(0.3, -10, 200e-6, seed=4), NARRATIONS[0]) as call:
        await start_story(call, 3)
        await call.say("back_01")
        await call.until(events.ReplyEnded)
        await asyncio.sleep(3)
    assert call.statuses == ["completed"] and len(call.history) == 2 and call.of(events.SpeechStarted) == []


@pytest.mark.parametrize(
    "later", [None, rooms.reverberant(0.1, -8, 0, seed=5), rooms.reverberant(0.3, -18, 0, seed=6)]
)
@in_virtual_time
async def test_it_follows_headphones_a_louder_volume_and_a_new_delay(later):
    async with EchoingCall(rooms.reverberant(0.1, -18, 0, seed=5), NARRATIONS[0]) as call:
        await start_story(call, 3)
        call.echo, changed = later and rooms.Echo(later), now()
        await asyncio.sleep(5)
        assert seconds_played(call) > 3 + 0.7 * (now() - changed)
        await assert_wait_interrupts(call)


@pytest.mark.parametrize("clip", [f"barge_0{number}" for number in range(8)])
def test_with_no_echo_the_microphones_sound_is_not_touched(clip):
    narration = NARRATIONS[0].audio.resampled(16_000).samples
    heard = np.pad(load_clips()[clip].audio.resampled(16_000).samples, (24_000, 0))
    rejector = EchoRejector()
    rejector.play(Audio(narration[:32_000], 16_000), ahead=0)
    for start in range(0, len(heard), 1600):
        chunk = heard[start : start + 1600]
        assert rejector.filter(chunk) is chunk and not rejector.is_all_echo(since=1.5)


@pytest.mark.parametrize("seed", range(5))
def test_with_echo_no_sample_is_lost_or_moved_however_it_is_chunked(seed):
    narration = NARRATIONS[0].audio.resampled(16_000).samples[:16_000]
    speech = load_clips()["turn_00"].audio.resampled(16_000).samples
    heard = np.concatenate([np.pad(narration / 4, (1600, 48_000)), speech, np.zeros(1600, np.float32)])
    rejector = EchoRejector()
    rejector.play(Audio(narration, 16_000), ahead=0)
    kept = [rejector.filter(heard[:9600])]
    assert rejector.is_all_echo(since=0.1)
    cuts = np.sort(np.random.default_rng(seed).integers(0, len(heard) - 9600, 200))
    kept = np.concatenate([*kept, *map(rejector.filter, np.split(heard[9600:], cuts))])
    assert np.abs(kept[10_000:17_600]).max() < np.abs(heard[10_000:17_600]).max() / 30
    np.testing.assert_allclose(kept[65_600 : 65_600 + len(speech)], speech, atol=1e-4)
