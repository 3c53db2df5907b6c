"""The model's three forms of output: read as they stream, and written back for its history."""

import re
from enum import Enum

from duplex import literal
from duplex.markers import Marker, MarkerSplitter

SILENCE, RESPONSE, DELEGATION = "</silence>", "</response>", "</delegation>"
_DELEGATIONS = (DELEGATION, "<delegation>")
_ENDS = (SILENCE, "<|im_end|>", "<|im_start|>", "<|endoftext|>")  # special tokens are not skipped
_IMITATION = re.compile(r"<(?=/?(?:silence|response|delegation)>)|\[(?=User Query|Query@|Response@)")


class Action(Enum):
    SILENCE = "silence"
    RESPONSE = "response"
    DELEGATE = "delegate"


class OutputParser:
    """The earliest marker decides. Unmarked text is speech, but waits, since a marker may yet follow."""

    def __init__(self) -> None:
        self.speech = ""
        self.finished = False
        self._question: str | None = None
        self._splitter = MarkerSplitter((RESPONSE, *_DELEGATIONS, *_ENDS))
        self._unsaid = ""
        self._marked = self._over = False

    @property
    def question(self) -> str:
        return (self._question or "").strip()

    @property
    def action(self) -> Action:
        return Action.DELEGATE if self.question else Action.RESPONSE if self.speech else Action.SILENCE

    def feed(self, text: str) -> None:
        """`speech` grows by what is now safe to voice."""
        for piece in self._splitter.feed(text):
            self._read(piece)

    def finish(self) -> None:
        for piece in self._splitter.flush():
            self._read(piece)
        self._say_what_is_held()
        self.finished = True

    def _read(self, piece: str) -> None:
        if self._over:
            return
        if isinstance(piece, Marker):
            self._obey(piece)
        elif self._question is not None:
            self._question += piece
        else:
            self._unsaid += piece
        if self._marked:
            self._say_what_is_held()

    def _obey(self, marker: str) -> None:
        if not self._marked and marker in (SILENCE, RESPONSE):
            self._unsaid = ""
        elif marker == RESPONSE and self._question is None and self.speech[-1:].strip():
            self._unsaid += " "  # or the text on its two sides could join into a marker
        self._marked, self._over = True, marker in _ENDS
        if marker in _DELEGATIONS and self._question is None:
            self._question = ""

    def _say_what_is_held(self) -> None:
        self.speech, self._unsaid = (self.speech + self._unsaid).lstrip(), ""


def write_output(said: str, delegated: str) -> str:
    if delegated:
        return " ".join(filter(None, (RESPONSE, plain(said), DELEGATION, plain(delegated))))
    return f"{RESPONSE} {plain(said)}" if said else SILENCE


def plain(text: str) -> str:
    """`text`, unable to pass for one of the model's markers or headings."""
    return _IMITATION.sub("\\g<0>\u200b", literal(text))
