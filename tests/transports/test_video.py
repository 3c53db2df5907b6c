"""Reading video as phones and cameras write it."""

import random
from pathlib import Path

import numpy as np
import pytest

from benchmarks.clips import load_clips
from duplex import InputError
from duplex.runtime.endpoint import origin_of
from duplex.transports.video.source import VideoSource
from tests.support.scenes import has_visitor, record, room


def sample(file, period=1.0):
    source = VideoSource(str(file))
    source.open()
    try:
        return list(source.sampled(period))
    finally:
        source.close()


def entered_at(frames):
    return [frame.time for frame in frames if has_visitor(frame)]


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.mp4", "libx264"),
        ("b c:é.MOV", "libx265"),
        ("a.webm", "libvpx"),
        ("a.ts", "libx264"),
        ("a.mkv", "ffv1"),
    ],
)
def test_each_second_gets_the_picture_that_is_showing_at_a_variable_rate(tmp_path, name, codec):
    times = [0, 0.03, 0.05, 0.9, 1.7, 1.75, 5.2, 5.25, 5.3, 6.4]
    frames = sample(record(tmp_path / name, lambda t: room(1.7 <= t < 5), times, codec))
    assert [frame.time for frame in frames][:7] == [0, 1, 2, 3, 4, 5, 6] and entered_at(frames) == [
        2,
        3,
        4,
        5,
    ]


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_a_rotated_or_mirrored_video_is_as_a_player_shows_it(tmp_path, turns, mirrored):
    shown = room(1, at=10)
    stored = np.rot90(np.fliplr(shown) if mirrored else shown, -turns)
    file = record(tmp_path / "a.mp4", lambda t: stored, [0, 1], rotation=90 * turns, mirrored=mirrored)
    assert np.abs(np.asarray(sample(file)[0].image) - shown.astype(int)).mean() < 6


def test_pixels_are_made_square(tmp_path):
    assert sample(record(tmp_path / "a.mp4", lambda t: room()[:, ::2], [0], aspect=2))[0].size == (192, 144)


def test_a_jump_in_a_transport_stream_is_no_time(tmp_path):
    parts = [
        record(tmp_path / f"{start}.ts", lambda t: room(t > 9), start + np.arange(0, 3, 0.1))
        for start in (0, 9000)
    ]
    (tmp_path / "all.ts").write_bytes(b"".join(Path(part).read_bytes() for part in parts))
    frames = sample(tmp_path / "all.ts")
    assert len(frames) <= 7 and entered_at(frames)[0] == 3


@pytest.mark.parametrize(("pix_fmt", "width"), [("yuv444p", 191), ("yuv420p10le", 190)])
def test_odd_sizes_and_deep_color(tmp_path, pix_fmt, width):
    file = record(tmp_path / "a.mp4", lambda t: room(1)[: width - 48, :width], [0], pix_fmt=pix_fmt)
    (frame,) = sample(file)
    assert frame.size == (width, width - 48) and has_visitor(frame)


def test_a_damaged_or_cut_file_gives_what_it_has(tmp_path, caplog):
    file = Path(
        record(
            tmp_path / "a.mkv",
            lambda t: room(1, at=int(t * 7)),
            np.arange(0, 20, 0.2),
            "mjpeg",
            0,
            "yuvj420p",
        )
    )
    data = bytearray(file.read_bytes())
    data[len(data) // 4 : len(data) // 4 + 300] = random.Random(0).randbytes(300)
    file.write_bytes(data[: len(data) // 2])
    assert 8 <= len(sample(file)) <= 11 and "ends at" in caplog.text


def test_an_unreadable_source_names_its_cause(tmp_path):
    (tmp_path / "text.mp4").write_text("not a video")
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "notes.txt").write_text("Some notes.\n" * 99)
    for source, cause in [
        (tmp_path / "missing.mp4", "No such file"),
        (tmp_path, "directory"),
        (tmp_path / "text.mp4", "not a video"),
        (tmp_path / "empty.mp4", "not a video"),
        (load_clips()["quiz_00"].path, "has no video"),
        (tmp_path / "notes.txt", "has no video"),
        ("~nobody-here/a.mp4", "No such file"),
        ("me:hidden@cam/live", "open cam: No such file"),
        ("/dev/video987", "No such file"),
        ("ftp://127.0.0.1:9/a.mp4", "must begin with"),
    ]:
        with pytest.raises(InputError, match=cause):
            sample(source)


@pytest.mark.parametrize(
    "rest",
    [
        "me:hidden@cam:554/live",
        "me:hid@hidden/#hidden?@cam:554",
        "cam:554/user=me&password=hidden",
        "cam:554?token=hidden@hidden",
        "cam:554/a?token=hidden",
        "me:hidden?x=1@cam:554/live",
        "cam:554/hooks/a@hidden",
    ],
)
def test_no_part_of_a_url_but_its_host_is_shown(rest):
    assert origin_of(f"rtsp://{rest}") in ("rtsp://cam:554", "rtsp://…")
