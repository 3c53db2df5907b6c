"""Money, measures, fractions, ranges and plain numbers."""

import re

from duplex.speech.english.numbers import NUMBER, cardinal, digits, ordinal, spelled
from duplex.speech.english.rules import END, START, TO, Match, follows, full_stop, precedes, rule

# In these tables a name takes an s in the plural at its "~", or gives both forms with a "/".
_CURRENCIES = {
    written: names.split(", ")
    for signs, names in {
        "$": "dollar~, cent~",
        "US$ USD": "U S dollar~, cent~",
        "C$ CA$ CAD": "Canadian dollar~, cent~",
        "A$ AU$ AUD": "Australian dollar~, cent~",
        "NZ$ NZD": "New Zealand dollar~, cent~",
        "HK$ HKD": "Hong Kong dollar~, cent~",
        "S$ SGD": "Singapore dollar~, cent~",
        "€ EUR": "euro~, cent~",
        "£ GBP": "pound~, penny/pence",
        "₹ INR Rs Rs.": "rupee~, paisa/paise",
        "R$ BRL": "real/reais, centavo~",
        "MXN": "Mexican peso~, centavo~",
        "CHF": "Swiss franc~, centime~",
        "₽ RUB": "ruble~, kopek~",
        "¥ JPY": "yen",
        "CNY RMB": "yuan",
        "₩ KRW": "won",
    }.items()
    for written in signs.split()
}
_SCALES = {"k": "thousand", "m": "million", "mn": "million", "b": "billion", "bn": "billion", "t": "trillion"}
_UNITS = {
    written: name
    for entry in """
    % = percent; ‰ = per mille; ¢ = cent~; ° = degree~; °C ℃ ºC = degree~ Celsius
    °F ℉ ºF = degree~ Fahrenheit; °N = degree~ north; °S = degree~ south; °E = degree~ east
    °W = degree~ west; nm = nanometer~; µm μm = micrometer~; mm = millimeter~; cm = centimeter~
    m = meter~; km = kilometer~; in = inch/inches; ft = foot/feet; yd yds = yard~; mi = mile~
    ha = hectare~; µg μg mcg = microgram~; mg = milligram~; g = gram~; kg kgs Kg KG = kilogram~
    oz = ounce~; d = day~; lb lbs = pound~; ml mL = milliliter~; dl dL = deciliter~; l L = liter~
    cc = C C; gal = gallon~; qt = quart~
    tsp = teaspoon~; tbsp Tbsp = tablespoon~; ms = millisecond~; s sec secs = second~
    min mins = minute~; h hr hrs = hour~; wk wks = week~; mo = month~; yr yrs = year~
    mph MPH = mile~ per hour; kph kmh = kilometer~ per hour; mpg = mile~ per gallon
    rpm RPM = revolution~ per minute; bpm BPM = beat~ per minute; fps = frame~ per second
    Hz = hertz; kHz = kilohertz; MHz = megahertz; GHz = gigahertz; dB = decibel~
    kB KB = kilobyte~; MB = megabyte~; GB = gigabyte~; TB = terabyte~; MP = megapixel~; px = pixel~
    kbps Kbps = kilobit~ per second; Mbps mbps = megabit~ per second
    Gbps gbps = gigabit~ per second
    V = volt~; kV = kilovolt~; mA = milliamp~; mAh = milliamp hour~; W = watt~; kW = kilowatt~
    MW = megawatt~; GW = gigawatt~; Wh = watt hour~; kWh = kilowatt hour~; MWh = megawatt hour~
    hp = horsepower; cal = calorie~; kcal = kilocalorie~; kJ = kilojoule~; kPa = kilopascal~
    hPa = hectopascal~; psi = pound~ per square inch; mmHg = millimeter~ of mercury
    ppm = part~ per million
    """.strip()
    .replace("\n", ";")
    .split(";")
    for spellings, name in [entry.strip().split(" = ")]
    for written in spellings.split()
}
_GLYPHS = {"½": "1/2", "⅓": "1/3", "⅔": "2/3", "¼": "1/4", "¾": "3/4", "⅛": "1/8"}


def _any_of(names: list[str]) -> str:
    return "|".join(map(re.escape, sorted(names, key=len, reverse=True)))


_MINUS = r"(?P<minus>(?<![^\s(])[-−])?"
_SIGN = f"(?:{_any_of(list(_CURRENCIES))})"
_SCALE = r"(?: (?:thousand|million|billion|trillion|lakh|crore)| ?(?:[kKmMbB]|bn|mn)|T)\b"
_UNIT = f"(?:{_any_of(list(_UNITS))})"
_PER = r"(?: ?/ ?(?P<per>[A-Za-z]{1,12})\b)?"
_FRACTION = rf"(?:\d{{1,3}} )?\d{{1,2}}/\d{{1,3}}|(?:\d{{1,3}} ?)?[{''.join(_GLYPHS)}]"
_AMOUNT = f"(?:{_FRACTION}|{NUMBER})"
# What follows a quantity that stands alone. Any other word is the noun in "a $5 bill".
_NOT_A_NOUN = "a|an|and|or|to|for|per|in|on|at|of|off|is|each|more|less|[a-z]+ly"
_WAITING = r"wait|eta|takes?|took|every|after|within|\d+ ?[hm]"


