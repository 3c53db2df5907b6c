"""A call by any protocol, through the whole server but for its socket, so that time can be virtual."""

import asyncio
import contextlib

import numpy as np
from openai.types.live import ServerEvent
from pydantic import TypeAdapter

from benchmarks.calls import rooms
from benchmarks.clips import load_clips
from benchmarks.telephones import AsteriskPhone, LivePhone, TwilioPhone, on_line
from duplex import DuplexError
from duplex.client import RATE
from duplex.endings import Ending
from duplex.media.audio import Resampler
from duplex.protocols.audiosocket import AudioSocket
from duplex.protocols.base import Handshake
from duplex.protocols.live.protocol import Live
from duplex.protocols.twilio import Twilio
from duplex.server import CallLimits, WebRtcConfig
from duplex.server.access import Access
from duplex.server.call import Caller
from duplex.server.metrics import Metrics
from duplex.server.switchboard import Switchboard
from duplex.transports.carrier import Carrier
from tests.support.virtual_time import now

LIVE_EVENT = TypeAdapter(ServerEvent)
PROTOCOLS = {TwilioPhone: Twilio, AsteriskPhone: AudioSocket, LivePhone: Live}


class Cord(Carrier):
    transport = "cord"

    def __init__(self):
        self.inward, self.outward = asyncio.Queue(), asyncio.Queue()

    async def open(self, wants_video):
        pass

    def give_up(self):
        self.inward.put_nowait(None)

    async def send(self, message):
        self.outward.put_nowait(message)

    async def receive(self):
        return await self.inward.get()

    async def read(self, receiver):
        while (message := await self.receive()) is not None:
            await receiver.receive(message)
        return Ending.HUNG_UP

    async def close(self, ending):
        self.outward.put_nowait(None)

    async def messages(self):
        while (message := await self.outward.get()) is not None:
            yield message


@contextlib.asynccontextmanager
async def calling(phone, models, **limits):
    """Yields the call's session. Raises the server's refusal."""
    cord, metrics = Cord(), Metrics()
    board = Switchboard(models, Access([], False), CallLimits(**limits), WebRtcConfig(), metrics)
    phone.send = cord.inward.put
    await board.loader.begin()
    try:
        async with on_line(phone, cord.messages()):
            call = await board.connect(cord, Caller(PROTOCOLS[type(phone)], Handshake()))
            yield call.session
    finally:
        metrics.close()
        await board.calls.drain(0)
        await board.loader.aclose()
    if isinstance(phone, LivePhone):
        check_live(phone.events)


async def refusal_of(phone, models):
    try:
        async with calling(phone, models):
            return None
    except DuplexError as error:
        return error


def check_live(events):
    for event in events:
        LIVE_EVENT.validate_python(event, strict=True)
    assert len({event["event_id"] for event in events}) == len(events)


async def speak(phone, models, clip, words=None):
    """The recognizer will hear `words` in it."""
    clip = load_clips()[clip]
    models.stt.said.append((now() + sum(clip.voiced) / 2, words or clip.text))
    return await phone.say(clip)


async def until_quiet(phone, since, quiet=1):
    """Until the agent has begun to speak, and has then fallen silent."""
    async with asyncio.timeout(60):
        while not (sounds := phone.sounds(since)) or now() - sounds[-1] < quiet:
            await asyncio.sleep(0.1)


def add_echo(phone, delay, level_db):
    """What it plays comes back down the line."""
    played, resampler = np.zeros(60 * RATE, np.float32), Resampler(RATE)
    echo, began, hear, capture = (
        rooms.Echo(rooms.reflections(delay, level_db)),
        now(),
        phone.hear,
        phone.capture,
    )
    queued = recorded = 0

    def hearing(audio):
        nonlocal queued
        hear(audio)
        start, samples = max(queued, round((now() - began) * RATE)), resampler.push(audio)
        played[start : (queued := start + len(samples))] = samples

    async def capturing():
        nonlocal recorded
        chunk = await capture()
        recorded += len(chunk)
        return chunk + echo.of(played, recorded - len(chunk), len(chunk))

    phone.hear, phone.capture = hearing, capturing


def history(session):
    return [(item.role, item.text) for item in session.items if item.text]
