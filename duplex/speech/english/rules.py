"""A rule of normalization, and what rules ask about the words around a match."""

import re
from collections.abc import Callable
from typing import NamedTuple

Match = re.Match[str]

# A number begins and ends here, and not inside a word or a longer number.
START = r"(?<!\w)(?<!\d[.,:])"
END = r"(?!\w|[.,:]\d)"
TO = r"(?: ?[-–] ?| to )"

_REACH = 60
_NEW_SENTENCE = re.compile(r"[\"'”’)]*(?:\s*$|\s+(?![A-Z]{2}|[A-Z][a-z]+day|Eastern|Central|Pacific)[A-Z])")


class Rule(NamedTuple):
    pattern: re.Pattern[str]
    say: Callable[[Match], str | None]  # None leaves the match to later rules


def rule(pattern: str, say: Callable[[Match], str | None]) -> Rule:
    return Rule(re.compile(pattern, re.ASCII), say)


def follows(match: Match, cue: str) -> bool:
    """Whether the text before the match ends with `cue`, in either case."""
    before = match.string[max(0, match.start() - _REACH) : match.start()]
    return bool(re.search(rf"(?i)(?<![a-z])(?:{cue})\s*$", before))


def precedes(match: Match, cue: str) -> bool:
    return bool(re.match(rf"\s*(?:{cue})(?![A-Za-z])", match.string[match.end() : match.end() + _REACH]))


def full_stop(match: Match) -> str:
    """The stop of an abbreviation may also be that of its sentence."""
    return "." if match[0].endswith(".") and _NEW_SENTENCE.match(match.string, match.end()) else ""
