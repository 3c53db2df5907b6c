"""The numbered log of a call's events."""

import asyncio
import contextlib
import random

import numpy as np
import pytest

from duplex import Audio, Delta, InputError, Item, ToolCall, UserSpeech, events
from duplex.session.log import EventLog
from duplex_bridges import FunctionBridge
from tests.support.call import Call, folded
from tests.support.fakes import STORY
from tests.support.virtual_time import in_virtual_time


@pytest.mark.parametrize("seed", range(25))
@in_virtual_time
async def test_folding_the_log_of_a_random_call_gives_its_conversation_at_every_moment(seed, picture):
    chance, log = random.Random(seed), []
    recording = Audio(np.zeros(100 * 16_000, np.float32), 16_000)

    async def look_up():
        await asyncio.sleep(chance.choice([0, 3]))

    async def model(request):
        yield Delta(chance.choice(["", "Yes.", STORY]))
        if chance.random() < 0.3:
            yield Delta(call=ToolCall("look_up"))

    def act(session):
        item_id = chance.choice([item.id for item in session.items] or ["none"])
        replies = [event.reply_id for event in log if isinstance(event, events.ReplyEnded)] or ["none"]
        return chance.choice(
            [
                lambda: session.push_text("Hello."),
                lambda: session.add_item(Item("user", (picture,) * 20), after=item_id),
                lambda: session.add_item(Item("user", (UserSpeech(recording), UserSpeech(recording)))),
                lambda: [session.add_item(Item("user", ("x" * 900_000,))) for _ in range(3)],
                lambda: session.truncate(item_id, chance.random()),
                lambda: session.delete_item(item_id),
                lambda: session.retract_reply(replies[-1]),
                session.interrupt,
            ]
        )()

    async with Call(model, bridge=FunctionBridge(look_up)) as call:
        call.session.log.listen(log.append)
        for _ in range(40):
            with contextlib.suppress(InputError):
                await call.say("turn_08") if chance.random() < 0.05 else act(call.session)
            assert folded(log) == list(call.session.items)
            await asyncio.sleep(chance.choice([0, 0.1, 0.5, 2]))
    assert {events.ItemAdded, events.ItemChanged, events.ItemDeleted} <= set(map(type, log))


def test_a_reader_can_go_back_over_a_bounded_stretch_that_holds_no_media(picture):
    log, sound = EventLog(), Audio(np.zeros(9, np.float32), 8000)
    log.keeps_read = True
    for _ in range(100):
        log.append(events.ItemAdded(Item("user", (picture, UserSpeech(sound, "x" * 99_500))), None))
        log.append(events.ReplyAudio("reply", sound))
    assert [number for number, _ in iter(log.read, None)] == list(range(1, 201))
    log.rewind(0)
    kept = dict(iter(log.read, None))
    assert list(kept) == list(range(121, 200, 2))
    assert kept[199].item.content[0] is not picture and kept[199].item.content[1].audio is None
