"""Messages and images of a legal size, made to cost the server much time or memory."""

import io
import json
import random
import struct
import tracemalloc
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

from duplex import Frame, InputError
from duplex.protocols.realtime.parse import BadEventError, parse, parse_settings
from tests.support import costly_images as costly
from tests.support.costly_images import saved
from tests.support.virtual_time import in_virtual_time
from tests.support.wire import Wire

MOST_STRUCTURE = 200_000
MANY = 1_000_000


def ignored(value):
    return f'{{"type":"input_audio_buffer.clear","x":{value}}}'


def session(schema):
    return f'{{"tools":[{{"name":"f","parameters":{{"x":{schema}}}}}]}}'


def update(schema):
    return f'{{"type":"session.update","session":{session(schema)}}}'


def request(schema):
    return f'{{"type":"response.create","response":{session(schema)}}}'


FLOODS = {
    "numbers": lambda: f"[{'1,' * MANY}1]",
    "lists": lambda: f"[{'[],' * MANY}1]",
    "strings": lambda: json.dumps(["\\"] * MANY),
    "keys": lambda: json.dumps(dict.fromkeys(range(MANY // 5), 1)),
    "long numbers": lambda: json.dumps([10**4000] * 200),
    "depth": lambda: "[" * MANY,
}


@pytest.mark.parametrize("flood", FLOODS)
@pytest.mark.parametrize(
    ("read", "wrap"), [(parse, ignored), (parse, lambda x: update(x).encode()), (parse_settings, session)]
)
def test_a_flood_of_values_is_refused_before_any_is_built(read, wrap, flood):
    message = wrap(FLOODS[flood]())
    tracemalloc.start()
    try:
        with pytest.raises(BadEventError, match=r"too many values.*200,000"):
            read(message)
        assert tracemalloc.get_traced_memory()[1] < 4_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("seed", range(8))
def test_the_limit_is_exact_whatever_the_strings_hold(seed):
    chance = random.Random(seed)
    texts = ["".join(chance.choices('\\\\\\"",[{é', k=60_000)) for _ in range(6)]

    def with_structure(count):
        zeros, odd = divmod(count - len('{"":"","":[]}') - len('"",') * len(texts) - 1, 2)
        return ignored(json.dumps([*texts, *[0] * zeros, 10**odd], ensure_ascii=seed % 2))

    assert parse(with_structure(MOST_STRUCTURE)).type == "input_audio_buffer.clear"
    with pytest.raises(BadEventError, match="too many values"):
        parse(with_structure(MOST_STRUCTURE + 1))


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (lambda: ignored("[" * 201 + "]" * 201), "nested over 200 deep"),
        (lambda: ignored("9" * 5000), "number out of range"),
        (lambda: ignored(FLOODS["numbers"]()), "too many values"),
        (lambda: update("NaN"), "not finite"),
        (lambda: request("[1e999]"), "not finite"),
        (lambda: update(json.dumps("a" * MANY)), "1,000,000 characters"),
        (lambda: request(json.dumps("a" * MANY)), "1,000,000 characters"),
    ],
)
@in_virtual_time
async def test_the_client_is_told_the_limit_and_its_call_goes_on(message, cause):
    async with Wire() as wire:
        await wire.call.receive(message())
        await wire.ask()
        assert (await wire.until("response.done"))["response"]["status"] == "completed"
    (error,) = wire.errors
    assert error["type"] == "invalid_request_error" and cause in error["message"]


@pytest.mark.parametrize("schema", ["9" * 5000, "[" * 5000, "NaN", '"\\ud800"', '"\ud800"'], ids=range(5))
def test_settings_that_come_alone_are_refused_as_an_event_is(schema):
    with pytest.raises(BadEventError):
        parse_settings(session(schema))


@in_virtual_time
async def test_large_and_deep_tools_are_taken():
    field = {"type": "string", "description": "What it is for, at some length."}
    schema = {"type": "object", "properties": {f"field_{number}": field for number in range(80)}}
    tools = [{"type": "function", "name": f"tool_{number}", "parameters": schema} for number in range(128)]
    async with Wire() as wire:
        assert len((await wire.update(tools=tools))["tools"]) == 128
        await wire.call.receive(update("[" * 190 + "]" * 190))
        await wire.ask()
        assert (await wire.until("response.done"))["response"]["status"] == "completed"
    assert not wire.errors


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: costly.clear_png(1, 1_000_001), "1,000,000 a side"),
        (lambda: costly.clear_png(1_000_001, 1), "1,000,000 a side"),
        (lambda: saved(Image.new("1", (8001, 8000)), "PNG"), "64,000,000 pixels"),
        (lambda: saved(Image.new("RGB", (7600, 7600)), "WEBP", lossless=True, method=0), "13,000,000 pixels"),
        (lambda: saved(Image.new("RGB", (3606, 3606)), "WEBP", method=0), "13,000,000 pixels"),
        (lambda: costly.png_with(costly.chunk(b"prVt") * 50_000), "50,000 chunks"),
        (lambda: costly.jpeg_with(costly.segment(0xE5) * 1000), "1,000 segments"),
        (lambda: costly.jpeg_with(costly.segment(0xDB, bytes(65_000)) * 5), "bytes of tables"),
        (lambda: costly.jpeg_with(b"\xff" * MANY), "damaged"),
        (lambda: costly.jpeg_of_scans(64, 32), "32 scans"),
    ],
)
def test_a_costly_image_is_refused_with_its_limit(make, cause):
    with pytest.raises(InputError, match=cause):
        Frame(make())


