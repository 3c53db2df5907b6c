"""Turns a standing instruction into a question about one picture.

A small model cannot tell from a still that "someone comes in", and leans to yes when told to answer
yes or no. It does well on a plain "Is there a person in this image?". The rules are for English;
any other instruction is quoted whole, which takes a larger model.
"""

import re
from dataclasses import dataclass

from duplex_adapters.awaited import clause_in, statement

_PLACE = (
    r"(?:(?:the|this|my|our) )?(?:front |living )?"
    r"(?:room|office|house|shop|store|kitchen|hall(?:way)?|corridor|building|door|yard|garden|driveway"
    r"|area|place|scene|frame|picture|image|video|view|sight|screen|camera)"
)
_WHERE = rf"(?: (?:again|back|here|there|home|inside|(?:(?:in|into|to|at|on|from|of|through) )?{_PLACE}))*"
_TRAVELS = r"(?:walks?|steps?|drives?|runs?|pulls?|flies)"
_SPOT = r"(?: (?:on|at|in|through|from) (?:the|my|our)(?: \w+){1,2})?"
_ARRIVES = (
    rf"(?:{_TRAVELS} (?:in|up|by|past|through|back)|(?:comes?|goes|gets?) (?:in|by|past|back)|comes?|enters?"
    rf"|(?:{_TRAVELS}|goes|gets?) into {_PLACE}|(?:arrives?|(?:re)?appears?|shows? up|turns? up){_SPOT}"
    rf"|returns?|pass(?:es)?(?: by)?"
    rf"|(?:is|are|am|becomes?) (?:here|there|present|visible|back|in|at {_PLACE}))"
)
_DEPARTS = (
    rf"(?:{_TRAVELS} (?:out|away|off)|(?:goes|go) (?:out|away)|leaves?|exits?|(?:has|have) (?:left|gone)"
    rf"|(?:disappears?|(?:is|are|am) (?:gone|missing|removed|taken(?: away)?)){_SPOT})"
)
_MANNER = r"( (?:with|without|wearing|carrying|holding) .+)?"
_TWO_EVENTS = r".*\b\w+s (?:\w+ )?(?:or|and) \w+s\b.*"
_BECOMES = r"(?:is|are|am|turns?|becomes?|gets?|goes|go)"
_PERSON = r"(?:(?:some|any|every)(?:one|body)|people|i)\b"


@dataclass(frozen=True)
class Condition:
    """It holds while the answer to `question` is yes or, if `inverted`, no."""

    question: str
    alert: str
    alert_at_first: str  # for when it holds from the first look; empty for none
    inverted: bool = False


def read_condition(instruction: str) -> Condition:
    text = " ".join(instruction.replace("’", "'").split())
    if re.fullmatch(r"(?:is|are|does|do|has|have) .*\?", text, re.I):
        return Condition(text, alert := f"{text} Yes.", alert)
    clause, is_marked = clause_in(text)
    clause = re.sub(r"\bcan(?:'t|not)\b", "can not", clause, flags=re.I)
    for short, full in ((r"\bI'm\b", "I am"), (r"\b(there|one|body|it)'s\b", r"\1 is"), (r"n't\b", " not")):
        clause = re.sub(short, full, clause, flags=re.I)
    if condition := _by_rule(clause):
        return condition
    if is_marked:
        return Condition(f"Does this image show that {clause}?", alert := statement(clause), alert)
    question = f'The user said: "{text}" Does this image show what they are waiting for? Answer in English.'
    return Condition(question, alert := f"Alert: {text}", alert)


def _by_rule(clause: str) -> Condition | None:
    alert = statement(clause)
    positive, negations = re.subn(r" (?:not|no longer)\b| (?:any ?more)$", "", clause, count=1, flags=re.I)
    positive, nobodies = re.subn(r"\b(?:no[ -]?one|nobody)\b", "someone", positive, flags=re.I)
    positive, nones = re.subn(r"\bno (?=\w)", "any ", positive, flags=re.I)
    inverted = (negations + nobodies + nones) % 2 == 1

    def match(pattern: str) -> re.Match[str] | None:
        return re.fullmatch(pattern, positive, re.I)

    if match(_TWO_EVENTS):
        return None
    if found := re.fullmatch(r"(?:some|any)(?:one|body) ((?:is|does|has) not .+)", clause, re.I):
        return Condition(f"Is there a person who {found[1]} in this image?", alert, alert)
    if match(rf"{_PLACE} {_BECOMES} (?:empty|clear|deserted)(?: again)?"):
        return Condition(_is_there("someone"), alert, alert, not inverted)
    if found := match(rf"(?:you (?:do |can )?(?:see|spot|notice)|there (?:is|are)) (.+?){_WHERE}"):
        return Condition(_is_there(found[1]), alert, alert, inverted)
    if (found := match(rf"(.+?) {_DEPARTS}{_WHERE}")) and not match(r".*\b(?:lights?|lamp|alarm|fire) go.*"):
        return Condition(_is_there(found[1]), alert, "", not inverted)
    if found := match(rf"(.+?) {_ARRIVES}{_WHERE}{_MANNER}"):
        thing = found[1] + (found[2] or "")
        already = statement(f"you already see {re.sub('^I$', 'me', thing)}")
        return Condition(_is_there(thing), alert, alert if inverted else already, inverted)
    if found := match(rf"(.+?) (?:{_BECOMES}|comes?(?= on$)) (?!into |up$)(.+)") or match(
        r"(the .+?) (open|close|shut)s"
    ):
        subject, state = _subject(found[1]), {"close": "closed"}.get(found[2], found[2])
        question = f"{'Are' if _is_plural(subject) else 'Is'} {subject} {state} in this image?"
        return Condition(question, alert, alert, inverted)
    if found := match(r"(?:some|any)(?:one|body) (\w+s\b.*)"):
        return Condition(f"Is there a person who {found[1]} in this image?", alert, alert, inverted)
    if found := match(r"I (.+)"):
        return Condition(f"Does a person {_subject(found[1])} in this image?", alert, alert, inverted)
    if match(rf"an? [\w-]+(?: [\w-]*[^\Ws])?|{_PERSON}"):
        return Condition(_is_there(positive), alert := statement(f"you see {clause}"), alert, inverted)
    return None


def _is_there(thing: str) -> str:
    thing = _subject(re.sub(r"^(?:all )?(?:the|my|our|that|this) ", "a ", thing, flags=re.I))
    if _is_plural(thing):
        return f"Are there {thing.removeprefix('a ')} in this image?"
    return f"Is there {re.sub(r'^a (?=[aeiou])', 'an ', thing)} in this image?"


def _subject(words: str) -> str:
    return re.sub(r"\bmy\b", "the", re.sub(rf"^(?:any )?(?:{_PERSON}|me$)", "a person", words, flags=re.I))


def _is_plural(thing: str) -> bool:
    head = re.split(r" (?:in|on|at|with|without|of|who|that|by|near|\w+ing)\b", thing)[0]
    return bool(re.search(r"(?:[^su']s|people|children|\bmen|women)$", head, re.I))
