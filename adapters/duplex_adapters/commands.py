"""Recognizes a turn that sets or clears the standing instruction. English only."""

import re

from duplex import Item, SessionView

_POLITE = r"\W*(?:(?:hey|hi|okay|ok|now|and|please|just|(?:can|could|will|would) you)\W+)*"
_ALERT_ME = r"(?:alert|warn) me\W+(?:when(?:ever)?|if|once|as soon as|(?:every|each) time)\b"
_TELL_ME = r"(?:tell me|let me know|notify me)\W+"
_WHENEVER = r"whenever|as soon as|every time|each time"
# "Tell me when the train leaves" is a question, and "let me know when my order ships" a job for a tool.
# Taking either for an instruction loses it, so the words must name something that a camera shows.
_BEING = (
    r"(?:person|m[ae]n|wom[ae]n|baby|child|kids?|boy|girl|visitor|guest|stranger|customer|courier|postman"
    r"|dog|cat|bird|animal|car|van|truck|bike)"
)
_THING = r"(?:door|gate|window|lights?|lamp|kettle|pot|pan|oven|stove|water|room|screen|tv|smoke|fire)"
_HAPPENS = (
    r"(?:you (?:can(?:'t|not)? )?(?:see|spot|notice)\b"
    r"|(?:some|any|no|every)\s?(?:one|body) (?!was|has (?!left))\w+s\b"
    r"|an? [\w ]{1,40}? (?:comes|enters|arrives|appears|leaves|disappears|shows up|(?:walks|drives|passes) "
    rf"(?:in|by|past))\b|(?:an?|the|my|our) (?:\w+ ){{0,2}}(?:{_BEING}|{_THING}) (?!was|has)(?:\w+s|are)\b)"
)
_SETS = re.compile(
    rf"{_POLITE}(?:{_ALERT_ME}|{_TELL_ME}(?:when|once|{_WHENEVER}|if(?! (?:the|my|our) [\w ]+ (?:is|are)\b))"
    rf" {_HAPPENS}|watch (?:out )?for\b)",
    re.I,
)
# A clock or a service knows these, whatever the opening.
_UNSENSED = re.compile(
    r"\b(?:(?<!for )\w+ (?:seconds|minutes?|hours?)|o'clock|noon|midnight|[ap]\.?m"
    r"|\d:\d\d|it(?:'s| is) (?:time|half|quarter|\d+)|time(?:'s| is) up|tomorrow|e-?mails?|messages?|texts"
    r"|replies|answers|calls|orders?|prices?|flights?|meetings?|downloads?|due"
    r"|you(?:'re| are| have|'ve)|you (?:know|finish|find out))\b",
    re.I,
)
_NOT_A_SOUND = r"(?!(?:me|it|this|that|what|my voice|an? (?:accent|difference|second|sec|moment|minute))\b)"
_SOUNDS = (
    rf"(?:you hear {_NOT_A_SOUND}|there(?: is|'s) an? (?:knock|noise|bang)|(?:[\w']+ ){{1,4}}?"
    r"(?:breaks|shatters|rings|barks|cries|beeps|buzzes|knocks|coughs|screams|shouts|whistles|slams|bangs"
    r"|goes off|(?:sounds|(?:starts|stops) \w+ing)\W*$)(?!\w))"
)
_SETS_FOR_SOUND = re.compile(
    rf"{_POLITE}(?:{_ALERT_ME}|listen (?:out )?for {_NOT_A_SOUND}"
    rf"|{_TELL_ME}(?:when|if|once|{_WHENEVER}) {_SOUNDS})",
    re.I,
)
_CLEARS = re.compile(
    rf"{_POLITE}(?:you can )?stop (?:watching|listening(?: for .+)?|the alerts)(?:\W+(?:now|please))*\W*$",
    re.I,
)
_LONGEST_COMMAND = 300


def sets_watch(session: SessionView, item: Item) -> bool:
    return session.frame is not None and _asks(item, _SETS)


def clears_watch(session: SessionView, item: Item) -> bool:
    may_be_watching = session.frame is not None or session.watch_instruction is not None
    return may_be_watching and _says(item, _CLEARS)


def obey(session: SessionView, item: Item) -> None:
    if sets_watch(session, item):
        session.set_watch(item.text)
    elif clears_watch(session, item):
        session.set_watch(None)


def obey_about_sounds(session: SessionView, item: Item) -> bool:
    """Returns whether the item was a command."""
    if _asks(item, _SETS_FOR_SOUND):
        session.set_watch(item.text)
        return True
    clears = _says(item, _CLEARS)
    if clears and session.watch_instruction:
        session.set_watch(None)
    return clears


def _asks(item: Item, command: re.Pattern[str]) -> bool:
    return _says(item, command) and not _UNSENSED.search(item.text)


def _says(item: Item, command: re.Pattern[str]) -> bool:
    return item.role == "user" and len(item.text) <= _LONGEST_COMMAND and bool(command.match(item.text))
