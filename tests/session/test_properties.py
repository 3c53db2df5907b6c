"""The session's promises, with a user, a client and models that act at random."""

import asyncio
import contextlib
import random

import pytest

from benchmarks.clips import load_clips
from duplex import InputError, Item, ModelError, Outcome, SessionConfig, TurnDetection, events
from duplex_adapters.cascade import CascadeAdapter
from tests.support.call import Call
from tests.support.fakes import STORY, FakeModel, FakeRecognizer, FakeVoice
from tests.support.virtual_time import in_virtual_time

REQUESTS = ["turn_03", "turn_08", "barge_02", "barge_07", "unfinished_00", "quiz_00", "quiz_04", "rest_04"]


class Counting(CascadeAdapter):
    began = ended = 0

    def respond(self, session):
        self.began += 1
        return super().respond(session)

    async def on_reply_end(self, session, outcome):
        assert isinstance(outcome, Outcome)
        self.ended += 1


async def speak_at_random(call, chance):
    for clip in REQUESTS:
        await asyncio.sleep(chance.choice([0.2, 0.4, 0.6, 1, 3]))
        if chance.random() < 0.3:
            await call.say(chance.choice(["back_00", "back_04", "noise_00", "noise_02"]))
            await asyncio.sleep(chance.uniform(0, 1))
        await call.say(clip)


async def act_at_random(session, chance, picture):
    for number in range(12):
        await asyncio.sleep(chance.choice([0, 0, 0.05, 0.5, 2, 4]))
        replies = [item.id for item in session.items if item.role == "assistant"] or ["item_none"]
        action, *arguments = chance.choice(
            [
                (session.push_text, f"Typed {number}."),
                (session.add_item, Item("system", ("A note.",))),
                (session.push_frame, picture),
                (session.configure, session.config),
                (session.request_reply,),
                (session.cancel_reply,),
                (session.truncate, replies[-1], chance.uniform(0, 2)),
                (session.delete_item, chance.choice(replies)),
            ]
        )
        with contextlib.suppress(InputError):
            action(*arguments)


@pytest.mark.parametrize("seed", range(40))
@in_virtual_time
async def test_replies_keep_their_order_and_no_turn_is_lost(seed, picture):
    """`Call` checks that replies come one at a time, end once, and send nothing after their end."""
    chance = random.Random(seed)

    def answer(request):
        if "Last." not in request.messages[-1].text and chance.random() < 0.15:
            raise ModelError("not this time")
        return chance.choice([STORY, "Yes."])

    model = FakeModel(answer, first_delay=chance.choice([0, 0.15, 1.5]))
    adapter = Counting(model)
    stt, tts = FakeRecognizer("", chance.choice([0, 0.1, 0.9])), FakeVoice(lambda: chance.uniform(0, 0.5))
    async with Call(model, adapter=adapter, stt=stt, tts=tts) as call:
        await asyncio.gather(speak_at_random(call, chance), act_at_random(call.session, chance, picture))
        await asyncio.sleep(3)
        call.session.push_text("Last.")
        await asyncio.sleep(20)

    said = " ".join(text for role, text in call.history if role == "user")
    assert [clip for clip in REQUESTS if load_clips()[clip].text not in said] == []
    assert (call.history[-2], call.statuses[-1]) == (("user", "Last."), "completed")
    assert adapter.began == adapter.ended
    assert len(call.of(events.SpeechStarted)) == len(call.of(events.SpeechStopped))
    assert all(isinstance(failure.error, ModelError) for failure in call.of(events.Failure))


@pytest.mark.parametrize("interrupt", [True, False])
@pytest.mark.parametrize("seed", range(30))
@in_virtual_time
async def test_the_last_turn_is_answered_whenever_it_comes(seed, interrupt):
    """An acknowledgment, a note, or the stopping of an earlier reply must not cost a turn its answer."""
    chance = random.Random(seed)
    model = FakeModel(
        lambda request: f"{request.messages[-1].text} {STORY[:70]}", first_delay=chance.choice([0.1, 2])
    )
    async with Call(model, config=SessionConfig(turn_detection=TurnDetection(interrupt=interrupt))) as call:
        for clip in ("quiz_04", "turn_08"):
            await asyncio.sleep(chance.uniform(0, 2))
            last = load_clips()[clip].text
            await call.say(clip) if chance.random() < 0.6 else call.session.push_text(last)
        await asyncio.sleep(chance.uniform(0.8, 1.5))
        reply = next((item for item in call.session.items if item.status == "in_progress"), None)
        if not call.of(events.ReplyStarted) and interrupt:
            call.session.add_item(Item("user", ("Some context.",)))
        elif reply and last not in model.last_prompt[-1][1]:
            call.session.truncate(reply.id, 0) if seed % 2 else call.session.cancel_reply()
        await asyncio.sleep(30)
    assert any(role == "assistant" and last in text for role, text in call.history)
