"""The record's order and limits."""

import asyncio
import contextlib
import sys

import numpy as np
import pytest

from duplex import Audio, DuplexSession, InputError, Item, SessionConfig, UserSpeech, events
from duplex.session.history import MOST_CHARACTERS, MOST_IMAGES, History
from duplex.session.log import EventLog
from duplex_adapters.cascade import CascadeAdapter
from duplex_adapters.joyvl import JoyVLDuplexAdapter
from duplex_adapters.qwen2_audio import Qwen2AudioAdapter
from tests.support.fakes import STORY, FakeModel
from tests.support.virtual_time import in_virtual_time


def test_items_go_where_they_are_asked_and_snapshots_stay():
    record = History(EventLog())
    record.add(Item("user", ("b",), id="b"))
    snapshot = record.items
    record.add(Item("user", ("d",)))
    record.add(Item("user", ("a",)), after="root")
    record.add(Item("user", ("c",)), after="b")
    assert [item.text for item in record.items] == list("abcd") and len(snapshot) == 1
    with pytest.raises(InputError, match="already"):
        record.add(Item("user", ("again",), id="b"))


def test_old_items_give_up_their_media_and_keep_their_words(picture):
    record, minute = History(EventLog()), Audio(np.zeros(60 * 8000, np.float32), 8000)
    for number in range(40):
        record.add(Item("user", (picture, UserSpeech(minute, f"turn {number}"))))
    assert sum(len(item.frames) for item in record.items) == MOST_IMAGES
    assert [bool(item.content[1].audio) for item in record.items] == [False] * 34 + [True] * 6
    assert "turn 0" in record.items[0].text and record.items[-1].frames


def test_past_its_limit_the_record_keeps_the_instructions_and_the_newest():
    record = History(EventLog())
    record.add(Item("system", ("Be kind.",)))
    for number in range(50):
        record.add(Item("user", (f"{number} " + "x" * 100_000,)))
    assert sum(len(item.text) for item in record.items) <= MOST_CHARACTERS
    assert record.items[0].text == "Be kind." and record.items[-1].text.startswith("49 ")


@contextlib.contextmanager
def counting_calls():
    """Work is counted in function calls, which unlike time are the same on every run."""
    count = [0]

    def note(*_):
        count[0] += 1

    sys.setprofile(note)
    try:
        yield count
    finally:
        sys.setprofile(None)


@pytest.mark.parametrize("adapter", [CascadeAdapter, JoyVLDuplexAdapter, Qwen2AudioAdapter])
@in_virtual_time
async def test_adding_is_linear_and_a_turn_costs_no_more_in_a_long_call(adapter):
    async def costs(count):
        config = SessionConfig(turn_detection=None, spoken=False)
        async with DuplexSession(adapter(FakeModel()), stt=None, tts=None, config=config) as session:
            with counting_calls() as adding:
                for number in range(count):
                    session.add_item(Item(("user", "assistant")[number % 2], (f"{number} {STORY}",)))
                    await asyncio.sleep(0)
                    session.poll()
            with counting_calls() as turns:
                for number in range(61):
                    session.push_text(STORY)
                    await anext(event async for event in session if isinstance(event, events.ReplyEnded))
                    turns[0] *= bool(number)  # the first reads the history once
        return adding[0] / count, turns[0]

    short, long = await costs(200), await costs(2000)
    assert long[0] < 1.5 * short[0] and long[1] < 1.2 * short[1]
