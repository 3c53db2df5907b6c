"""Cuts streamed text into the pieces that are synthesized one at a time."""

import re

from duplex.speech.markup import LINE_BREAK, WIDE_COMMAS, WIDE_STOPS, MarkupFilter, Word

_CLOSERS = "\"'”’»)"
_STOPS = (*".!?…।؟", *WIDE_STOPS)
_COMMAS = (*",;:،", *WIDE_COMMAS)
_ABBREVIATION = re.compile(
    r"\W*(?:(?i:mr|mrs|ms|dr|prof|sr|sra|jr|st|mt|vs|inc|ltd|approx|ca|bzw|nr|fig|vol|mme)"
    r"|[^\W\d]|(?:[^\W\d]{1,2}\.)+[^\W\d]|\d{1,2})\."
)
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
    """Joined together, the pieces are the text without its markup, with their spaces in front."""

    def __init__(self) -> None:
        self._markup = MarkupFilter()
        self._words: list[Word] = []
        self._first = True

    def feed(self, text: str) -> list[str]:
        pieces = [piece for word in self._markup.feed(text) for piece in self._add(word)]
        # The first sentence does not wait a token to see its space. At worst, "Node.js" gets a pause.
        pending = self._markup.pending
        if self._first and _PLAIN_ENDING.fullmatch(pending) and not _ABBREVIATION.fullmatch(pending):
            pieces += [piece for word in self._markup.flush() for piece in self._add(word)]
        return pieces

    def hurry(self) -> list[str]:
        """For when the listener is kept waiting: the words so far, up to the best place to stop."""
        counts = range(len(self._words), 0, -1)
        at_comma = (n for n in counts if self._words[n - 1].text.endswith(_COMMAS))
        elsewhere = (n for n in counts if n >= _FEWEST_HURRIED_WORDS and _can_end(self._words[n - 1].text))
        return self._cut(next(at_comma, 0) or next(elsewhere, 0))

    def flush(self) -> list[str]:
        return [piece for word in (*self._markup.flush(), LINE_BREAK) for piece in self._add(word)]

    def _add(self, word: Word) -> list[str]:
        if word is LINE_BREAK:
            return self._cut(len(self._words))
        self._words.append(word)
        ending = word.text.rstrip(_CLOSERS)
        length = sum(len(earlier.text) + earlier.spaced for earlier in self._words)
        ends_sentence = ending.endswith(_STOPS) and not _ABBREVIATION.fullmatch(ending)
        ends_clause = ending.endswith(_COMMAS) and length >= (_FIRST_CLAUSE if self._first else _LATER_CLAUSE)
        if ends_sentence or ends_clause:
            return self._cut(len(self._words))
        return (self.hurry() or self._cut(len(self._words))) if length >= _LONGEST_PIECE else []

    def _cut(self, count: int) -> list[str]:
        if not count:
            return []
        words, self._words = self._words[:count], self._words[count:]
        piece = "".join(" " * word.spaced + word.text for word in words)
        first, self._first = self._first, False
        return [piece.lstrip() if first else piece]


def _can_end(word: str) -> bool:
    """A number may go on after a space, or have its unit there."""
    return not (word[-1].isdigit() or word.lower() in _LEADS_ON or _ABBREVIATION.fullmatch(word))
