"""Where the spoken form of a clause differs from the written one."""

import re
from collections.abc import Sequence
from typing import NamedTuple


class Rewrite(NamedTuple):
    start: int
    end: int
    spoken: str


def spoken_form(text: str, rewrites: Sequence[Rewrite]) -> str:
    parts, done = [], 0
    for start, end, spoken in rewrites:
        parts += [text[done:start], " " * text[start - 1 : start].isalnum(), spoken]
        parts.append(" " * (text[end : end + 1].isalnum() or not spoken))
        done = end
    joined = " ".join("".join([*parts, text[done:]]).split())
    return re.sub(r", ?(?=[,.;:!?])", "", joined) if rewrites else joined
