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
_EMAIL = re.compile(r"(?<![\w.%+-])_*([^\W_][\w.%+-]{0,63}@[\w-]{1,63}\.[\w.-]{0,120}[^\W_])")
_KEYPAD = re.compile(r"(?i)(?:dial|press|enter|hit|tap|key|wähl|drück|marqu|puls|appu|compos)")
_STAR_KEY = re.compile(r"""[("'“‘]?(?:\*\*|`)?\\?(\*[\d#*]{0,12}?)(?:\*\*|`)?([)"'”’]?[.,;:!?]?)""")
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\]\((?:[^()]|\([^()]*\))*\)?", ""),  # a link's target
        # Of an address, only its host, and a path that is short enough to say.
        (r"<?https?://(?:www\.)?([\w.-]*\w(?:/[a-z-]{1,20}){1,2})/?>?(?=\W{0,3}$)", r"\1"),
        (r"<?https?://(?:www\.)?([\w.-]*\w)(?:[!-~]*[\w/=])?>?", r"\1"),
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
        self._previous = ""
        self._tells_of_keys = False  # whether the sentence so far is about a keypad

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
        if not (text := self._star_in(raw) or _without_markup(raw)):
            return []
        self._previous = text
        self._tells_of_keys = (self._tells_of_keys or bool(_KEYPAD.match(text))) and text[-1] not in ".!?"
        # Punctuation that a removed emoji left behind belongs to the word before it.
        word, self._spaced = Word(text, self._spaced and text.strip(".,!?") != ""), False
        return [word]

    def _star_in(self, raw: str) -> str | None:
        """An asterisk that is no emphasis is a telephone's key, or a product of two numbers."""
        if raw == "*":
            return "×" if re.search(r"[\d)]$", self._previous) and not self._tells_of_keys else raw
        if not (key := _STAR_KEY.fullmatch(raw)) or re.search(r"\d\*+$", key[1]):
            return None
        if key[1] == "*" or ((self._tells_of_keys or key[1].endswith("#")) and key[1][1] != "*"):
            return re.sub(r"[*`\\].*", "", raw) + key[1] + key[2]
        return None


def _without_markup(raw: str) -> str:
    plain = raw.replace("\\_", "_")
    email = _EMAIL.search(plain)
    if not email or re.search(r"://|\]\(", before := plain[: email.start()]):
        return _rewritten(raw)
    # Its underscores are no markup.
    return (
        _rewritten(before.removesuffix("<")) + email[1] + _rewritten(plain[email.end() :].removeprefix(">"))
    )


def _rewritten(raw: str) -> str:
    for pattern, replacement in _REWRITES:
        raw = pattern.sub(replacement, raw)
    return " ".join(raw.split())
