"""Books tables at a restaurant, in SQLite: duplex serve examples/receptionist.py"""

import contextlib
import os
import sqlite3
from typing import Annotated, Any, Literal, get_args

from pydantic import Field

from duplex import Agent, BridgeError, Call, tool_call

Sitting = Literal["6 pm", "7 pm", "8 pm", "9 pm"]
TABLES = 3

agent = Agent(
    "You book tables for tonight at Rosa's, an Italian restaurant at 12 Mill Lane. A booking needs a time,"
    " the number of guests and a name: ask for what is missing. Only free_times knows what is free."
    " Answer in one short sentence.",
    greeting="Rosa's, good evening. How can I help?",
    examples=[
        ("What have you got free?", tool_call("free_times")),
        ("I'd like to reserve a table.", "Gladly. For what time, and how many guests?"),
        ("Nine o'clock, for three.", "And what name is it under?"),
        ("Okafor.", tool_call("book", name="Okafor", guests=3, time="9 pm")),
        ("Thanks, goodbye.", tool_call("end_call")),
        ("Where are you?", "We are at 12 Mill Lane."),
        ("When is there still room?", tool_call("free_times")),
        ("Six, please.", "For how many guests?"),
        ("We are two.", "And what name is it under?"),
        ("Lee.", tool_call("book", name="Lee", guests=2, time="6 pm")),
        ("That's everything, bye.", tool_call("end_call")),
    ],
)


def query(sql: str, *values: object) -> list[Any]:
    with contextlib.closing(sqlite3.connect(os.environ.get("BOOKINGS", "bookings.db"))) as db, db:
        db.execute("CREATE TABLE IF NOT EXISTS bookings (day, time, guests, name, phone)")
        return db.execute(sql, values).fetchall()


TAKEN = "(SELECT count(*) FROM bookings WHERE day = date('now', 'localtime') AND time = ?)"


@agent.tool(read_only=True)
def free_times(call: Call) -> None:
    """Tells the times that are still free tonight."""
    free = [time for time in get_args(Sitting) if query(f"SELECT {TAKEN}", time)[0][0] < TABLES]
    call.say(f"We have a table at {', '.join(free)}." if free else "We are full tonight, I'm afraid.")


@agent.tool(confirm="A table for {guests} at {time}, in the name of {name}. Shall I book it?")
def book(call: Call, name: str, guests: Annotated[int, Field(ge=1, le=12)], time: Sitting) -> None:
    """Books a table for tonight."""
    # One statement, so that two callers cannot both get the last table.
    insert = f"INSERT INTO bookings SELECT date('now', 'localtime'), ?, ?, ?, ? WHERE {TAKEN} < ? RETURNING 1"
    if not query(insert, time, guests, name, call.caller.get("phone"), time, TABLES):
        raise BridgeError(f"{time} is full")
    call.say(f"It is booked. See you at {time}.")


@agent.tool
def end_call(call: Call) -> None:
    """Ends the call, once the caller has said goodbye."""
    call.say("Thank you for calling. Goodbye.")
    call.hang_up()
