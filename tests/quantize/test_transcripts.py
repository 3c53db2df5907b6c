"""Transcript files as people save them."""

import json
import unicodedata

import pytest

from duplex.errors import InputError
from duplex.quantize.transcripts import find_transcripts, read_transcripts

SAID = {"a.wav": "Hello, café – “yes”", "b.mp3": "No; thanks"}
A, B = SAID.values()
PLAIN = f'file,text\na.wav,"{A}"\nb.mp3,{B}\n'


@pytest.fixture
def read(tmp_path):
    def transcripts(content, recordings=tuple(SAID)):
        folder, file = tmp_path / "calls", tmp_path / "said.csv"
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        found = read_transcripts(file, folder, [folder / name for name in recordings])
        return {path.relative_to(folder).as_posix(): text for path, text in found.items()}

    return transcripts


def json_lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends(read, encoding, newline):
    assert read(PLAIN.replace("\n", newline).encode(encoding)) == SAID


@pytest.mark.parametrize(
    "content",
    [
        f'file;text\na.wav;{A}\nb.mp3;"{B}"',
        f'sep=;\nFile Name;Transcription\na.wav;{A}\n;\n\nb.mp3;"{B}"\n',
        f"client_id\tpath\tsentence\tup_votes\n7\ta.wav\t{A}\t2\n8\tb.mp3\t{B}\t1\n",
        f"a|{A}|{A.lower()}\nb|{B}|{B.lower()}\n",
        f'a.wav,"{A}"\nb.mp3,{B}\n',
        f'"{A}",a.wav,,\n{B},b.mp3,,\n',
        f'a.wav,1.5,"{A}"\nb.mp3,2,{B}\n',
        f'Datei;Inhalt\na;{A}\nb;"{B}"\n',
        f'Calls of May,,\n\n,text,audio_path\n0,"{A}",a.wav\n1,{B},b.mp3\n',
        f'file, text \n a.wav , "{A}" \n b.mp3 , {B}\n',
        f"file,text\na.wav,{A}\nb.mp3,{B}\n",
        f"file,text,,\na.wav,{A},\nb.mp3,{B},,\n",
        f'file,text\na.wav,"{A.replace(" ", chr(10))}"\nb.mp3,{B}\nb.mp3,{B}\n',
        f'file,text\nC:\\Users\\Kim\\calls\\A.WAV,"{A}"\n/data/clips/b.flac,{B}\n',
        json_lines(
            {"audio_filepath": "./a.wav", "duration": 1.5, "text": A}, {"audio_filepath": "b", "text": B}
        ),
        json_lines({"audio": {"path": "a.wav"}, "sentence": A}, {"sentence": B, "audio": {"path": "b.mp3"}}),
        json_lines({"file": "a.wav", "text": A}, {"file_name": "b.mp3", "transcript": B}),
        json.dumps([{"file": name, "text": text} for name, text in SAID.items()], indent=2),
    ],
)
def test_layouts(read, content):
    assert read(content) == SAID


def test_quotation_marks_between_tabs_need_not_pair_up(read):
    assert read('path\tsentence\na.wav\t"Go," she said\nb.mp3\t"No\n') == {
        "a.wav": '"Go," she said',
        "b.mp3": '"No',
    }


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("kim/1.wav,one\nlee/1.wav,two", {"kim/1.wav": "one", "lee/1.wav": "two"}),
        ("1.wav,one\nlee\\1,two", {"1.wav": "one", "lee/1.wav": "two"}),
        ("2.wav,one", {"kim/2.wav": "one"}),
        ("x.wav,one\nx.mp3,two", {"x.wav": "one", "x.mp3": "two"}),
        ("7,one\n10,two", {"007.wav": "one", "010.wav": "two"}),
        ("take.2,one", {"take.2.wav": "one"}),
        ("café.wav,one", {unicodedata.normalize("NFD", "café.wav"): "one"}),
        ("other/1.wav,two\ncalls/1.wav,one", {"1.wav": "one"}),
        ("id,file,text\n1,2.wav,one\n2,1.wav,two", {"2.wav": "one", "1.wav": "two"}),
        ("file,text\naudio.wav,text\ntext.wav,audio", {"audio.wav": "text", "text.wav": "audio"}),
        ("yes.wav,yes\nno.wav,no", {"yes.wav": "yes", "no.wav": "no"}),
    ],
)
def test_names(read, content, expected):
    assert read(content, expected) == expected


def test_rows_without_a_recording_are_named_and_skipped(read, caplog):
    content = "file,text\nlee/1.wav,two\nkim/1.wav,one\nkim/2.wav,\n"
    assert read(content, ["kim/1.wav", "kim/2.wav"]) == {"kim/1.wav": "one"}
    assert "'lee/1.wav' (line 2)" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no row of"),
        ("file,text\nc.wav,Hi\n", "no row of"),
        ("a.wav\nb.mp3\n", "cannot tell which column"),
        ("file,speaker\na.wav,kim\n", "cannot tell which column"),
        ("a.wav,1.5\n", "cannot tell which column"),
        ('# calls\n{"file": "a.wav", "text": "Hi"}', "line 1: not valid JSON"),
        ("a.wav,kim,Hi\n", "cannot tell which column"),
        ('{"file": "a.wav", "who": "kim", "said": "Hi"}', "cannot tell which column"),
        ("file,text,who\na.wav,Hi, there,kim\n", "line 2: more cells"),
        ('file,text\na.wav,"Hi\nb.mp3,No\n', "line 2: the quotation marks"),
        ("a.wav,Hi\na,Bye\n", "lines 1 and 2: two transcripts"),
        ("1.wav,Hi\n", "line 1: '1.wav' fits"),
        ('{"file": "a.wav", "text": "Hi"}\n\n{"file": "b.mp3", "te', "line 3: not valid JSON"),
        ('{"file": "a.wav", "text": "Hi"}\n7\n', "line 2: not a JSON object"),
        (b"PK\x03\x04\x14\x00\x00\x00\xff", "not a text file"),
    ],
)
def test_what_cannot_be_read_for_sure_is_refused(read, content, message):
    with pytest.raises(InputError, match=message) as refusal:
        read(content, [*SAID, "kim/1.wav", "lee/1.wav"])
    assert "said.csv" in str(refusal.value)


def test_the_folders_own_file_is_found_if_there_is_just_one(tmp_path):
    assert find_transcripts(tmp_path) is None
    for name in ("metadata.CSV", "._metadata.csv", "notes.txt"):
        (tmp_path / name).touch()
    assert find_transcripts(tmp_path) == tmp_path / "metadata.CSV"
    (tmp_path / "more.jsonl").touch()
    with pytest.raises(InputError, match="choose one with --transcripts"):
        find_transcripts(tmp_path)


@pytest.mark.parametrize(
    ("content", "first", "second"),
    [
        ("a.wav,It costs 1,000\nb.mp3,No", "It costs 1,000", "No"),
        ("file,text\na.wav,Only 1,000 dollars, sir\nb.mp3,No", "Only 1,000 dollars, sir", "No"),
        ('a.wav\t"Hello there\nb.mp3\tand goodbye"', '"Hello there', 'and goodbye"'),
        ('{"a.wav": "Hello", "b.mp3": "there"}', "Hello", "there"),
    ],
)
def test_no_text_is_cut_or_given_to_another_recording(read, content, first, second):
    assert read(content) == {"a.wav": first, "b.mp3": second}
