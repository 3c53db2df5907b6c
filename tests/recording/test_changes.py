"""Lining two calls up."""

from duplex.recording import format as stored
from duplex.recording.changes import compare


def call(*texts):
    """A question is the user's, and all else the agent's."""
    for number, text in enumerate(texts):
        role, source = ("user", "client") if text.endswith("?") else ("assistant", "agent")
        part = (
            stored.ToolCall(call_id="", name="f", arguments=text) if "{" in text else stored.Text(text=text)
        )
        item = stored.Item(id=str(number), role=role, status="completed", content=[part])
        yield stored.ItemAdded(t=number, item=item, previous_id=None, source=source)


def test_a_turn_that_came_or_went_leaves_the_others_paired():
    changes = compare(call("A?", "a", "B?", "b", "C?", "c"), call("Hello.", "A?", "a", "C?", "c"))
    assert [(change.start, change.lines) for change in changes if change.differs] == [
        (None, ["+ said: Hello."]),
        (2, ["- sent: B?", "- said: b"]),
    ]


def test_the_order_and_spacing_of_arguments_are_no_change():
    (change,) = compare(call("A?", '{"a":1,"b":2}'), call("A?", '{"b": 2, "a": 1}'))
    assert not change.differs


def test_a_reply_that_was_taken_back_unheard_does_not_count():
    *first, again = call("A?", "lost", "a")
    (change,) = compare([*first, stored.ItemDeleted(t=1, item_id="1"), again], call("A?", "a"))
    assert not change.differs
