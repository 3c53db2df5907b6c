"""Sound and pictures from the outside."""

import gc
import io

import av
import numpy as np
import psutil
import pytest
from PIL import Image

from duplex import Audio, Frame, InputError
from duplex.media.audio import Resampler
from duplex.media.pcm import PcmDecoder, encode
from tests.support.fakes import pitch, tone


def write_tone(path, codec, rate, layout):
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, rate=rate, layout=layout)
        samples = np.stack([tone(1, rate)] * stream.layout.nb_channels)
        frame = av.AudioFrame.from_ndarray(samples, "fltp", layout)
        frame.sample_rate, frame.pts = rate, 0
        container.mux(stream.encode(frame) + stream.encode(None))


@pytest.mark.parametrize(
    ("name", "codec", "rate", "layout"),
    [
        ("a.wav", "pcm_u8", 8000, "mono"),
        ("a.wav", "pcm_s24le", 96_000, "5.1"),
        ("a.wav", "pcm_f32le", 44_100, "stereo"),
        ("a.wav", "pcm_mulaw", 8000, "mono"),
        ("a b é.flac", "flac", 22_050, "stereo"),
        ("a.mp3", "mp3", 44_100, "stereo"),
        ("a.m4a", "aac", 48_000, "stereo"),
        ("a.webm", "libopus", 48_000, "mono"),
    ],
)
def test_audio_files_keep_their_pitch_length_and_level(tmp_path, name, codec, rate, layout):
    write_tone(tmp_path / name, codec, rate, layout)
    audio = Audio.read(tmp_path / name)
    assert audio.seconds == pytest.approx(1, abs=0.05) and pitch(audio) == pytest.approx(440, abs=2)
    assert audio.samples.std() == pytest.approx(0.35, abs=0.03)


@pytest.mark.parametrize("content", [None, b"", b"plain words", Audio(np.zeros(0), 8000).wav()])
def test_a_file_with_no_audio_is_named_in_the_error(tmp_path, content):
    if content is not None:
        (tmp_path / "bad.wav").write_bytes(content)
    with pytest.raises(InputError, match=r"bad\.wav"):
        Audio.read(tmp_path / "bad.wav")


@pytest.mark.parametrize(("law", "codec"), [("pcmu", "pcm_mulaw"), ("pcma", "pcm_alaw")])
def test_g711_agrees_with_ffmpeg_on_every_code(law, codec):
    decoder, codes = av.CodecContext.create(codec, "r"), bytes(range(256))
    decoder.sample_rate, decoder.layout = 8000, "mono"
    levels = PcmDecoder().decode(codes, law)
    np.testing.assert_array_equal(levels * 32768, decoder.decode(av.Packet(codes))[0].to_ndarray()[0])
    np.testing.assert_array_equal(PcmDecoder().decode(encode(Audio(levels, 8000), law), law), levels)


def test_loud_samples_clip_and_do_not_wrap():
    assert Audio(np.array([2.0, -2.0]), 8000).pcm16() == np.array([32767, -32768], "<i2").tobytes()


def saved(image, kind, **options):
    image.save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("mode", "color", "kind", "expected"),
    [
        ("RGB", "red", "JPEG", (255, 0, 0)),
        ("CMYK", (0, 255, 255, 0), "JPEG", (255, 0, 0)),
        ("RGB", "red", "WEBP", (255, 0, 0)),
        ("RGBA", (0, 0, 0, 0), "PNG", (255, 255, 255)),
        ("L", 90, "PNG", (90, 90, 90)),
        ("I;16", 90 * 256, "PNG", (90, 90, 90)),
    ],
)
def test_pictures_become_rgb_as_a_person_sees_them(mode, color, kind, expected):
    frame = Frame(saved(Image.new(mode, (16, 8), color), kind))
    assert frame.image.getpixel((4, 4)) == pytest.approx(expected, abs=3)


def test_a_phone_photo_is_turned_upright_and_scaled_down():
    (exif := Image.Exif())[0x0112] = 6
    assert Frame(saved(Image.new("RGB", (4000, 2000)), "JPEG", exif=exif)).image.size == (768, 1536)


async def test_a_compact_copy_keeps_the_picture_its_shape_and_its_time():
    small = await Frame(Image.new("RGB", (400, 200), "red"), 3).compact(5000)
    assert (small.size, small.image.size, small.time) == ((100, 50), (100, 50), 3)
    assert Frame(small.jpeg).image.getpixel((4, 4)) == pytest.approx((255, 0, 0), abs=3)


def test_a_frame_does_not_share_its_callers_buffer():
    frame = Frame(pixels := np.zeros((4, 4, 3), np.uint8))
    pixels[:] = 255
    assert frame.image.getpixel((0, 0)) == (0, 0, 0)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: b"words", "not a JPEG, PNG or WebP"),
        (lambda: saved(Image.new("RGB", (8, 8)), "TIFF"), "not a JPEG, PNG or WebP"),
        (lambda: saved(Image.effect_noise((64, 64), 50), "PNG")[:900], "truncated"),
        (lambda: saved(Image.new("1", (9000, 9000)), "PNG"), "over the limit"),
        (lambda: np.zeros((4, 4, 3)), "uint8"),
        (lambda: "photo.jpg", "not str"),
    ],
)
def test_a_bad_picture_names_its_fault(make, cause):
    with pytest.raises(InputError, match=cause):
        Frame(make())


def test_resampling_and_decoding_start_no_threads():
    gc.disable()
    try:
        before, sound = psutil.Process().num_threads(), Audio(tone(0.1, 24_000), 24_000)
        resamplers = [Resampler(16_000) for _ in range(20)]
        assert all(len(resampler.push(Audio.read(sound.wav()))) for resampler in resamplers)
        assert psutil.Process().num_threads() <= before
    finally:
        gc.enable()
