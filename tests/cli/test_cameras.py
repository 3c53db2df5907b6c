"""The list of cameras, as people write and save it."""

import pytest

from duplex import SetupError
from duplex.cli.watch.cameras import Camera, read_cameras
from duplex.cli.watch.home_assistant import discovery

LIST = (
    '[hall]\nsource = "hall.mp4"\nwatch.in = "Quelqu\'un entre"\n\n["Côté/+#"]\nsource = 0\nwatch = "A car"\n'
)


@pytest.mark.parametrize(
    "saved", [LIST.encode(), LIST.replace("\n", "\r\n").encode("utf-8-sig"), LIST.strip().encode()]
)
def test_it_is_read_however_it_was_saved(tmp_path, saved):
    (tmp_path / "c.toml").write_bytes(saved)
    assert read_cameras(tmp_path / "c.toml") == [
        Camera("hall", str(tmp_path / "hall.mp4"), {"in": "Quelqu'un entre"}),
        Camera("Côté/+#", "0", {"1": "A car"}),
    ]


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (b"", "0 cameras"),
        (LIST.encode("utf-16"), "UTF-8"),
        (LIST.encode("cp1252"), "UTF-8"),
        (LIST.replace('"hall.mp4"', "“hall.mp4”").encode(), "curly quotes"),
        (b'source = "rtsp://a:secret@b"', "is no table"),
        (b'[a]\nsource = "rtsp://a:secret@b"', "needs 1 to 8 instructions"),
        (b'[a]\nurl = "rtsp://a:secret@b"', "the key 'url'"),
        (b'[a]\nwatch = "x"', "needs a source"),
        (b'[a]\nsource = "C:\\new\\test.mp4"\nwatch = "x"', "write a \\\\ as"),
        (b'[a]\nsource = "b"\nwatch.c = 3', "needs words for 'c'"),
    ],
)
def test_a_wrong_one_is_refused_with_its_cause_and_no_password(tmp_path, saved, cause):
    (tmp_path / "c.toml").write_bytes(saved)
    with pytest.raises(SetupError, match=cause) as refusal:
        read_cameras(tmp_path / "c.toml")
    assert "secret" not in str(refusal.value)


def test_no_name_gets_into_a_topic_as_it_is_or_shares_one():
    topics = [
        each.topic
        for name in ("a/b", "a+b", "a_b", "门")
        for each in discovery(Camera(name, "", {name: "x"}), "s")
    ]
    assert len(set(topics)) == 8 and all(
        each.isascii() and each.count("/") == 4 and "+" not in each for each in topics
    )
