"""What `duplex quantize` does without llm-compressor: recordings, the output folder and refusals."""

import errno
import json
from pathlib import Path

import av
import numpy as np
import pytest

from duplex import Audio
from duplex.errors import InputError
from duplex.quantize.output import check_output, drafting
from duplex.quantize.recordings import find_recordings, read_clips
from tests.cli.test_commands import assert_fails_in_one_line, without
from tests.support.command import run


def tone(seconds, rate=16_000):
    return (0.3 * np.sin(2 * np.pi * 440 * np.arange(int(seconds * rate)) / rate)).astype(np.float32)


def record(file, seconds=1):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(Audio(tone(seconds), 16_000).wav())
    return file


def encode(file, codec, samples, rate, layout="mono"):
    channels = np.tile(samples, (len(av.AudioLayout(layout).channels), 1))
    frame = av.AudioFrame.from_ndarray(channels, "fltp", layout)
    frame.sample_rate = rate
    with av.open(file, "w") as container:
        stream = container.add_stream(codec, rate=rate, layout=layout)
        container.mux([*stream.encode(frame), *stream.encode(None)])


def clips_in(folder, transcripts=(), most=256):
    return read_clips(find_recordings(folder), dict(transcripts), 30, most)


@pytest.mark.parametrize(
    ("name", "codec", "rate", "layout"),
    [
        ("a.WAV", "pcm_mulaw", 8000, "mono"),
        ("a.wav", "pcm_s24le", 96_000, "5.1"),
        ("a.flac", "flac", 22_050, "stereo"),
        ("a.mp3", "libmp3lame", 44_100, "stereo"),
        ("a.m4a", "aac", 48_000, "stereo"),
        ("a.opus", "libopus", 48_000, "mono"),
        ("a.webm", "libopus", 48_000, "stereo"),
        ("a.aiff", "pcm_s16be", 32_000, "stereo"),
    ],
)
def test_any_format_becomes_16_khz_mono(tmp_path, name, codec, rate, layout):
    encode(tmp_path / name, codec, tone(1, rate), rate, layout)
    (clip,) = clips_in(tmp_path)
    pitch = np.abs(np.fft.rfft(clip.audio.samples)).argmax() / clip.audio.seconds
    assert clip.audio.rate == 16_000
    assert (clip.audio.seconds, pitch) == pytest.approx((1, 440), rel=0.03)


def test_hidden_and_other_files_are_passed_over(tmp_path):
    wanted = [record(tmp_path / "a.wav"), record(tmp_path / "kim" / "b.wav")]
    record(tmp_path / ".trash" / "c.wav")
    for name in ("._a.wav", ".DS_Store", "Thumbs.db", "notes.txt"):
        (tmp_path / name).write_text("not audio")
    (tmp_path / "kim" / "again").symlink_to(tmp_path)
    assert find_recordings(tmp_path) == wanted


def test_every_bad_recording_is_named(tmp_path):
    record(tmp_path / "good.wav")
    record(tmp_path / "blip.wav", 0.01)
    (tmp_path / "empty.mp3").touch()
    (tmp_path / "text.flac").write_text("not audio")
    (tmp_path / "gone.wav").symlink_to("nowhere")
    encode(tmp_path / "nan.wav", "pcm_f32le", tone(1) * np.nan, 16_000)
    with pytest.raises(InputError) as refusal:
        clips_in(tmp_path)
    assert [file.name for file in tmp_path.iterdir() if file.name not in str(refusal.value)] == ["good.wav"]


def test_a_long_recording_is_used_whole_but_without_its_transcript(tmp_path, caplog):
    full, long = record(tmp_path / "full.wav", 30), record(tmp_path / "long.wav", 70)
    first, *parts = clips_in(tmp_path, {full: "one", long: "two"})
    assert (first.file, first.transcript) == (full, "one")
    assert sum(part.audio.seconds for part in parts) == pytest.approx(70)
    assert all(part.audio.seconds <= 30 and part.transcript is None for part in parts)
    assert "long.wav" in caplog.text and "full.wav" not in caplog.text


def test_the_clips_are_spread_over_the_recordings(tmp_path):
    for number in range(6):
        record(tmp_path / f"{number}.wav")
    assert [clip.file.stem for clip in clips_in(tmp_path, most=3)] == ["0", "2", "4"]
    record(tmp_path / "0.wav", 200)
    assert sorted(clip.file.stem for clip in clips_in(tmp_path, most=8)) == list("00012345")


