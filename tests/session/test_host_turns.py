"""A host that does its own turn-taking, and plays the sound itself."""

import asyncio
import contextvars
import math

import pytest

from duplex import DelegationBridge, DuplexAdapter, DuplexSession, OutputChunk, SessionConfig, events
from tests.support.call import check_replies
from tests.support.fakes import STORY, FakeVoice
from tests.support.virtual_time import in_virtual_time

HOSTED = SessionConfig(turn_detection=None, lead=math.inf)


class Teller(DuplexAdapter):
    def __init__(self):
        self.heard_when_cut = None

    async def respond(self, session):
        await asyncio.sleep(0.5)
        yield OutputChunk(delegation="Rain?") if "weather" in session.items[-1].text else OutputChunk(STORY)

    async def on_barge_in(self, session):
        self.heard_when_cut = session.items[-1].text


class Forecast(DelegationBridge):
    async def __call__(self, delegation):
        return "It will rain."


def hosted(adapter, **options):
    return DuplexSession(adapter, stt=None, tts=FakeVoice(), config=HOSTED, **options)


def ends(log):
    check_replies(log)
    return [event.status for event in log if isinstance(event, events.ReplyEnded)]


@in_virtual_time
async def test_history_and_the_adapter_get_what_the_host_played_and_not_what_it_buffered():
    async with hosted(adapter := Teller()) as session:
        session.push_text("A story.")
        await asyncio.sleep(2)
        log = session.poll()
        sounds = [event for event in log if isinstance(event, events.ReplyAudio)]
        assert sum(event.audio.seconds for event in sounds) > 6
        session.interrupt()
        session.truncate(sounds[0].item_id, 0.8)
        await asyncio.sleep(30)
        assert ends(log + session.poll()) == ["interrupted"]
        assert session.items[-1].text == adapter.heard_when_cut
        assert adapter.heard_when_cut in ("This is part", "This is part one")


@in_virtual_time
async def test_no_sound_comes_after_an_interruption_however_far_behind_the_reader_is():
    async with hosted(Teller()) as session:
        session.push_text("A story.")
        await asyncio.sleep(3)
        session.interrupt()
        log = session.poll()
    assert ends(log) == ["interrupted"] and not any(isinstance(event, events.ReplyAudio) for event in log)


@pytest.mark.parametrize("asked_by", ["nobody", "push_text", "request_reply"])
@in_virtual_time
async def test_an_interruption_before_any_sound_leaves_silence_and_the_call_goes_on(asked_by):
    async with hosted(Teller()) as session:
        if asked_by != "nobody":
            session.push_text("A story.")
        if asked_by == "request_reply":
            session.request_reply()
        await asyncio.sleep(0.2)
        session.interrupt()
        await asyncio.sleep(30)
        assert ends(session.poll()) == ["interrupted"] * (asked_by == "request_reply")
        assert all(item.role == "user" for item in session.items)
        session.push_text("A story, then.")
        await asyncio.sleep(30)
        assert ends(session.poll()) == ["completed"]


@in_virtual_time
async def test_a_result_waits_while_remarks_are_held_and_is_then_said_once():
    async with hosted(Teller(), bridge=Forecast()) as session:
        session.hold_remarks(True)
        session.push_text("The weather?")
        await asyncio.sleep(30)
        assert not any(item.role == "assistant" and item.text for item in session.items)
        session.hold_remarks(False)
        await asyncio.sleep(30)
        assert [item.text for item in session.items if item.role == "assistant" and item.text] == [
            "It will rain."
        ]


@in_virtual_time
async def test_each_call_keeps_the_context_variables_of_the_task_that_opened_it():
    tenant, seen = contextvars.ContextVar("tenant"), []

    class Noting(Teller):
        async def on_reply_end(self, session, outcome):
            seen.append(tenant.get())

    async def call(name):
        tenant.set(name)
        async with hosted(Noting()) as session:
            session.push_text("A story.")
            await asyncio.sleep(30)

    await asyncio.gather(call("first"), call("second"))
    assert sorted(seen) == ["first", "second"]


@pytest.mark.parametrize("user_speaks", [False, True])
@in_virtual_time
async def test_a_retracted_reply_is_made_again_unless_the_user_takes_the_floor(user_speaks):
    async with hosted(Teller()) as session:
        session.push_text("A story.")
        ended = await anext(event async for event in session if isinstance(event, events.ReplyEnded))
        assert [session.retract_reply(each) for each in ("other", *[ended.reply_id] * 2)] == [
            False,
            True,
            False,
        ]
        if user_speaks:
            session.interrupt()
        await asyncio.sleep(30)
        assert [item.text for item in session.items] == ["A story.", *[STORY] * (not user_speaks)]
