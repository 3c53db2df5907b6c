"""`version_1/` is from the first release that recorded. Every release must open it: never remake it."""

import shutil

import pytest

from duplex import Audio, InputError
from duplex.recording import Recording
from duplex.recording.changes import compare
from duplex.recording.wav import AGENT, CALLER
from tests.support.fakes import tone
from tests.support.recorded import SAMPLE, records, sounds


@pytest.fixture
def log(tmp_path):
    return shutil.copytree(SAMPLE, tmp_path / "call") / "events.jsonl"


def test_version_1_opens():
    recording = Recording.read(SAMPLE)
    assert (recording.header.version, recording.is_complete) == (1, True)
    assert [change.lines for change in compare(recording.records, recording.records)] == [
        ["  sent: [picture] <b>Look.</b>"],
        ["  heard: The weather?", '  tool: weather {"city": "Paris"}', "  said: It is wet."],
    ]
    assert sounds(recording, CALLER)[-1, 1] < sounds(recording, AGENT)[0, 0]
    assert recording.image(records(recording, "alert")[0].file).size == (192, 144)
    assert len(recording.records) == len((SAMPLE / "events.jsonl").read_text().splitlines()) - 1


def test_a_log_that_was_cut_anywhere_opens_with_its_whole_lines(log):
    whole = log.read_bytes()
    for size in range(whole.index(b"\n") + 1, len(whole) - 1, 37):
        log.write_bytes(whole[:size])
        recording = Recording.read(log.parent)
        assert len(recording.records) == whole[: size + 1].count(b"\n") - 1 and not recording.is_complete


def test_records_and_fields_that_a_later_release_adds_are_skipped(log):
    log.write_text(log.read_text().replace('{"t": ', '{"mood": 1, "t": ') + '{"t": 9, "type": "applause"}\n')
    assert Recording.read(log.parent).records == Recording.read(SAMPLE).records


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"version": 1', '"version": 2', "is in version 2 .* reads up to version 1: upgrade"),
        ("duplex-recording", "other", "does not begin with a recording's header"),
        ('{"format"', "format", "does not begin with a recording's header"),
        ('{"t": ', "[", "line 2 .* is not a JSON object"),
        ('"role": "user"', '"role": 5', r"line \d+ .* is damaged: item.role"),
        ("image-0001.jpg", "../image-0001.jpg", r"is damaged: item.content.1.image.file"),
    ],
)
def test_a_log_that_cannot_be_read_is_refused_with_the_cause(log, old, new, cause):
    log.write_text(log.read_text().replace(old, new, 1))
    with pytest.raises(InputError, match=cause):
        Recording.read(log.parent)


def test_what_is_no_recording_is_refused_with_the_cause(log):
    (log.parent / "call.wav").write_bytes(Audio(tone(1, 8000), 8000).wav())
    causes = {
        log.parent: "not the 16-bit stereo",
        log.parents[1]: "holds no events.jsonl",
        log: "no such folder",
    }
    for folder, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            Recording.read(folder)
