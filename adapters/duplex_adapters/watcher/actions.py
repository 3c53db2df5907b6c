"""Sorts the action in a model's restatement, such as "walks toward door", by what it takes to see it."""

import re
from dataclasses import dataclass
from enum import Enum

_ROOMS = (
    r"(?:\w+ ?)?room|house|door(?:way)?|view|frame|scene|area|shop|store|picture|shot|sight"
    r"|kitchen|office|hall(?:way)?|corridor|lobby|garage|garden|yard|driveway|building"
)
_PLACE = rf"(?: (?:in|into|to|at|from|of|through))?(?: (?:the|my|our))?(?: (?:{_ROOMS}))?"
_GOES = r"(?:walk|go|went|mov|dr[io]v|r[au]n|head|rid|c[oa]m|travel|cross|step|pull)\w*"
_IS_THERE = r"t?here|present|visible|seen|(?:al)?together|in total"
_COMES = r"(?:show|turn)\w* up|com(?:es?|ing)|came|(?:enter|arriv|appear|return)\w*"
_FLOOR = r"(?:on|to) (?:the )?(?:floor|ground)"
_IS = r"is|are|stays|remains|(?:has|have) been"
_LINKS = re.compile(rf"(?:(?:(?P<state>{_IS})(?: left(?= ))?|starts|has|have)(?: |$))?")
_WHERE = r" (?P<detail>(?:on|in|at|by) .+)"


class Kind(Enum):
    """Each value matches the action without its "is" or "starts". The first that fits counts."""

    THERE = rf"(?:{_IS_THERE}|join.*|wait\w*|loiter\w*|(?:hang\w* )?around|in)?{_PLACE}"
    ABSENT = rf"absent|missing|not (?:{_IS_THERE}|around|in(?= )){_PLACE}"
    ARRIVES = rf"(?:{_GOES} (?:in|into|back)|{_COMES}){_PLACE}"
    PASSES = r"pass\w*(?: by)?|(?:\w+ )?(?:by|past|through)(?: (?:the )?camera)?"
    STILL = r"stop(?:s|ped)?|park(?:s|ed)|stationary|motionless|not mov\w+|(?:stand\w* )?still"
    AWAY = r"(?:(?:\w+ )?away from|c[oa]m\w* out (?:of|from)) (?P<detail>.+)"
    LEAVES = rf"(?:{_GOES} (?:out|away|off)|leav\w+|left|exit\w*|disappear\w*|gone|taken|removed){_PLACE}"
    SIDEWAYS = rf"{_GOES} (?:.* )?(?P<detail>left|right)(?: side)?"
    TOWARD = rf"(?:(?:.* )?(?:towards?|approach\w*)|{_GOES} (?:(?:up |over |closer )?to|for)) (?P<detail>.+)"
    FALLS = rf"(?:fall\w*|fell|collaps\w+)(?: down| over)?(?: {_FLOOR})?"
    STANDS = rf"(?:(?:stand\w*|stood)(?: up)?|g[eo]t\w* up|on (?:\w+ )?feet)(?: from .+|{_WHERE})?"
    SITS = rf"(?:sit|sits|sitting|sat|seated)(?: down)?(?:{_WHERE})?"
    ON_FLOOR = rf"(?:l(?:ies|ying|ay)(?: down)? )?{_FLOOR}"
    LIES = rf"l(?:ies|ying|ay)(?: down)?(?:{_WHERE})?"
    BENDS = r"bend\w*(?: down| over)?|pick\w* (?:up )?(?:some|any)thing(?: up)?(?: (?:from|off) .+)?"
    OTHER = r".*"


@dataclass(frozen=True)
class Action:
    """`words` lack the "is" or "starts", if it `is_linked` by one. A state may be so from the first."""

    kind: Kind
    words: str
    detail: str
    is_linked: bool
    is_state: bool


def read_action(text: str) -> Action:
    link = _LINKS.match(text)
    assert link
    words = text[link.end() :]
    kind, found = next((kind, found) for kind in Kind if (found := re.fullmatch(kind.value, words, re.S)))
    return Action(kind, words, found.groupdict().get("detail") or "", bool(link[0]), bool(link["state"]))
