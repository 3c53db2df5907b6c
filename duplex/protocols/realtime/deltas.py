"""From a turn's words so far, which may be revised, to deltas, which can only add."""

import difflib
import re

from duplex.turns.phrases import UNSPACED, words_in

_WORD = re.compile(rf"[{UNSPACED}]|[^\s{UNSPACED}]+")
_PUNCTUATION = " .,;:!?…-—。，、！？।"
_MOST_TURNS = 32


class Deltas:
    def __init__(self) -> None:
        self._covered: dict[str, str] = {}  # by item: the text that its deltas stand for

    def advance(self, item_id: str, so_far: str) -> str:
        """The next delta, or "". Punctuation waits for the word after it, as it is often taken back."""
        so_far = so_far.rstrip(_PUNCTUATION)
        if delta := self.rest(item_id, so_far):
            self._covered[item_id] = so_far
            if len(self._covered) > _MOST_TURNS:
                del self._covered[next(iter(self._covered))]
        return delta

    def rest(self, item_id: str, text: str) -> str:
        """What no delta has covered. It changes nothing, so a resumed call gets the same messages again."""
        covered = self._covered.get(item_id, "")
        if text.startswith(covered):
            return text[len(covered) :]
        old, new = _words(covered), _words(text)
        matcher = difflib.SequenceMatcher(None, _spellings(old), _spellings(new), autojunk=False)
        *matches, _ = matcher.get_matching_blocks()
        # Past the last words that agree, each old word is taken to have been revised into one new one.
        known = len(old) + (matches[-1].b - matches[-1].a if matches else 0)
        return text[new[known - 1].end() :] if 0 < known < len(new) else ""


def _words(text: str) -> list[re.Match[str]]:
    return [word for word in _WORD.finditer(text) if words_in(word[0])]


def _spellings(words: list[re.Match[str]]) -> list[str]:
    return ["".join(words_in(word[0])) for word in words]
