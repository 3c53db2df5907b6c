"""Cuts streamed text into the pieces that are synthesized one at a time."""

import re

from duplex.speech.actions import ActionFilter
from duplex.speech.english.calendar import MONTH
from duplex.speech.markup import LINE_BREAK, WIDE_COMMAS, WIDE_STOPS, MarkupFilter, Word

_CLOSERS = "\"'”’»)"
_STOPS = (*".!?…।؟", *WIDE_STOPS)
_COMMAS = (*",;:،", *WIDE_COMMAS)
_ABBREVIATION = re.compile(
    r"\W*(?:(?i:mr|mrs|ms|dr|prof|sr|sra|jr|st|mt|vs|inc|ltd|approx|ca|bzw|nr|fig|vol|mme"
    r"|ave|blvd|rd|apt|ste|ext|dept|tel|sq|fl|oz|lbs?|ft|tbsp|tsp)"
    r"|Jan|Feb|Mar|Apr|Jun|Jul|Aug|Sept?|Oct|Nov|Dec|Mon|Tues?|Wed|Thu(?:rs?)?|Fri|Rs"
    r"|[^\W\d]|\d*(?:[^\W\d]{1,2}\.)+[^\W\d]|\d{1,2}:\d\d[ap]\.m)\."
)
# These write an ordinal as "3.". The words that come before one give German away in any call.
_DOTTED_ORDINALS = frozenset("cs da de et fi hr hu is lv no pl sk sl sr tr".split())
_BEFORE_AN_ORDINAL = frozenset("am im vom zum zur beim der die das den dem des bis ab".split())
_BEFORE_AN_ADDRESS = re.compile(r"(?i)mail|address|site|visit|contact|\b(?:at|to)$")
_PLAIN_ENDING = re.compile(r"[^\W\d_]{3,}(?<!www)[.!?]")
_LEADS_ON = frozenset(
    "a an the and or but of to in on at for with by from as that my your his her its our their".split()
)

# A comma ends a piece of at least this many characters. The first piece is short, as all wait for it.
_FIRST_CLAUSE = 10
_LATER_CLAUSE = 50
_LONGEST_PIECE = 160
_FEWEST_HURRIED_WORDS = 3


class ClauseSplitter:
    """Joined together, the pieces are the text without markup or actions, with their spaces in front."""

    def __init__(self, language: str | None = None) -> None:
        self._has_dotted_ordinals = language in _DOTTED_ORDINALS
        self._actions = ActionFilter()
        self._markup = MarkupFilter()
        self._words: list[Word] = []
        self._first = True

    def feed(self, text: str) -> list[str]:
        pieces = self._add_all(self._markup.feed(self._actions.feed(text)))
        # The first sentence does not wait a token to see its space. At worst, "Node.js" gets a pause.
        pending = self._markup.pending
        if self._first and _PLAIN_ENDING.fullmatch(pending) and not _ABBREVIATION.fullmatch(pending):
            so_far = " ".join(word.text for word in self._words)
            if not (pending.endswith(".") and _BEFORE_AN_ADDRESS.search(so_far)):
                pieces += self._add_all(self._markup.flush())
        return pieces

    @property
    def may_hold_a_sentence(self) -> bool:
        """Whether what is kept back ends in a stop, of which only the next word will tell the meaning."""
        last = self._markup.pending or "".join(word.text for word in self._words[-1:])
        return last.rstrip(_CLOSERS + "*_`").endswith(_STOPS)

    def release(self) -> list[str]:
        """For when that next word is long in coming."""
        return self._add_all([*self._markup.flush(), LINE_BREAK])

    def hurry(self) -> list[str]:
        """For when the listener is kept waiting: the words so far, up to the best place to stop."""
        counts = range(len(self._words), 0, -1)
        at_comma = (n for n in counts if self._ends_in_comma(n))
        elsewhere = (n for n in counts if n >= _FEWEST_HURRIED_WORDS and _can_end(self._words[n - 1].text))
        return self._cut(next(at_comma, 0) or next(elsewhere, 0))

    def flush(self) -> list[str]:
        return self._add_all(self._markup.feed(self._actions.flush())) + self.release()

    def _add_all(self, words: list[Word]) -> list[str]:
        return [piece for word in words for piece in self._add(word)]

    def _add(self, word: Word) -> list[str]:
        if word is LINE_BREAK:
            return self._cut(len(self._words))
        self._words.append(word)
        ending = word.text.rstrip(_CLOSERS)
        length = sum(len(earlier.text) + earlier.spaced for earlier in self._words)
        ends_sentence = ending.endswith(_STOPS) and not self._is_abbreviated(ending)
        is_long = length >= (_FIRST_CLAUSE if self._first else _LATER_CLAUSE)
        if ends_sentence or (is_long and self._ends_in_comma(len(self._words))):
            return self._cut(len(self._words))
        return (self.hurry() or self._cut(len(self._words))) if length >= _LONGEST_PIECE else []

    def _is_abbreviated(self, ending: str) -> bool:
        previous = self._words[-2].text if len(self._words) > 1 else ""
        if re.fullmatch(r"\W*\d{1,2}\.", ending):
            numbers_an_item = not previous or previous.endswith(":")
            return numbers_an_item or self._has_dotted_ordinals or previous.lower() in _BEFORE_AN_ORDINAL
        return bool(_ABBREVIATION.fullmatch(ending)) or (ending == "No." and previous.isalpha())

    def _ends_in_comma(self, count: int) -> bool:
        """Not the one before the year of a date."""
        ending = " ".join(word.text for word in self._words[max(0, count - 2) : count]).rstrip(_CLOSERS)
        return ending.endswith(_COMMAS) and not re.fullmatch(rf"{MONTH} \d\d?\w{{0,2}},", ending)

    def _cut(self, count: int) -> list[str]:
        if not count:
            return []
        words, self._words = self._words[:count], self._words[count:]
        piece = "".join(" " * word.spaced + word.text for word in words)
        first, self._first = self._first, False
        return [piece.lstrip() if first else piece]


def _can_end(word: str) -> bool:
    """A number may go on after a space, or have its unit there."""
    goes_on = re.search(rf"\d|^(?:{MONTH}|[A-Z]{{2,3}}|\W|[mb]illion|No\.)$", word)
    return not (goes_on or word.lower() in _LEADS_ON or _ABBREVIATION.fullmatch(word))
