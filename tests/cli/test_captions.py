"""What `duplex talk` shows of the user's words, on a terminal and in a pipe."""

import io

import pytest

from duplex.cli.captions import Captions


class Screen(io.StringIO):
    def __init__(self, is_terminal):
        super().__init__()
        self.isatty = lambda: is_terminal

    @property
    def lines(self):
        return [line.rpartition("\r\x1b[K")[2] for line in self.getvalue().split("\n")]


@pytest.fixture
def show(monkeypatch):
    def show(is_terminal=True):
        monkeypatch.setenv("COLUMNS", "24")
        monkeypatch.setattr("sys.stdout", screen := Screen(is_terminal))
        return Captions(), screen

    return show


@pytest.mark.parametrize(("transcript", "lines"), [("Two to Rome.", ["You: Two to Rome.", ""]), ("", [""])])
def test_a_draft_grows_and_the_transcript_replaces_it(show, transcript, lines):
    captions, screen = show()
    captions.add_to_turn("a", "To")
    captions.add_to_turn("a", " to\x07\nRome")
    assert screen.lines == ["You: To to Rome"]
    captions.end_turn("a", transcript)
    assert screen.lines == lines


def test_a_pipe_gets_only_whole_lines(show):
    captions, screen = show(is_terminal=False)
    captions.add_to_turn("a", "To")
    captions.end_turn("a", "Two.")
    captions.add_to_turn("b", "And")
    captions.make_way()
    assert screen.getvalue() == "You: Two.\n"


@pytest.mark.parametrize(
    ("words", "shown"),
    [("one two three four five six", "…ree four five six"), ("一二三四五六七八九十", "…三四五六七八九十")],
)
def test_a_long_draft_shows_its_end_and_does_not_wrap(show, words, shown):
    captions, screen = show()
    captions.add_to_turn("a", words)
    assert screen.lines == [f"You: {shown}"]


def test_a_draft_stays_below_replies_and_late_transcripts(show):
    captions, screen = show()
    captions.add_to_turn("b", "Wait")
    captions.end_turn("a", "Tell me.")
    assert screen.lines == ["You: Tell me.", "You: Wait"]
    captions.add_to_reply("Once")
    captions.add_to_turn("b", " now")
    captions.end_reply(" [interrupted]")
    assert screen.lines == ["You: Tell me.", "Agent: Once [interrupted]", "You: Wait now"]
    captions.make_way()
    assert screen.lines[2:] == [""]
