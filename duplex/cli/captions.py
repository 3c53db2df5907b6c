"""Both sides of a live call, as lines of text."""

import shutil
import sys
import unicodedata

import click

from duplex.cli.process import printable

_ERASE_LINE = "\r\x1b[K"


class Captions:
    """A line for each turn. A reply's line grows as its words are spoken.

    On a terminal, the last line is a draft of what the user is saying, while no reply is using it.
    """

    def __init__(self) -> None:
        self._reply = self._shown = self._draft = ""
        self._turn_id: str | None = None
        self._is_drawn = False

    def add_to_turn(self, item_id: str | None, text: str) -> None:
        self._draft = self._draft + text if item_id == self._turn_id else text
        self._turn_id = item_id
        self._draw_draft()

    def end_turn(self, item_id: str | None, transcript: str) -> None:
        if item_id == self._turn_id:
            self._draft = ""
        if line := _one_line(transcript):
            self.make_way()
            click.echo(f"You: {line}")
        self._draw_draft()

    def add_to_reply(self, text: str) -> None:
        self._reply += text
        if words := _one_line(self._reply):
            self._erase_draft()
            line = f"Agent: {words}"
            click.echo(line.removeprefix(self._shown), nl=False)
            self._shown = line

    def end_reply(self, note: str) -> None:
        self.make_way(note)
        self._draw_draft()

    def make_way(self, note: str = "") -> None:
        """Leaves the cursor on an empty line."""
        self._erase_draft()
        if self._shown:
            click.echo(note)
        self._reply = self._shown = ""

    def _draw_draft(self) -> None:
        self._erase_draft()
        if (words := _one_line(self._draft)) and not self._shown and sys.stdout.isatty():
            # A line that wrapped could not be erased.
            room = shutil.get_terminal_size().columns - len("You: ") - 1
            click.echo(f"You: {_end_of(words, room)}", nl=False)
            self._is_drawn = True

    def _erase_draft(self) -> None:
        if self._is_drawn:
            click.echo(_ERASE_LINE, nl=False)
            self._is_drawn = False


def _one_line(text: str) -> str:
    return " ".join(printable(text).split())


def _end_of(text: str, columns: int) -> str:
    for index in reversed(range(len(text))):
        columns -= 2 if unicodedata.east_asian_width(text[index]) in "WF" else 1
        if columns < 1:
            return "…" + text[index + 1 :]
    return text
