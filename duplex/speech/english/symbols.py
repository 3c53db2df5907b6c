"""Signs and abbreviations that stand for words."""

from duplex.speech.english.rules import Match, follows, full_stop, precedes, rule

_SIGNS = {
    "&": "and",
    "@": "at",
    "+": "plus",
    "=": "equals",
    "×": "times",
    "÷": "divided by",
    "±": "plus or minus",
    "≈": "about",
    "~": "about",
    "<": "less than",
    ">": "more than",
    "≤": "at most",
    "≥": "at least",
    "→": "to",
    "-": "minus",
    "−": "minus",
    "/": "divided by",
    "%": "percent",
    "²": "squared",
    "³": "cubed",
    "^": "to the power of",
}
_ABBREVIATIONS = {
    "e.g.": "for example",
    "i.e.": "that is",
    "etc.": "et cetera",
    "vs.": "versus",
    "vs": "versus",
    "approx.": "approximately",
    "ext.": "extension",
    "apt.": "apartment",
    "apt": "apartment",
    "ste.": "suite",
    "ste": "suite",
    "dept.": "department",
    "no.": "number",
    "dr.": "Doctor",
    "prof.": "Professor",
    "st.": "Saint",
    "mt.": "Mount",
    "w/": "with",
    "w/o": "without",
}


def _star(match: Match) -> str:
    return "times" if follows(match, r"\b[b-z] ") and precedes(match, r"[a-z]|\d+") else "star"


def _hash(match: Match) -> str:
    is_key = follows(match, r"(?:press|dial|enter|hit)\w*(?: \S+){0,4} ?\S*")
    return "number" if precedes(match, r"\d\w*") and not is_key else "pound"


def _abbreviation(match: Match) -> str:
    return _ABBREVIATIONS[match[0].lower()] + (full_stop(match) if match[0] == "etc." else "")


SYMBOLS = (
    rule(r"\*", _star),
    rule(r"(?<![A-Za-z])#(?![A-Za-z])", _hash),
    rule(
        r"[&×÷±≈≤≥→%²³]|(?<!\S)[@+=](?!\S)|[~<>+](?= ?[\d$€£])|(?<=\d)(?:[+=]|\^(?=\d))"
        r"|(?<=\d )[-−/](?= [\d.]{1,20} (?:=|is|equals))",
        lambda match: _SIGNS[match[0]],
    ),
    rule(
        r"\b(?:[Ee]\.g\.|[Ii]\.e\.|etc\.|vs\b\.?|[Aa]pprox\.|[Dd]ept\.|w/o\b|w/(?= )"
        r"|(?:[Ee]xt\.|Apt\b\.?|Ste\b\.?|No\.(?<=[a-z] No\.))(?= ?#?\d)|(?:Dr|Prof|St|Mt)\.(?= [A-Z]))",
        _abbreviation,
    ),
)
