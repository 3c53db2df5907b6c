"""Words the things and actions of a plan, which are in English."""

import re

from duplex_adapters.watcher.tracks import PERSON

_PLURALS = {"person": "people", "man": "men", "woman": "women", "child": "children", "mouse": "mice"}
_SINGULARS = {many: one for one, many in _PLURALS.items()} | {"buses": "bus"}
_ANYONE = re.compile(
    r"^(?:(?:some|any)(?:one|body)|people|persons|he|she|i|me|human|visitors?|customers?|pedestrians?)(?= |$)"
)
_AFTER_NOUN = re.compile(r" (?:in|on|at|with|without|of|who|that|by|near|wearing|carrying|holding)\b")


def plain(thing: str) -> str:
    return _ANYONE.sub(PERSON, re.sub(r"^(?:the|an?|my|our) ", "", thing))


def noun_in(thing: str) -> str:
    """Of "red cars with a trailer", it is "car"."""
    word = _head(thing).split()[-1]
    return _SINGULARS.get(word, word[:-1] if _is_plural(thing) else word)


def a(thing: str) -> str:
    return thing if _is_plural(thing) else f"{'an' if thing[0] in 'aeiou' else 'a'} {thing}"


def someone(thing: str) -> str:
    return "someone" if thing == PERSON else a(thing)


def plural(thing: str) -> str:
    if _is_plural(thing):
        return thing
    *before, noun = (head := _head(thing)).split()
    many = _PLURALS.get(noun, noun + ("es" if noun.endswith(("s", "x", "ch", "sh")) else "s"))
    return " ".join([*before, many]) + thing[len(head) :]


def counted(count: int, thing: str) -> str:
    one = " ".join([*_head(thing).split()[:-1], noun_in(thing)]) + thing[len(_head(thing)) :]
    return f"{count} {one if count == 1 else plural(thing)}"


def be(thing: str) -> str:
    return "are" if _is_plural(thing) else "is"


def is_there(thing: str) -> str:
    return f"{be(thing).capitalize()} there {a(thing)} in this image?"


def sentence(words: str) -> str:
    return f"{words[:1].upper()}{words[1:]}."


def length(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    parts = zip((*divmod(minutes, 60), rest), ("hour", "minute", "second"), strict=True)
    return " ".join(counted(count, unit) for count, unit in parts if count) or "0 seconds"


def _head(thing: str) -> str:
    return _AFTER_NOUN.split(thing)[0]


def _is_plural(thing: str) -> bool:
    return bool(re.search(r"(?:[^su']s|people|children|\bmen|women)$", _head(thing)))