def _named(name: str, is_one: bool) -> str:
    if "/" in name:
        return name.split("/")[not is_one]
    return name.replace("~", "" if is_one else "s")


def _describes_a_noun(match: Match) -> bool:
    is_before_noun = precedes(match, "[a-z]+") and not precedes(match, _NOT_A_NOUN)
    return is_before_noun and follows(match, "a|an")


def _minus(match: Match) -> str:
    return "minus " if match["minus"] else ""


def _per(match: Match) -> str:
    per = match["per"]
    return f" per {_named(_UNITS.get(per, per), True)}" if per else ""


def _scaled(amount: str, scale: str | None) -> str:
    return (
        f"{cardinal(amount)} {_SCALES.get(scale.strip().lower(), scale.strip())}"
        if scale
        else cardinal(amount)
    )


def _sum(amount: str, scale: str | None, names: list[str], is_adjective: bool) -> str:
    whole, _, cents = amount.partition(".")
    if scale or len(cents) not in (0, 2) or (cents and len(names) == 1):
        return f"{_scaled(amount, scale)} {_named(names[0], is_adjective)}"
    parts = [
        f"{cardinal(count)} {_named(name, is_adjective or count.lstrip('0') == '1')}"
        for count, name in zip((whole, cents), names, strict=False)
        if count.strip("0")
    ]
    return " and ".join(parts) or f"zero {_named(names[0], False)}"


def _money(match: Match) -> str:
    names, is_adjective = _CURRENCIES[match["sign"]], _describes_a_noun(match)
    first, last = match["first"], match["last"]
    words = _sum(last, match["scale"], names, is_adjective)
    if first:
        has_cents = "." in first and not (match["scale"] or match["first_scale"])
        start = _sum(first, None, names, is_adjective) if has_cents else _scaled(first, match["first_scale"])
        words = f"{start} to {words}"
    return _minus(match) + words + _per(match)


def _fraction(written: str) -> str | None:
    for glyph, plain in _GLYPHS.items():
        written = written.replace(glyph, f" {plain}")
    *whole, part = written.split()
    above, below = map(int, part.split("/"))
    if not 0 < above < below or (below > 10 and below not in (16, 32, 64, 100)):
        return None
    name = {2: "half", 4: "quarter", 100: "hundredth"}.get(below) or ordinal(below)
    count = ("an" if below == 8 else "a") if whole and above == 1 else cardinal(str(above))
    words = f"{count} {name}{'s' * (above > 1)}"
    return f"{cardinal(whole[0])} and {words}" if whole else words


def _amount(written: str) -> str | None:
    return cardinal(written) if re.fullmatch(NUMBER, written) else _fraction(written)


def _measure(match: Match) -> str | None:
    unit, last, power = match["unit"].replace(" ", ""), match["last"], match["power"] or match["shape"]
    is_spaced, is_plain = bool(match["gap"]), not (power or match["per"])
    if is_plain and (
        (unit == "in" and is_spaced and not match["stop"])  # "3 in a row"
        or (
            unit == "s" and not is_spaced and re.fullmatch(r"\d*0", last) and not follows(match, _WAITING)
        )  # "the 90s"
        or (unit == "d" and not is_spaced)  # "a 3d film"
        or (unit in ("L", "V", "W") and follows(match, "seat|row|gate|room|flat|unit|apartment"))
    ):
        return None
    if unit == "m" and is_plain and not is_spaced and follows(match, _WAITING):
        unit = "min"
    amounts = [_amount(amount) for amount in (match["first"], last) if amount]
    if None in amounts:
        return None
    scale = match["scale"] or ""
    is_part = not re.fullmatch(NUMBER, last) and " and " not in str(amounts[-1])
    is_one = (
        is_part
        or (last == "1" and not (match["first"] or scale))
        or match["gap"] == "-"
        or _describes_a_noun(match)
    )
    shape = "" if not power else "cubic " if power[0] in "³3c" else "square "
    name = f"{'fluid ' * bool(match['fluid'])}{shape}{_named(_UNITS[unit], is_one)}"
    return f"{_minus(match)}{' to '.join(map(str, amounts))}{scale} {name}{_per(match)}{full_stop(match)}"


def _height(match: Match) -> str:
    return f"{cardinal(match[1])} foot {cardinal(match[2])}"


