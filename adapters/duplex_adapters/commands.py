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
_THING = r"(?:door|gate|window|lights?|lamp|kettle|pot|pan|water|room|smoke|fire)"
_SOMEONE = r"(?:some|any|no|every)\s?(?:one|body)"
_MOVES = r"(?:comes|enters|arrives|appears|leaves|disappears|shows up|(?:walks|drives|passes) (?:in|by|past))"
_IS_SEEN = (
    rf"(?:{_MOVES}|has left|(?:walk|run|fall|move|wave|sit|stand|jump|climb|pick|open|close|boil|wake|smile"
    r"|approache|touche|crie)s|gets up|(?:goe|turn)s (?:on|off|out|in)"
    r"|(?:is|are) (?:in|at|on|off|here|there|gone|empty|open|closed|\w+ing))"
)
_YOU_SEE = r"you (?:can(?:'t|not)? )?(?:see|spot|notice)\b"
_HAPPENS = (
    rf"(?:{_YOU_SEE}|an? [\w ]{{1,40}}? {_MOVES}"
    rf"|(?:{_SOMEONE}|(?:an?|the|my|our) (?:\w+ ){{0,2}}(?:{_BEING}|{_THING})) {_IS_SEEN})\b"
)
_IF_IT_HAPPENS = r"if(?! (?:the|my|our) [\w ]+ (?:is|are)\b)"  # "if the door is open" asks about now
_SETS = re.compile(
    rf"{_POLITE}(?:{_ALERT_ME}|{_TELL_ME}(?:when|once|{_WHENEVER}|{_IF_IT_HAPPENS}) {_HAPPENS}"
    r"|watch (?:out )?for\b)",
    re.I,
)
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
    return _says(item, command) and bool(
        re.search(_YOU_SEE, item.text, re.I) or not _UNSENSED.search(item.text)
    )


def _says(item: Item, command: re.Pattern[str]) -> bool:
    return item.role == "user" and len(item.text) <= _LONGEST_COMMAND and bool(command.match(item.text))
