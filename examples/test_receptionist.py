"""pytest examples/test_receptionist.py"""

from pathlib import Path

import pytest
from receptionist import TABLES, agent, query

from duplex import tool_call
from duplex.testing import Caller, ScriptedModel

BOOK = tool_call("book", name="Silva", guests=2, time="7 pm")


@pytest.fixture(autouse=True)
def empty_database(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("BOOKINGS", str(tmp_path / "bookings.db"))


def test_it_books_on_a_yes_and_hangs_up() -> None:
    with Caller(agent, ScriptedModel([BOOK, tool_call("end_call")]), caller={"phone": "555 0100"}) as caller:
        caller.assert_said("good evening")
        assert "2 at 7 pm" in caller.speak("A table for two at seven, for Silva.")
        caller.assert_not_ran("book")
        caller.speak("Yes, please.")
        caller.assert_ran("book", guests=2, time="7 pm")
        caller.speak("Goodbye.")
        assert caller.hung_up
    assert query("SELECT name, phone FROM bookings") == [("Silva", "555 0100")]


def test_a_no_books_nothing() -> None:
    with Caller(agent, ScriptedModel([BOOK, "What would you like instead?"])) as caller:
        caller.type("A table for two at seven, for Silva.")
        caller.type("No, wait.")
    assert query("SELECT * FROM bookings") == []


def test_a_full_sitting_takes_no_more() -> None:
    with Caller(agent, ScriptedModel([*[BOOK] * (TABLES + 1), "Sorry.", tool_call("free_times")])) as caller:
        for _ in range(TABLES + 1):
            caller.type("A table for two at seven, for Silva.")
            caller.type("Yes.")
        assert caller.type("What is free?") == "We have a table at 6 pm, 8 pm, 9 pm."
    assert query("SELECT count(*) FROM bookings") == [(TABLES,)]
