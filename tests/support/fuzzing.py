"""Seeded damage to JSON values and to bytes. FUZZ_SEEDS sets how many seeds each fuzz test runs."""

import copy
import os

SEEDS = range(int(os.environ.get("FUZZ_SEEDS", "4")))

_ODD_VALUES = [
    *(None, True, False, [], {}, [[]], [None], {"type": None}, {"": {}}),
    *(-1, 0, 1, 2**31, 2**53 - 1, 10**30, 0.5, -0.0, 5e-324, 1e308, float("inf"), float("nan")),
    *("", " ", "\0", "\ud83d", "😀", "\u202e", "%s{0}", "<|im_end|>", "a" * 129, "word " * 3000),
    *("AA==", "data:,", "data:;base64,", "root", "inf", "auto", "none", "required", "1"),
]
_ODD_BYTES = [
    b"",
    b'"',
    b"\\",
    b"\\u",
    b"{",
    b"}",
    b"[",
    b"]",
    b",",
    b":",
    b"-",
    b"e9",
    b"\0",
    b"\xff",
    b"\xff\xff",
]


def _places(value):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from _places(value[key])


def damage_value(value, donor, chance):
    """A copy with one value, at any depth, removed, doubled, scaled, made odd, or taken from `donor`."""
    value = copy.deepcopy(value)
    if not (places := list(_places(value))):
        return value
    (holder, key), (source, name) = chance.choice(places), chance.choice(list(_places(donor)))
    match chance.choice(["remove", "graft", "swap", "scale", "scale", "odd", "odd"]), holder[key]:
        case "remove", _:
            del holder[key]
        case "graft", _ if isinstance(holder, dict):
            holder[str(name)] = copy.deepcopy(source[name])
        case "swap", _:
            holder[key] = copy.deepcopy(source[name])
        case "scale", int() | list() | str() as old:
            holder[key] = old * chance.choice([0, 2, 3, 10] if len(repr(old)) < 5000 else [0, 2])
        case _:
            holder[key] = copy.deepcopy(chance.choice(_ODD_VALUES))
    return value


def damage_bytes(data, chance):
    for _ in range(chance.randint(1, 3)):
        start = chance.randrange(len(data) + 1)
        end = start + chance.choice([0, 1, 1, 1, 4, 40, len(data)])
        new = chance.choice([chance.choice(_ODD_BYTES), chance.randbytes(1), data[start:end] * 2])
        data = data[:start] + new + data[end:]
    return data
