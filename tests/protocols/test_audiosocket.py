import asyncio

import numpy as np
import pytest

from benchmarks.telephones import AsteriskPhone, frame
from duplex import Audio
from duplex.protocols.audiosocket import AudioSocket
from duplex.protocols.base import Handshake
from tests.support.call import Call
from tests.support.fakes import STORY, FakeModel, fake_models
from tests.support.phones import calling, history, speak, until_quiet
from tests.support.virtual_time import in_virtual_time


@in_virtual_time
async def test_a_frame_goes_out_every_20_ms_and_a_reply_has_no_holes():
    phone, models = AsteriskPhone(), fake_models(FakeModel(STORY))
    async with calling(phone, models):
        await until_quiet(phone, await speak(phone, models, "opener_00"))
    assert {audio.seconds for _, audio in phone.arrivals} == {0.02}
    assert np.diff([at for at, _ in phone.arrivals]) == pytest.approx(0.02, abs=0.001)
    assert np.diff(phone.sounds()).max() < 0.021 and len(phone.sounds()) > 400


async def test_a_short_stall_is_made_up_and_a_long_one_is_not():
    async with Call() as call:
        protocol = AudioSocket(call.session, Handshake())
        assert [len(list(protocol.beat(time))) for time in (0, 0.02, 0.12, 5, 5.02)] == [1, 1, 5, 1, 1]


@in_virtual_time
async def test_wideband_frames_are_heard_at_their_own_rate():
    phone, models = AsteriskPhone(), fake_models()
    phone.rate, phone.carrying = 16_000, lambda sound: [frame(0x12, sound)]
    async with calling(phone, models) as session:
        await speak(phone, models, "turn_03")
        await asyncio.sleep(3)
    (heard,) = {clip.seconds for clip in models.stt.clips[-1:] if isinstance(clip, Audio)}
    assert history(session)[0] == ("user", "How far away is the moon?") and heard < 2.5
