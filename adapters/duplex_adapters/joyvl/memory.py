"""What JoyVL remembers: the chunk's ticks, summaries of chunks, blocks of summaries, and questions."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from duplex_adapters.joyvl.layouts import Tick
from duplex_adapters.joyvl.output import plain
from duplex_adapters.tokens import clip, text_tokens

_SUMMARIES_PER_BLOCK = 5
_MOST_BLOCKS = 15
_MOST_QUERIES = 32
_RESPONSES_PER_QUERY = 6
_PATIENCE_S = 3.0
_NOTE_TOKENS = 400
_LINE_TOKENS = 200
# A new summary changes the prompt's start, and so costs the cache. Later than this, it waits a chunk.
_YOUNG_CHUNK_TICKS = 8


@dataclass(eq=False)
class Note:
    """A stretch of the video in words. `text` is a stand-in until the model has written it."""

    start: float
    end: float
    text: str

    def __str__(self) -> str:
        return f"<{self.start:.1f}-{self.end:.1f} seconds>\n{plain(clip(self.text, _NOTE_TOKENS))}"


Sources = Sequence[Tick] | Sequence[Note]  # what a note is written from


@dataclass
class _Exchange:
    number: int
    query: str
    responses: deque[str] = field(default_factory=lambda: deque(maxlen=_RESPONSES_PER_QUERY))

    def __str__(self) -> str:
        return "\n".join([f"#{self.number} {self.query}", *self.responses])


class Memory:
    """`tokens` bounds the history, whose oldest parts give way."""

    def __init__(self, tokens: int) -> None:
        self.tokens = tokens
        self.chunk: list[Tick] = []
        self.query: str | None = None
        self._asked_at = 0.0
        self.opening_query: str | None = None
        self._summaries: list[Note] = []
        self._blocks: deque[Note] = deque(maxlen=_MOST_BLOCKS)
        self._exchanges: deque[_Exchange] = deque(maxlen=_MOST_QUERIES)
        self._opening_video = self._opening_questions = ""

    @property
    def frames_in_chunk(self) -> int:
        return sum(len(tick.frames) for tick in self.chunk)

    def query_is_spent(self, time: float) -> bool:
        """It was answered, or has met only silence for a while."""
        return bool(self._exchanges and self._exchanges[-1].responses) or time >= self._asked_at + _PATIENCE_S

    @property
    def history(self) -> str:
        return "\n\n".join(filter(None, (self._video(), self._questions())))

    @property
    def opening_history(self) -> str:
        """The history when the chunk began."""
        return "\n\n".join(filter(None, (self._opening_video, self._opening_questions)))

    def record(self, tick: Tick) -> None:
        self.chunk.append(tick)
        if tick.query:
            number = self._exchanges[-1].number + 1 if self._exchanges else 1
            self._exchanges.append(_Exchange(number, _line("Query", tick.time, tick.query)))
            self.query, self._asked_at = tick.query, tick.time
        if tick.said and self._exchanges:
            self._exchanges[-1].responses.append(_line("Response", tick.time, tick.said))

    def cut_short(self, heard: str) -> None:
        """The user stopped a remark after the words `heard`."""
        for index, tick in reversed(list(enumerate(self.chunk))):
            if heard and tick.said.startswith(heard):
                self.chunk[index] = replace(tick, said=heard)
                whole = _line("Response", tick.time, tick.said)
                for lines in (each.responses for each in self._exchanges if whole in each.responses):
                    lines[lines.index(whole)] = _line("Response", tick.time, heard)
                return

    def withdraw(self, asked: Tick) -> None:
        """The answer to that tick never reached the user, who is to be answered afresh."""
        for index, tick in reversed(list(enumerate(self.chunk))):
            if tick.said and (tick.time, tick.query) == (asked.time, asked.query):
                self.chunk[index] = Tick(tick.time, tick.frames)
                break
        line = _line("Query", asked.time, asked.query or "")
        if exchange := next((each for each in reversed(self._exchanges) if each.query == line), None):
            self._exchanges.remove(exchange)

    def roll_over(self) -> list[tuple[Note, Sources]]:
        """Empties the chunk. Returns the new notes, for the model to write."""
        ticks, self.chunk = self.chunk, []
        unwritten: list[tuple[Note, Sources]] = []
        if any(tick.frames for tick in ticks):
            said = " ".join(tick.said for tick in ticks if tick.said)
            note = Note(ticks[0].time, ticks[-1].time, f"You said: {said}" if said else "You said nothing.")
            unwritten.append((note, ticks))
            if len(merged := self._summaries) == _SUMMARIES_PER_BLOCK:
                self._blocks.append(Note(merged[0].start, merged[-1].end, " ".join(n.text for n in merged)))
                self._summaries = []
                unwritten.append((self._blocks[-1], merged))
            self._summaries.append(note)
        self._opening_video, self._opening_questions = self._video(), self._questions()
        self.opening_query = self.query
        return unwritten

    def note_written(self) -> None:
        if len(self.chunk) < _YOUNG_CHUNK_TICKS:
            self._opening_video = self._video()

    def _video(self) -> str:
        return _section("[Video History]", [*self._blocks, *self._summaries], self.tokens * 2 // 3)

    def _questions(self) -> str:
        return _section("[Q&A History]", list(self._exchanges), self.tokens // 3)


def _line(kind: str, time: float, text: str) -> str:
    return f"[{kind}@{time:.1f} seconds] {plain(clip(' '.join(text.split()), _LINE_TOKENS))}"


def _section(heading: str, entries: Sequence[object], tokens: int) -> str:
    kept: list[str] = []
    for text in map(str, reversed(entries)):
        if kept and text_tokens(text) > tokens:
            break
        kept.insert(0, clip(text, tokens))
        tokens -= text_tokens(text)
    return "\n".join([heading, *kept]) if kept else ""
