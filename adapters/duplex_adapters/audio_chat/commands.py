"""Recognizes a turn that asks to listen for a sound, or to stop. In English, for models with no tools."""

import re

from duplex import Item, SessionView

_POLITE = r"\W*(?:(?:hey|hi|okay|ok|now|and|please|just|(?:can|could|will|would) you)\W+)*"
_ALERT_ME = r"(?:alert|warn) me\W+(?:when(?:ever)?|if|once|as soon as|(?:every|each) time)\b"
_TELL_ME = r"(?:tell me|let me know|notify me)\W+"
_WHENEVER = r"whenever|as soon as|every time|each time"
# A clock or a service knows these, whatever the opening.
_UNSENSED = re.compile(
    r"\b(?:\w+ (?:seconds|minutes?|hours?) (?:is|are|has|have|pass\w*)|o'clock|noon|midnight"
    r"|\d ?[ap]\.?m|\d:\d\d|time(?:'s| is) up|timer (?:ends|is)"
    r"|it(?:'s| is| has been) (?:time|half|quarter|\d+|\w+ (?:minutes?|hours?))"
    r"|e-?mails?|messages?|replies|orders?|prices?|flights?|meetings?|downloads?|is (?:due|ready)"
    r"|you(?:'re| are| have|'ve| know| finish| find out))\b",
    re.I,
)
_NOT_A_SOUND = r"(?!(?:me|it|this|that|what|my voice|an? (?:accent|difference|second|sec|moment|minute))\b)"
_SOUNDS = (
    rf"(?:you hear {_NOT_A_SOUND}|there(?: is|'s) an? (?:knock|noise|bang)|(?:[\w']+ ){{1,4}}?"
    r"(?:breaks|shatters|rings|barks|cries|beeps|buzzes|knocks|coughs|screams|shouts|whistles|slams|bangs"
    r"|goes off|(?:sounds|(?:starts|stops) \w+ing)\W*$)(?!\w))"
)
_SETS = re.compile(
    rf"{_POLITE}(?:{_ALERT_ME}|listen (?:out )?for {_NOT_A_SOUND}"
    rf"|{_TELL_ME}(?:when|if|once|{_WHENEVER}) {_SOUNDS})",
    re.I,
)
_CLEARS = re.compile(
    rf"{_POLITE}(?:you can )?stop (?:watching|listening(?: for .+)?|the alerts)(?:\W+(?:now|please))*\W*$",
    re.I,
)
_LONGEST_COMMAND = 300


def obey(session: SessionView, item: Item) -> bool:
    """Returns whether the item was a command."""
    if _says(item, _SETS) and not _UNSENSED.search(item.text):
        session.add_watch(item.text)
        return True
    clears = _says(item, _CLEARS)
    if clears and session.watches:
        session.set_watch(None)
    return clears


def _says(item: Item, command: re.Pattern[str]) -> bool:
    return item.role == "user" and len(item.text) <= _LONGEST_COMMAND and bool(command.match(item.text))