RED, XMP = Image.new("RGB", (16, 8), "red"), b'<rdf:Description tiff:Orientation="6"/>'
INFLATING = zlib.compress(bytes(2 * MANY))
EXIF = costly.overlapping_exif(tags=1000, size=200_000)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("make", "size"),
    [
        (lambda: costly.png_with(costly.chunk(b"iCCP", b"a\0\0" + INFLATING) * 100), (16, 8)),
        (lambda: costly.png_with(costly.chunk(b"zTXt", b"a\0\0" + INFLATING) * 100), (16, 8)),
        (lambda: costly.png_with(costly.chunk(b"eXIf", EXIF)), (8, 16)),
        (lambda: costly.png_with(costly.chunk(b"eXIf", b"II*\0\xff")), (16, 8)),
        (lambda: costly.jpeg_with_exif(EXIF), (8, 16)),
        (lambda: saved(Image.new("RGB", (16, 8), "red"), "WEBP", exif=EXIF), (8, 16)),
        (lambda: saved(RED, "JPEG", xmp=XMP), (8, 16)),
        (lambda: saved(RED, "WEBP", xmp=XMP), (8, 16)),
        (lambda: costly.png_with(costly.chunk(b"iTXt", b"XML:com.adobe.xmp\0\0\0\0\0" + XMP)), (8, 16)),
        (lambda: costly.jpeg_with_exif(b"MM\0*" + struct.pack(">IHHHIII", 8, 1, 274, 4, 1, 6, 0)), (8, 16)),
        (lambda: saved(RED, "MPO", save_all=True, append_images=[RED] * 9, progressive=True), (16, 8)),
        (lambda: costly.animation("PNG", 300), (16, 8)),
        (lambda: costly.animation("WEBP", 300), (16, 8)),
    ],
)
def test_only_the_first_picture_and_its_orientation_are_read(make, size):
    frame = Frame(make())
    assert frame.size == size and frame.image.getpixel((4, 4)) == pytest.approx((255, 0, 0), abs=3)


@pytest.mark.parametrize("orientation", range(10))
@pytest.mark.parametrize(("kind", "order"), [("JPEG", "<"), ("PNG", ">"), ("WEBP", "<")])
def test_every_orientation_is_turned_as_pillow_turns_it(kind, order, orientation):
    (exif := Image.Exif()).update({0x010F: "A maker", 0x0112: orientation})
    exif.endian = order
    file = saved(Image.effect_noise((24, 16), 60).convert("RGB"), kind, exif=exif, progressive=True)
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(file))).convert("RGB")
    for picture in (file, Image.open(io.BytesIO(file))):
        np.testing.assert_array_equal(Frame(picture).image, upright)


@pytest.mark.parametrize("mode", ["L", "P"])
def test_a_large_picture_is_scaled_in_bands_with_no_seam(mode):
    image = Image.linear_gradient("L").resize((301, 4703)).point(lambda level: max(level, 1))
    image.paste(0, (0, 0, 100, 4703))
    pixels = np.asarray(Frame(saved(image.convert(mode), "PNG", transparency=0)).image).astype(int)
    assert pixels.shape[0] == 1536 and (pixels[:, :25] == 255).all()
    assert np.abs(pixels[:, -1, 0] - np.linspace(0, 255, 1536)).max() < 4
