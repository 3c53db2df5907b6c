"""The parts of the WebRTC transport that need no connection."""

import asyncio
import queue
import random

import av
import numpy as np
import pytest
from aiortc.rtp import RtpPacket

from duplex import Audio, DuplexError, Frame
from duplex.media.audio import join
from duplex.transports.webrtc import camera
from duplex.transports.webrtc.channel import EventChannel
from duplex.transports.webrtc.microphone import OpusMicrophone
from duplex.transports.webrtc.speaker import OpusSpeaker
from tests.support.fakes import pitch, tone
from tests.support.virtual_time import in_virtual_time, now


async def record(speaker, count):
    return [await speaker.recv() for _ in range(count)]


def as_rtp(packets, origin=0):
    stamps = [origin + int((p.pts - packets[0].pts) * p.time_base * 48_000) for p in packets]
    return [RtpPacket(timestamp=at % 2**32, payload=bytes(p)) for at, p in zip(stamps, packets, strict=True)]


def hear(packets):
    microphone = OpusMicrophone((heard := []).append)
    for packet in packets:
        microphone.add(packet)
    return Audio(join(audio.samples for audio in heard), 48_000)


@in_virtual_time
async def test_sound_goes_out_in_real_time_and_comes_in_as_it_was():
    speaker = OpusSpeaker()
    speaker.play(Audio(tone(1, 24_000), 24_000))
    began, heard = now(), hear(as_rtp(await record(speaker, 50)))
    assert now() - began == pytest.approx(1, abs=0.021)
    assert heard.seconds == 1 and pitch(heard) == 440 and heard.samples.std() == pytest.approx(0.35, abs=0.02)


@in_virtual_time
async def test_clearing_silences_the_speaker_at_once():
    speaker = OpusSpeaker()
    speaker.play(Audio(tone(1, 24_000), 24_000))
    packets = await record(speaker, 10)
    speaker.clear()
    heard = hear(as_rtp(packets + await record(speaker, 10)))
    assert np.flatnonzero(np.abs(heard.samples) > 0.05)[-1] / heard.rate == pytest.approx(0.2, abs=0.02)


@in_virtual_time
async def test_a_long_silence_stays_silent_keeps_time_and_spoils_no_sound_after_it():
    speaker, packets = OpusSpeaker(), []
    for _ in range(2):
        speaker.play(Audio(tone(0.5, 24_000), 24_000))
        packets += await record(speaker, 100)
    first, second = hear(as_rtp(packets)).samples.reshape(2, 96_000)
    assert np.abs(first[30_000:]).max() < 0.001 and np.abs(second - first).std() < 0.03


@in_virtual_time
async def test_after_a_stall_the_speaker_keeps_to_the_clock_and_does_not_burst():
    speaker = OpusSpeaker()
    before = await speaker.recv()
    await asyncio.sleep(3)
    began, after = now(), await record(speaker, 10)
    assert float((after[0].pts - before.pts) * before.time_base) == pytest.approx(3, abs=0.021)
    assert now() - began >= 0.179


@pytest.mark.parametrize("seed", range(20))
@in_virtual_time
async def test_lost_late_doubled_and_damaged_packets_do_not_shift_time(seed):
    chance, speaker = random.Random(seed), OpusSpeaker()
    speaker.play(Audio(np.concatenate([np.zeros(72_000), tone(0.2, 24_000)]), 24_000))
    packets = as_rtp(await record(speaker, 170), origin=chance.choice([0, 2**32 - 50_000]))
    rough = []
    for index, packet in enumerate(packets[1:140]):
        fate = chance.choice(["lost", "doubled", "damaged", "late", *["kept"] * 6])
        if fate == "damaged":
            packet.payload = chance.choice([b"", b"\xff"])
        delay = chance.randrange(10) if fate == "late" else 0
        rough += [(index + delay, packet)] * {"lost": 0, "doubled": 2}.get(fate, 1)
    heard = hear(
        [packets[0], *(packet for _, packet in sorted(rough, key=lambda each: each[0])), *packets[140:]]
    )
    assert heard.seconds == 3.4
    assert np.flatnonzero(np.abs(heard.samples) > 0.1)[0] / heard.rate == pytest.approx(3, abs=0.01)


@in_virtual_time
async def test_swapped_packets_lose_nothing_and_a_restarted_clock_adds_nothing():
    speaker = OpusSpeaker()
    speaker.play(Audio(tone(1, 24_000), 24_000))
    packets = await record(speaker, 20)
    swapped = as_rtp(packets)
    swapped[5:7] = swapped[6], swapped[5]
    restarted = as_rtp(packets[:10]) + as_rtp(packets[10:], origin=2**30)
    wobbly = as_rtp(packets, origin=500)
    for index, packet in enumerate(wobbly):
        packet.timestamp += (0, -40, 1, 40)[index % 4]
    for rough in (swapped, restarted, wobbly):
        np.testing.assert_array_equal(hear(rough).samples, hear(as_rtp(packets)).samples)


@in_virtual_time
async def test_a_clock_that_steps_back_costs_little_sound():
    packets = await record(OpusSpeaker(), 200)
    assert hear(as_rtp(packets[:100], origin=480_000) + as_rtp(packets[100:], origin=288_000)).seconds > 3.7


def test_a_video_frame_is_converted_only_when_it_is_used(picture, monkeypatch):
    source = av.VideoFrame.from_image(picture.image).reformat(format="yuv420p")
    with monkeypatch.context() as patch:
        patch.setattr("duplex.media.display.VideoReformatter", None)
        frame = Frame(source)
    assert frame.image.getpixel((160, 120)) == pytest.approx((255, 0, 0), abs=4)
    assert frame.image is frame.image


def test_video_is_shed_while_its_decoder_is_behind_and_resumes_with_a_key_frame():
    buffer = camera._SheddingBuffer(undecoded := queue.Queue())

    def add(number):
        packet = RtpPacket(sequence_number=number, timestamp=number * 3000, marker=1)
        packet._data = b"frame"
        wants_key_frame, frames = buffer.add(packet, retransmitted=False)
        for frame in frames:
            undecoded.put(frame)
        return wants_key_frame

    assert not any(add(number) for number in range(1000)) and 10 < undecoded.qsize() < 40
    undecoded.queue.clear()
    assert add(1000) and not add(1001) and undecoded.qsize() == 2


async def test_a_flood_of_events_is_bounded_and_reported_once():
    channel = EventChannel("events", end=None)
    for number in range(1000):
        channel.put(str(number))
    received = [await channel.receive() for _ in range(257)]
    assert received[255] == "255" and isinstance(received[256], DuplexError)
    channel.put("later")
    assert await channel.receive() == "later"
