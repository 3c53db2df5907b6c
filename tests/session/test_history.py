"""The record's order and limits."""

import numpy as np
import pytest

from duplex import Audio, InputError, Item, UserSpeech, conversation
from duplex.session.history import History
from duplex.session.log import EventLog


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
    assert sum(len(item.frames) for item in record.items) == conversation.MOST_IMAGES
    assert [bool(item.content[1].audio) for item in record.items] == [False] * 34 + [True] * 6
    assert "turn 0" in record.items[0].text and record.items[-1].frames


def test_past_its_limit_the_record_keeps_the_instructions_and_the_newest():
    record = History(EventLog())
    record.add(Item("system", ("Be kind.",)))
    for number in range(50):
        record.add(Item("user", (f"{number} " + "x" * 100_000,)))
    assert sum(len(item.text) for item in record.items) <= conversation.MOST_CHARACTERS
    assert record.items[0].text == "Be kind." and record.items[-1].text.startswith("49 ")