def _slashed(match: Match) -> str | None:
    above, _, below = match[0].partition("/")
    if match[0] in ("24/7", "50/50", "20/20", "9/11"):
        return f"{cardinal(above)} {cardinal(below)}"
    is_score = below in ("5", "10", "100") and not precedes(match, "of")
    if re.fullmatch(NUMBER, above) and below and is_score and float(above) <= int(below):
        return f"{cardinal(above)} out of {cardinal(below)}"
    if "." not in above and (fraction := _fraction(match[0])):
        return fraction
    return f"{cardinal(above)} over {cardinal(below)}" if re.fullmatch(NUMBER, above) and below else None


def _range(match: Match) -> str | None:
    if precedes(match, r"=.*|is -?\d+|equals"):
        return f"{cardinal(match[1])} minus {cardinal(match[2])}"
    return f"{cardinal(match[1])} to {cardinal(match[2])}"


def _number(match: Match) -> str | None:
    written = match["number"]
    if written.isdigit() and (len(written) > 6 or (written[0] == "0" and len(written) > 1)):
        return _minus(match) + (cardinal(written) if re.match("[1-9].*000$", written) else spelled(written))
    if written.isdigit() and len(written) <= 3 and not match["minus"]:
        return None  # every voice reads these well, and in its own language
    return _minus(match) + cardinal(written)


_RANGE_START = rf"(?:(?P<first>{NUMBER})(?P<first_scale>{_SCALE})?{TO}"
MONEY = (
    rule(
        rf"{_MINUS}(?<!\w)(?P<sign>{_SIGN}) ?{_RANGE_START}(?:(?P=sign)|(?<=\S[-–])))?(?P<last>{NUMBER})"
        rf"(?P<scale>{_SCALE})?{END}(?: (?:dollars|euros|pounds|USD)\b)?{_PER}",
        _money,
    ),
    rule(
        rf"{_MINUS}{START}{_RANGE_START})?(?P<last>{NUMBER})(?P<scale>{_SCALE})? ?(?P<sign>{_SIGN})(?!\w)"
        + _PER,
        _money,
    ),
)
MEASURES = (
    rule(
        rf"{START}(\d{{2,3}})/(\d{{2,3}}) ?mmHg\b",
        lambda match: f"{' over '.join(map(cardinal, match.groups()))} millimeters of mercury",
    ),
    rule(rf"{START}([1-8])['′’] ?(\d\d?)(?:[\"″”]|'')?{END}", _height),
    rule(
        rf"{_MINUS}{START}(?:(?P<first>{_AMOUNT}){TO})?(?P<last>{_AMOUNT})"
        r"(?P<scale> (?:thousand|million|billion|trillion))?(?P<gap>[ \u00a0\u202f-]?)"
        rf"(?P<shape>(?:sq|cu)\.? ?)?(?P<fluid>fl\.? ?)?(?P<unit>° [CF]|{_UNIT})"
        rf"(?P<power>[²³]|(?<=[mt])[23])?(?![\w'’À-ɏ]|-\d|\.\w){_PER}(?P<stop>\.(?= [a-z]))?",
        _measure,
    ),
)
NOTATIONS = (
    rule(r"\b40([13]) ?\(?([kKb])\b\)?", lambda match: f"four oh {cardinal(match[1])} {match[2].upper()}"),
    rule(rf"{START}(?<!/)(\d\d?/\d\d?)(?i:rd|th)[sS]?\b", lambda match: _fraction(match[1])),
    rule(
        rf"{START}(\d{{1,3}}(?:,\d{{3}}){{1,3}}|\d{{1,9}})(?i:st|nd|rd|th)\b",
        lambda match: ordinal(int(match[1].replace(",", ""))),
    ),
    rule(rf"{START}(?<!/)(?:{_FRACTION}|\d{{1,3}}(?:\.\d)?/\d{{1,3}})(?!/){END}", _slashed),
    rule(
        rf"{START}v?\d{{1,4}}(?:\.\d{{1,4}}){{2,5}}{END}|\bv\d{{1,3}}(?:\.\d{{1,3}})?{END}",
        lambda match: (
            "version " * (match[0][0] == "v" and not follows(match, "version"))
            + (" dot " if match[0].count(".") > 2 else " point ").join(
                cardinal(part) if len(part) < 3 else digits(part) for part in match[0].lstrip("v").split(".")
            )
        ),
    ),
    rule(
        rf"{START}({NUMBER})(k|K|M|bn|(?<=\.\d)B)\b(?<![48]K)",
        lambda match: None if follows(match, "seat|row|gate|room|unit") else _scaled(match[1], match[2]),
    ),
    rule(rf"{START}({NUMBER}) ?x ?({NUMBER}){END}", lambda match: " by ".join(map(cardinal, match.groups()))),
    rule(rf"{START}({NUMBER})x\b", lambda match: f"{cardinal(match[1])} times"),
    rule(rf"{START}(?<!-)({NUMBER})(?:[-–:]| – )({NUMBER})(?!-\w){END}", _range),
)
NUMBERS = (
    rule(rf"{START}\d{{16,}}{END}", lambda match: spelled(match[0])),
    rule(rf"{_MINUS}{START}(?<!\.)(?P<number>{NUMBER}){END}", _number),
)
