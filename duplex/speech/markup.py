"""Turns streamed Markdown into the words that a person would read aloud."""

import re
from dataclasses import dataclass

WIDE_STOPS = "。！？"
WIDE_COMMAS = "，、；："

_LONGEST_WORD = 160
_LINE_MARKER = re.compile(r"[-+*•>]|#{1,6}")
_RULE_OR_FENCE = re.compile(r"[-=_*:|]{3,}|(```|~~~)[\w+#-]*")
_EMOJI = (
    "\U0001f000-\U0001faff\u2600-\u27bf\u2b00-\u2bff\u231a\u231b\u23e9-\u23fa"
    "\ufe0f\u20e3\U000e0020-\U000e007f"  # and the invisible marks that modify them
)
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\]\((?:[^()]|\([^()]*\))*\)?", ""),  # a link's target
        (r"<?https?://(?:www\.)?([\w.-]*\w)(?:[!-~]*[\w/=])?>?", r"\1"),  # of an address, only its host
        (r"</?(?:b|i|u|p|br|em|strong|code|li|ul|ol|sub|sup)/?>", " "),
        (r"(?<=\d)\*(?=\d)", "×"),
        (r"(?<=[^\W_])_+(?=[^\W_])|\|", " "),
        (rf"!?\[|\]|[*_`\\]|~~|[{_EMOJI}]\u200d?", ""),
    )
]


@dataclass(frozen=True)
class Word:
    text: str  # empty for a line break
    spaced: bool  # whether white space came before it


LINE_BREAK = Word("", spaced=True)


class MarkupFilter:
    """Gives out each word once its end is known, however the text was split on its way here."""

    def __init__(self) -> None:
        self.pending = ""  # the start of a word whose end has not come
        self._spaced = False
        self._at_line_start = True

    def feed(self, text: str) -> list[Word]:
        words: list[Word] = []
        for character in text:
            if character.isspace():
                words += self.flush()
                self._spaced = True
                if character == "\n":
                    self._at_line_start = True
                    words.append(LINE_BREAK)
            else:
                self.pending += character
                too_long = len(self.pending) >= _LONGEST_WORD * (10 if "://" in self.pending else 1)
                if character in WIDE_STOPS + WIDE_COMMAS or too_long:
                    words += self.flush()
        return words

    def flush(self) -> list[Word]:
        raw, self.pending = self.pending, ""
        if not raw or _RULE_OR_FENCE.fullmatch(raw) or (self._at_line_start and _LINE_MARKER.fullmatch(raw)):
            return []
        self._at_line_start = False
        raw = "×" if raw == "*" and self._spaced else raw
        for pattern, replacement in _REWRITES:
            raw = pattern.sub(replacement, raw)
        if not (text := " ".join(raw.split())):
            return []
        # Punctuation that a removed emoji left behind belongs to the word before it.
        word, self._spaced = Word(text, self._spaced and text.strip(".,!?") != ""), False
        return [word]
