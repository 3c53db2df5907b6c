"""The default agent: it tells the time, does sums and sets timers.

Its tools say their own results, since a small model would garble them, and take longer.
"""

import datetime
import re
from decimal import Decimal
from typing import Annotated

import simpleeval
from pydantic import Field

from duplex.agent import Agent, Call
from duplex.chat import tool_call
from duplex.errors import BridgeError

_UNITS = {"second": 1, "minute": 60, "hour": 3600}
_LENGTH = rf"([0-9]{{1,4}}(?:\.[0-9]{{1,2}})?) ({'|'.join(_UNITS)})s?"
_CLOCK = r"([01]?[0-9]|2[0-3])(?::([0-5][0-9]))?(?: ([ap])m)?"
_LARGEST_SUM = 1e15  # a float has no more digits

agent = Agent(
    "You are a friendly voice assistant. Answer in one or two short, plain sentences. Always use a tool to"
    " tell the time, to see, to watch, to do sums and for timers. You have no internet, so you cannot know"
    " the weather, the news, prices or scores, and you cannot send or play anything.",
    examples=[
        ("Hi!", "Hello! How can I help?"),
        ("Do you have the time?", tool_call("get_time")),
        ("What is 20% of 45?", tool_call("calculate", expression="20 / 100 * 45")),
        ("Which mountain is the highest?", "Mount Everest."),
        ("What am I holding?", tool_call("look")),
        ("Give me a ten minute timer.", tool_call("set_timer", when="10 minutes")),
        ("Is it sunny outside?", "I can't know that, as I have no internet."),
        ("What color are my eyes?", tool_call("look")),
        ("I went for a long walk.", "That sounds lovely."),
        (
            "At 6:30 pm, remind me to feed the cat.",
            tool_call("set_timer", when="6:30 pm", reminder="feed the cat"),
        ),
        ("How long is left?", tool_call("list_timers")),
        ("Forget the timer.", tool_call("cancel_timers")),
        ("How many sides does a square have?", "Four."),
        ("What time is it now?", tool_call("get_time")),
        ("I'm from a small town.", "Nice! I'll remember that."),
        ("What can you see?", tool_call("look")),
        (
            "Tell me when a dog comes in.",
            tool_call("watch", instruction="Tell me when a dog comes in."),
        ),
        ("When did the van go by?", tool_call("recall", question="When did the van go by?")),
        ("Stop watching the door.", tool_call("stop_watching", which="the door")),
        ("What are you watching for?", tool_call("list_alerts")),
        ("How many people walked by?", tool_call("recall", question="How many people walked by?")),
        ("When did Newton live?", "From 1643 to 1727."),
        ("Stop watching.", tool_call("stop_watching")),
        ("Let me know if it moves.", tool_call("watch", instruction="Let me know if it moves.")),
        ("Add seven and five.", tool_call("calculate", expression="7 + 5")),
    ],
    silence_timeout=None,
    open_to_visitors=True,
)


@agent.tool(read_only=True)
async def calculate(call: Call, expression: Annotated[str, Field(pattern=r"^[-+*/^(). 0-9]+$")]) -> None:
    """Does arithmetic."""
    try:
        # As floats, which overflow at once where whole numbers would keep the server busy.
        as_floats = re.sub(r"[0-9.]+", lambda number: repr(float(number[0])), expression[:200])
        value = simpleeval.simple_eval(as_floats.replace("^", "**"))
        if not (isinstance(value, float) and abs(value) < _LARGEST_SUM and len(expression) <= 200):
            raise OverflowError
    except ZeroDivisionError:
        call.say("Nothing can be divided by zero.")
    except (ArithmeticError, SyntaxError, ValueError, simpleeval.InvalidExpression):
        call.say("I can't work that out.")
    else:
        rounded = float(f"{value:.4g}") if abs(value) < 1 else round(value, 4)
        is_exact = abs(rounded - value) <= 1e-12 * abs(value)
        call.say(f"That is {'' if is_exact else 'about '}{Decimal(f'{rounded:.15g}'):,f}.")


@agent.tool(read_only=True)
async def get_time(call: Call) -> None:
    """Tells the time and the date."""
    now = datetime.datetime.now()
    call.say(f"It is {_on_the_clock(now)} on {now:%A}, {now:%B} {now.day}, {now.year}.")


@agent.tool
async def set_timer(
    call: Call,
    when: Annotated[str, Field(pattern=rf"^(?:{_LENGTH}(?: {_LENGTH})?|{_CLOCK})$")],
    reminder: str = "",
) -> None:
    """Sets a timer, an alarm or a reminder."""
    now = datetime.datetime.now()
    if clock := _clock_said_in(call) or re.fullmatch(_CLOCK, when):
        due = _next_time(now, int(clock[1]), int(clock[2] or 0), clock[3])
        seconds, promise = due.timestamp() - now.timestamp(), f"at {_on_the_clock(due)}"
    else:
        seconds = sum(float(amount) * _UNITS[unit] for amount, unit in re.findall(_LENGTH, when))
        promise = f"in {_length(seconds)}"
    if not seconds:
        raise BridgeError("the time must be later than now")
    reminder = reminder.strip().rstrip(".")
    call.say(f"Here is your reminder: {reminder}." if reminder else "Your timer is up.", after=seconds)
    call.say(f"Okay, I will tell you {promise}.")


@agent.tool(read_only=True)
async def list_timers(call: Call) -> None:
    """Tells how long the timers have left."""
    lengths = " and in ".join(_length(each.seconds_left) for each in call.scheduled)
    call.say(f"I will tell you in {lengths}." if lengths else "No timer is running.")


@agent.tool
async def cancel_timers(call: Call) -> None:
    """Stops all the timers."""
    for each in (timers := call.scheduled):
        each.cancel()
    call.say(
        {0: "No timer is running.", 1: "It is cancelled."}.get(
            len(timers), f"All {len(timers)} are cancelled."
        )
    )


def _clock_said_in(call: Call) -> re.Match[str] | None:
    """After a few timers, a small model makes minutes of "at 5 pm" too. With a length, it must choose."""
    said = next((item.text for item in reversed(call.items) if item.role == "user"), "").lower()
    found = list(re.finditer(r"\b(1[0-2]|[1-9])(?:[:.]([0-5][0-9]))? ?([ap])\.?m\b", said))
    return found[0] if len(found) == 1 and not re.search(r"\b(sec|min|hour|hr)|[0-9] ?[smh]", said) else None


def _next_time(now: datetime.datetime, hour: int, minute: int, half: str | None) -> datetime.datetime:
    """With no am or pm, "6:30" is whichever comes first."""
    hours = [hour] if not 0 < hour <= 12 else [hour % 12 + 12 * (each == "p") for each in half or "ap"]
    today = (now.replace(hour=each, minute=minute, second=0, microsecond=0) for each in hours)
    return min(moment + datetime.timedelta(days=moment <= now) for moment in today)


def _on_the_clock(moment: datetime.datetime) -> str:
    return f"{moment.hour % 12 or 12}:{moment:%M} {'am' if moment.hour < 12 else 'pm'}"


def _length(seconds: float) -> str:
    minutes, rest = divmod(max(1, round(seconds)), 60)
    parts = zip((*divmod(minutes, 60), rest), reversed(_UNITS), strict=True)
    return " ".join(f"{count} {unit}{'s' * (count > 1)}" for count, unit in parts if count)