@pytest.mark.parametrize("out", [".", "new", "new/deeper"])
def test_the_output_appears_whole(tmp_path, out):
    check_output(tmp_path / out)
    with drafting(tmp_path / out) as draft:
        (draft / "config.json").touch()
        assert [file for file in tmp_path.iterdir() if not file.name.startswith(".")] == []
    assert [file for file in tmp_path.rglob("*") if file.is_file()] == [tmp_path / out / "config.json"]
    assert list(tmp_path.rglob(".*")) == []


@pytest.mark.parametrize("out", [".", "new/deeper"])
@pytest.mark.parametrize(
    ("failure", "raised"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "No space"), InputError)],
)
def test_a_failure_leaves_nothing(tmp_path, out, failure, raised):
    with pytest.raises(raised), drafting(tmp_path / out) as draft:
        (draft / "config.json").touch()
        raise failure
    assert list(tmp_path.iterdir()) == []


def test_a_failure_while_filling_an_empty_folder_empties_it(tmp_path, monkeypatch):
    rename = Path.rename

    def fail_on_the_second(source, target):
        if target.parent == tmp_path and list(tmp_path.glob("*.json")):
            raise KeyboardInterrupt
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", fail_on_the_second)
    with pytest.raises(KeyboardInterrupt), drafting(tmp_path) as draft:
        (draft / "a.json").touch()
        (draft / "b.json").touch()
    assert list(tmp_path.iterdir()) == []


def test_a_folder_that_was_filled_meanwhile_is_kept(tmp_path):
    with pytest.raises(InputError, match="already holds"), drafting(tmp_path) as draft:
        (draft / "config.json").write_text("ours")
        (tmp_path / "config.json").write_text("theirs")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["theirs"]


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    configs = {
        "whisper": {"model_type": "whisper"},
        "qwen": {"model_type": "qwen2_audio"},
        "llama": {"model_type": "llama"},
        "kimi": {"architectures": ["MoonshotKimiaForCausalLM"]},
        "small": {"model_type": "whisper", "quantization_config": {"quant_method": "compressed-tensors"}},
    }
    for name, config in configs.items():
        Path(name).mkdir()
        Path(name, "config.json").write_text(json.dumps(config))
    record(Path("calls/a.wav"))
    record(Path("odd/a.wav"))
    Path("odd/prices.csv").write_text("tea,3\n")
    Path("bad").mkdir()
    Path("bad/b.wav").touch()
    Path("llmcompressor.py").write_text("raise SystemExit('llm-compressor was imported')")


async def quantize(arguments, *absent):
    """In the workspace, which it must leave as it was."""
    before = sorted(Path().rglob("*"))
    python = ("-B", *without("torch", "transformers", *absent))
    result = await run("quantize", *arguments.split(), python=python, DUPLEX_AUDIO="calls", DUPLEX_OUT="out")
    assert sorted(Path().rglob("*")) == before
    return result


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("llama", "its model_type is 'llama', and only qwen2_audio, whisper are supported"),
        ("kimi", "only qwen2_audio, whisper are supported"),
        ("small", "already quantized"),
        ("calls", "cannot read the config.json of 'calls'"),
        ("whisper --audio absent", "cannot read the folder 'absent'"),
        ("whisper --audio llama", "'llama' holds no audio files"),
        ("whisper --transcripts absent.csv", "cannot read 'absent.csv'"),
        ("whisper --out whisper", "'whisper' already holds 'config.json'"),
        ("whisper --out odd/prices.csv", "is not a folder"),
        ("whisper --out odd/prices.csv/out", "cannot write to"),
        ("whisper --out reply.wav", "DUPLEX_OUT"),
    ],
)
async def test_a_refusal_is_one_line_and_comes_before_the_model_loads(workspace, arguments, message):
    assert_fails_in_one_line(await quantize(arguments), message)


async def test_a_missing_extra_is_named(workspace):
    assert_fails_in_one_line(await quantize("qwen", "llmcompressor"), "[quantize]")


async def test_a_bad_recording_is_found_before_the_model_loads(workspace):
    status, out, err = await quantize("whisper --audio bad")
    assert (status, out) == (1, "") and err.splitlines()[-1].startswith(
        "duplex: error: cannot read 'bad/b.wav'"
    )


async def test_the_folders_transcripts_are_read_unless_turned_off(workspace):
    assert "no row of 'odd/prices.csv'" in (await quantize("whisper --audio odd"))[2]
    _, _, err = await quantize("whisper --audio odd --transcripts none")
    assert "Clips: 1, from 1 of 1 recordings, 1 s in all. With a transcript: 0." in err
