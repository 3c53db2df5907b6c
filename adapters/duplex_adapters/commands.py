"""Recognizes a turn that sets or clears the standing instruction. English only."""

import re

from duplex import Item, SessionView

_POLITE = r"\W*(?:(?:hey|hi|okay|ok|now|and|please|just|(?:can|could|will|would) you)\W+)*"
_WHEN = r"(?:when(?:ever)?|if|as soon as|once|every time|each time)"
# "Tell me when the war ended" and "tell me if I am right" are questions, so that verb needs more.
_SURELY_LATER = (
    r"(?:whenever|as soon as|every time|each time|(?:when|if|once) (?:you see|(?:some|any|no)\s?(?:one|body)"
    r"|[\w' ]{1,40} (?:comes|enters|arrives|appears|leaves|disappears|shows up|walks (?:in|by|past))\W*$))"
)
_SETS = re.compile(
    rf"{_POLITE}(?:(?:let me know|(?:alert|notify|warn) me)\W+{_WHEN}\b|tell me\W+{_SURELY_LATER}"
    r"|(?:watch|look) out for\b|watch for\b)",
    re.I,
)
_CLEARS = re.compile(rf"{_POLITE}(?:you can )?stop (?:watching|looking|the alerts)\b", re.I)
_LONGEST_COMMAND = 300


def sets_watch(session: SessionView, item: Item) -> bool:
    is_short = item.role == "user" and len(item.text) <= _LONGEST_COMMAND
    return is_short and session.frame is not None and bool(_SETS.match(item.text))


def clears_watch(item: Item) -> bool:
    return item.role == "user" and bool(_CLEARS.match(item.text[:_LONGEST_COMMAND]))


def obey(session: SessionView, item: Item) -> None:
    if sets_watch(session, item):
        session.set_watch(item.text)
    elif clears_watch(item):
        session.set_watch(None)
