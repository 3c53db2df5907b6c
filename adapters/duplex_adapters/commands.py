"""Recognizes a turn that sets or clears the standing instruction. English only."""

import re

from duplex import Item, SessionView

_POLITE = r"\W*(?:(?:hey|hi|okay|ok|now|and|please|just|(?:can|could|will|would) you)\W+)*"
_ALERT_ME = r"(?:alert|notify|warn) me\W+(?:when|if|once)\b"
_TELL_ME = r"(?:tell me|let me know|(?:alert|notify|warn) me)\W+"
_WHENEVER = r"whenever|as soon as|every time|each time"
# "Tell me when the train leaves" and "let me know if this fits" are questions. Taking one for an
# instruction loses it, so each opening needs as much more as makes it sure.
_HAPPENS = (
    r"(?:you (?:see|spot|notice)\b|(?:some|any|no|every)\s?(?:one|body) (?!was|has (?!left))\w+s\b"
    r"|(?:an? [\w ]{1,40}?|the (?:person|man|woman|baby|child|dog|cat)) "
    r"(?:comes|enters|arrives|appears|leaves|disappears|shows up|(?:walks|drives|passes) (?:in|by|past))\b"
    r"|the room is empty)"
)
_SETS = re.compile(
    rf"{_POLITE}(?:{_ALERT_ME}|let me know\W+(?:once\b|when (?!the next))"
    rf"|{_TELL_ME}(?:{_WHENEVER}|(?:when|if|once) {_HAPPENS})|watch (?:out )?for\b)",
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
    rf"|{_TELL_ME}(?:{_WHENEVER}|(?:when|if|once) {_SOUNDS}))",
    re.I,
)
_CLEARS = re.compile(
    rf"{_POLITE}(?:you can )?stop (?:watching|listening(?: for .+)?|the alerts)(?:\W+(?:now|please))*\W*$",
    re.I,
)
_LONGEST_COMMAND = 300


def sets_watch(session: SessionView, item: Item) -> bool:
    return session.frame is not None and _says(item, _SETS)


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
    if _says(item, _SETS_FOR_SOUND):
        session.set_watch(item.text)
        return True
    clears = _says(item, _CLEARS)
    if clears and session.watch_instruction:
        session.set_watch(None)
    return clears


def _says(item: Item, command: re.Pattern[str]) -> bool:
    return item.role == "user" and len(item.text) <= _LONGEST_COMMAND and bool(command.match(item.text))
