"""Dates, times and years."""

import re

from duplex.speech.english.numbers import cardinal, ordinal, two_digits, year
from duplex.speech.english.rules import END, START, TO, Match, follows, full_stop, precedes, rule

_MONTHS = "January February March April May June July August September October November December".split()
_DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday".split()

# In small letters, "may" and "march" are more often verbs.
_SMALL = "|".join(month.lower() for month in _MONTHS if month not in ("March", "May"))
MONTH = rf"(?:{'|'.join(_MONTHS)}|{_SMALL}|(?:Jan|Feb|Mar|Apr|Jun|Jul|Aug|Sept?|Oct|Nov|Dec)\b\.?)"
_WEEKDAY = rf"(?:{'|'.join(_DAYS)}|Mon|Tues?|Wed|Thu(?:rs?)?|Fri|Sat|Sun)"
_DAY = r"(?:3[01]|[12]\d|0?[1-9])"
_TH = "(?:st|nd|rd|th)?"
_YEAR = r"(?:1\d|20)\d\d"
_AND_YEAR = rf"(?:,? (?P<year>{_YEAR}){END})?"
_CLOCK = r"(?:2[0-4]|[01]?\d)"
_HALF_OF_DAY = r" ?(?:[ap]\.m\b\.?|[AP]\.M\b\.?|[ap]m\b|[AP]M\b)"
_TIME = rf"{_CLOCK}(?:(?:[:.][0-5]\d(?::[0-5]\d)?)?{_HALF_OF_DAY}|:[0-5]\d(?::[0-5]\d)?{END})"
_BEFORE_A_YEAR = rf"in|since|by|from|until|till|of|year|before|after|around|circa|early|late|mid-?|{MONTH}"
_COUNTED = r"people|men|women|children|feet|(?!(?:was|is|has|as|this|his|its)\b)[a-z]+s"


def _in_full(short: str, names: list[str]) -> str:
    return next(name for name in names if name.startswith(short[:3].title()))


def _days(match: Match, article: str) -> str:
    return " to ".join(article + ordinal(int(day)) for day in (match["day"], match["until"]) if day)


def _and_year(match: Match) -> str:
    return f", {year(match['year'])}" if match["year"] else ""


def _month_first(match: Match) -> str:
    return f"{_in_full(match['month'], _MONTHS)} {_days(match, '')}{_and_year(match)}"


def _day_first(match: Match) -> str:
    days = _days(match, "the ").removeprefix("the " if follows(match, "the") else "")
    return f"{days} of {_in_full(match['month'], _MONTHS)}{_and_year(match)}{full_stop(match)}"


def _numeric_date(match: Match) -> str | None:
    month, day, written = int(match["month"]), int(match["day"]), match["year"]
    # 03/04 is read as in the United States. Dots are not used there, and a month cannot be over 12.
    if month > 12 or (match["mark"] == "." and match.start("year") > match.start("day")):
        month, day = day, month
    if not (1 <= month <= 12 and 1 <= day <= 31):
        return None
    date = f"{_MONTHS[month - 1]} {ordinal(day)}"
    return f"{date}, {year(written) if len(written) == 4 else two_digits(written)}" if written else date


def _yearless_date(match: Match) -> str | None:
    is_date = follows(match, rf"(?:on|due|until|date|expires?|{_WEEKDAY})[,:.]?") and match[0] != "24/7"
    return _numeric_date(match) if is_date and not precedes(match, "of") else None


def _clock(written: str, is_exact: bool = True) -> str:
    hour, minute, second = [*re.findall(r"\d+", written), "00", "00"][:3]
    half = "".join(re.findall("[APM]", written.upper()))
    words = [cardinal(hour)]
    if minute != "00":
        words.append(two_digits(minute))
    elif is_exact and not half:
        words.append("o'clock" if 1 <= int(hour) <= 12 else "hundred")
    if second != "00":
        words.append(f"and {cardinal(second)} second{'s' * (second != '01')}")
    said = " ".join([*words, half]).strip()
    return "midnight" if said in ("zero hundred", "twenty-four hundred") else said


def _time(match: Match) -> str:
    last = _clock(match["last"], not precedes(match, "o['’]clock|noon|midnight"))
    first = f"{_clock(match['first'], ':' in match['first'])} to " if match["first"] else ""
    return first + last + full_stop(match)


def _years(match: Match) -> str | None:
    first, last = match.groups()
    if len(last) == 2 and last <= first[2:]:
        return None
    return f"{year(first)} to {year(last) if len(last) == 4 else two_digits(last)}"


def _decade(match: Match) -> str:
    words = year(match[1]) if len(match[1]) == 4 else cardinal(match[1])
    return re.sub("y$", "ie", words) + ("s to" if match[2] else "s")


def _year(match: Match) -> str | None:
    if precedes(match, "BC|BCE|AD|CE"):
        return year(match[0])
    is_likely = follows(match, _BEFORE_A_YEAR) or int(match[0]) >= 1900
    is_count = precedes(match, _COUNTED) and not follows(match, f"in|since|the|year|{MONTH}")
    return year(match[0]) if is_likely and not is_count else None


_DAYS_OF_MONTH = rf"(?P<day>{_DAY}){_TH}(?:[-–](?P<until>{_DAY}){_TH})?"
DATES = (
    rule(
        rf"{START}(?P<year>{_YEAR})(?P<mark>[-/])(?P<month>\d\d)(?P=mark)(?P<day>\d\d)(?!-\d){END}",
        _numeric_date,
    ),
    rule(
        rf"{START}(?<!\d-)(?P<month>\d\d?)(?P<mark>[-/.])(?P<day>\d\d?)(?P=mark)"
        rf"(?P<year>{_YEAR}|(?<=/)\d\d)(?!-\d){END}",
        _numeric_date,
    ),
    rule(rf"{START}(?P<month>\d\d?)(?P<mark>/)(?P<day>\d\d?)(?P<year>)(?!/){END}", _yearless_date),
    rule(rf"\b(?P<month>{MONTH}) {_DAYS_OF_MONTH}{END}(?!{_HALF_OF_DAY}){_AND_YEAR}", _month_first),
    rule(rf"{START}{_DAYS_OF_MONTH} (?:of )?(?P<month>{MONTH})(?!\w){_AND_YEAR}", _day_first),
    rule(rf"\b{MONTH}(?= {_YEAR}{END})", lambda match: _in_full(match[0], _MONTHS)),
    rule(
        rf"\b({_WEEKDAY}){TO}({_WEEKDAY})\b",
        lambda match: " to ".join(_in_full(day, _DAYS) for day in match.groups()),
    ),
    rule(rf"\b{_WEEKDAY}\b\.?(?=,? (?:{MONTH}|\d))", lambda match: _in_full(match[0], _DAYS)),
)
TIMES = (rule(rf"{START}(?:(?P<first>{_TIME}|{_CLOCK}(?=[-–]\d)){TO})?(?P<last>{_TIME})", _time),)
YEARS = (
    rule(rf"{START}(?<!-)({_YEAR})(?: ?[-–] ?|/)({_YEAR}|\d\d)(?!-\d){END}", _years),
    rule(rf"['’]?{START}((?:1\d|20)\d0|[1-9]0)['’]?s\b([-–](?=\d))?", _decade),
    rule(rf"{START}(?<!\d-){_YEAR}(?!-\d){END}", _year),
)
