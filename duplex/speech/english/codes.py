"""Telephone numbers, and codes that are read one character at a time."""

import re

from duplex.speech.english.numbers import cardinal, in_pairs, letters, spelled
from duplex.speech.english.rules import END, START, Match, follows, precedes, rule

_LEAD_IN = r"(?: (?:number|no\.|code))?(?: (?:is|was|reads|will be))?[:,]? ?#?"
_CALLING = (
    rf"(?:call|dial|phone|telephone|tel\.?|fax|text|ring|reach|mobile|cell|number)(?: \w+){{0,3}}{_LEAD_IN}"
)
_CODE = (
    r"(?:pin|code|passcode|password|otp|cvv|id|reference|ref\.?|confirmation|extension|ext\.?|zip|postcode"
    r"|locator|ending(?: in| with)?|ends (?:in|with)|digits(?: are)?|plate"
    r"|(?:account|order|booking|ticket|tracking|serial|policy|case|card|invoice|member|claim|reservation)"
    rf"(?= ?#| number| no\.| ?$)){_LEAD_IN}"
)
_NUMBERED = (
    rf"(?:flight(?: [a-z]{{2}})?|room|suite|apartment|apt\.?|unit|route|highway|bus|train|gate){_LEAD_IN}"
)
_TOLL_FREE = ("800", "900")


def _telephone(match: Match) -> str | None:
    written = match[0]
    groups = re.findall(r"\d+", written)
    shape = "".join(str(min(len(group), 9)) for group in groups)
    count = sum(map(len, groups))
    is_plain = written[0] in "+(0" or shape in ("334", "1334", "324", "4444", "465")
    is_local = shape == "34" and "-" in written and not (written.endswith("00") and groups[0].endswith("0"))
    is_chain = written.count("-") > 1
    is_announced = follows(match, _CALLING) and not re.fullmatch(r"\d+\.\d+", written)
    if (
        count < 7
        or not (is_plain or is_local or is_chain or is_announced)
        or re.fullmatch(r"0\.\d+", written)
    ):
        return None
    said = [
        cardinal(g) if g in _TOLL_FREE and n < 2 < len(groups) else spelled(g) for n, g in enumerate(groups)
    ]
    return "plus " * (written[0] == "+") + ", ".join(said)


def _vanity_number(match: Match) -> str:
    area = cardinal(match[1]) if match[1] in _TOLL_FREE else spelled(match[1])
    parts = (spelled(part) if part.isdigit() else part.capitalize() for part in match[2].split("-"))
    return f"one, {area}, {' '.join(parts)}"


def _announced(match: Match) -> str | None:
    written = match[0]
    if written.isdigit() and follows(match, _NUMBERED):
        return in_pairs(written)
    if written.isalpha():  # a word such as SAVE is read as one
        is_code = not re.search("[AEIOUY]", written) or (len(written) == 6 and follows(match, "locator.*"))
    else:
        is_code = not precedes(match, "digits|characters|dollars|items")
    return spelled(written) if is_code and follows(match, _CODE) else None


def _mixed(match: Match) -> str | None:
    written = match[0]
    runs = re.findall(r"\d+|[A-Za-z]+", written)
    if not (re.search(r"\d", written) and re.search("[A-Z]", written)):
        return None
    if len(runs) == 2:
        word, number = sorted(runs, key=str.isdigit)
        is_word = not word.isupper() or (len(word) > 3 and re.search("[AEIOU]", word))
        if is_word:  # COVID-19, SAVE20
            return None
        if len(number) <= 2 or (len(number) <= 4 and len(word) <= 2 and not follows(match, _CODE)):
            return " ".join(in_pairs(run) if run.isdigit() else letters(run) for run in runs)
    return None if re.search("[a-z]{3}", written) else spelled(written)


TELEPHONES = (
    rule(rf"{START}1-(8\d\d)-([A-Z\d-]{{7,14}})\b(?<!\d)", _vanity_number),
    rule(
        rf"{START}(?<!\w-)\+?(?:\d{{1,3}}[ -]?)?(?:\(\d{{1,5}}\)[ -]?)?"
        rf"\d{{1,15}}(?:[ .\u2011-]\d{{2,8}}){{0,6}}(?!-\w){END}",
        _telephone,
    ),
    rule(
        rf"{START}(?:911|999|112|111|311|411|988){END}",
        lambda match: spelled(match[0]) if follows(match, "(?:call|dial|text|ring)(?:ing)?") else None,
    ),
    rule(r"(?<=(?<!\w)\*)\d{1,6}\b", lambda match: spelled(match[0])),
)
ANNOUNCED = (
    rule(rf"{START}(?<!-)(?:\d{{3,20}}(?:[ -]\d{{3,8}}){{0,5}}|[A-Z]{{3,10}})(?![-%]){END}", _announced),
)
MIXED = (rule(r"(?<![\w.-])[A-Za-z\d]{1,40}(?:-[A-Z\d]{1,20}\b){0,8}(?!\w|\.\d)", _mixed),)
