"""Finds what a standing instruction waits for. The rules are for English."""

import re

_TRIGGER = re.compile(
    r"\b(?:when(?:ever)?|if|as soon as|once|(?:every|each) time"
    r"|(?P<sight>(?:watch|look)(?: out)? for)|(?P<sound>listen(?: out)? for)) ",
    re.I,
)
_AFTERTHOUGHT = re.compile(r",? (?:please\b|(?:then )?(?:tell|alert|notify|warn|let) me\b).*", re.I)
_SWAPS = {"i": "you", "me": "you", "my": "your", "am": "are", "you": "I", "your": "my"}
_SWAPS |= {"anyone": "someone", "anybody": "somebody"}


def clause_in(instruction: str) -> tuple[str, bool]:
    """The clause, and whether a word such as "when" marked it. If none did, it is the whole instruction."""
    trigger = _TRIGGER.search(instruction)
    clause = _AFTERTHOUGHT.sub("", instruction[trigger.end() if trigger else 0 :]).strip(" .!?,")
    if trigger and trigger.lastgroup:
        clause = f"you {'see' if trigger['sight'] else 'hear'} {clause}"
    return clause, trigger is not None


def statement(clause: str) -> str:
    """The clause as the agent would say it."""
    text = re.sub(r"\w+", lambda word: _SWAPS.get(word[0].lower(), word[0]), clause)
    return f"{text[:1].upper()}{text[1:]}."
