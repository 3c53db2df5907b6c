"""E-mail, web and postal addresses."""

import re

from duplex.speech.english.numbers import digits, in_pairs, letters, ordinal, spelled
from duplex.speech.english.rules import END, START, Match, follows, full_stop, rule

_MARKS = {".": "dot", "@": "at", "_": "underscore", "-": "dash", "+": "plus", "/": "slash", "%": "percent"}
_DOMAINS = (
    "com|org|net|edu|gov|mil|int|info|biz|io|ai|app|dev|co|uk|us|ca|au|nz|in|ie|de|fr|es|eu|nl|ch|tv|me"
)
_NOT_SPELLED = ("co", "me", "my", "go", "jo", "al", "ed", "hi")
_STREETS = {
    "St": "Street",
    "Ave": "Avenue",
    "Rd": "Road",
    "Blvd": "Boulevard",
    "Dr": "Drive",
    "Ln": "Lane",
    "Ct": "Court",
    "Pl": "Place",
    "Sq": "Square",
    "Ter": "Terrace",
    "Cir": "Circle",
    "Hwy": "Highway",
    "Pkwy": "Parkway",
    "Expy": "Expressway",
    "Fwy": "Freeway",
}
_COMPASS = {"N": "North", "S": "South", "E": "East", "W": "West"}
_STATES = dict(
    entry.strip().split(" ", 1)
    for entry in """AL Alabama, AK Alaska, AZ Arizona, AR Arkansas, CA California, CO Colorado,
    CT Connecticut, DE Delaware, DC D C, FL Florida, GA Georgia, HI Hawaii, ID Idaho, IL Illinois,
    IN Indiana, IA Iowa, KS Kansas, KY Kentucky, LA Louisiana, ME Maine, MD Maryland, MA Massachusetts,
    MI Michigan, MN Minnesota, MS Mississippi, MO Missouri, MT Montana, NE Nebraska, NV Nevada,
    NH New Hampshire, NJ New Jersey, NM New Mexico, NY New York, NC North Carolina, ND North Dakota,
    OH Ohio, OK Oklahoma, OR Oregon, PA Pennsylvania, RI Rhode Island, SC South Carolina,
    SD South Dakota, TN Tennessee, TX Texas, UT Utah, VT Vermont, VA Virginia, WA Washington,
    WV West Virginia, WI Wisconsin, WY Wyoming""".split(",")
)
_ALSO_WORDS = ("OK", "ID", "IN", "OR", "ME", "HI", "OH", "MD", "MS", "MA", "PA", "LA", "CT")

_STREET = rf"(?:{'|'.join(_STREETS.values())}|Way|Broadway|(?i:{'|'.join(_STREETS)})\b\.?)"
_POINT = r"(?:[NS][EW]?|[EW])\b"
_NAME = r"(?:[A-Z][a-z'’]{1,20}|\d{1,3}(?:st|nd|rd|th))"


def _internet(match: Match) -> str:
    words = []
    for part in re.findall(r"\d+|[A-Z]?[a-z]+|[A-Z]+|\W|_", match[0]):
        is_word = len(part) > 2 and re.search("[aeiouy]", part.lower()) and part != "edu"
        if part.isdigit():
            words.append(digits(part))
        else:
            words.append(_MARKS.get(part) or (part if is_word or part in _NOT_SPELLED else letters(part)))
    is_continued = re.fullmatch(r"[A-Za-z]\.", match.string[max(0, match.start() - 2) : match.start()])
    return "dot " * bool(is_continued) + " ".join(words)


def _compass(written: str) -> str:
    return "".join(_COMPASS[letter] for letter in written.strip(" .")).capitalize()


def _street(match: Match) -> str | None:
    kind = match["kind"].rstrip(".").title()
    is_title = kind in ("St", "Dr") and re.match(" [A-Z][a-z]", match.string[match.end() : match.end() + 3])
    if not match["house"] and (is_title or not follows(match, "on|at|to|of|and|off|down|along|near|onto|is")):
        return None
    words = [in_pairs(match["house"]), letters(match["flat"])] if match["house"] else []
    words += [_compass(match["before"])] if match["before"] else []
    words += [ordinal(int(name[:-2])) if name[0].isdigit() else name for name in match["name"].split()]
    words += [_STREETS.get(kind, kind), _compass(match["after"] or "")]
    return " ".join(filter(None, words)) + full_stop(match)


def _state(match: Match) -> str | None:
    state, code = match.groups()
    is_after_town = re.search(r"[A-Z][a-z]+, $", match.string[max(0, match.start() - 30) : match.start()])
    if not ((code and (is_after_town or state != "ID")) or (is_after_town and state not in _ALSO_WORDS)):
        return None
    return f"{_STATES[state]}, {spelled(code)}" if code else _STATES[state]


_HOST = r"(?:[A-Za-z\d-]{1,63}\.){1,6}"
INTERNET = (
    rule(rf"(?<![\w%+-])[\w%+-][\w.%+-]{{0,63}}@{_HOST}[A-Za-z]{{2,24}}\b", _internet),
    rule(
        rf"(?<![\w-])(?:www\.{_HOST}[a-z]{{2,24}}|{_HOST}(?:{_DOMAINS}))\b(?:/[\w.-]{{0,40}}\w){{0,6}}",
        _internet,
    ),
    # The first clause of a reply may be cut at what turns out to be the dot of an address.
    rule(rf"(?<=[A-Za-z]{{3}}\.)(?:{_DOMAINS})\b(?:/[\w.-]{{0,40}}\w){{0,6}}", _internet),
)
POSTAL = (
    rule(
        rf"{START}(?:(?P<house>\d{{1,5}})(?P<flat>[A-Za-z]?) )?(?P<before>{_POINT}\.? )?"
        rf"(?P<name>(?:{_NAME} ){{1,3}}?)(?P<kind>{_STREET})(?!\w)(?P<after> [NS][EW]\b)?",
        _street,
    ),
    rule(rf"\b({'|'.join(_STATES)})\b(?:,? (\d{{5}}(?:-\d{{4}})?){END})?", _state),
    rule(r"\b[A-Z]{1,2}\d[A-Z\d]? \d[A-Z][A-Z\d]\b", lambda match: spelled(match[0])),  # Britain and Canada
)
