"""Opens a stranger's image file. Pillow reads metadata at any cost, so it is shown only the picture."""

import contextlib
import io
import re
import struct

from PIL import ExifTags, Image

_MOST_PIXELS = 64_000_000
_MOST_WEBP_PIXELS = 13_000_000  # Pillow copies one whole, several times, and holds every call meanwhile
_MOST_ON_A_SIDE = 1_000_000
_MOST_PNG_CHUNKS = 50_000
_MOST_JPEG_SEGMENTS = 1000
_MOST_JPEG_SCANS = 32  # each is a pass over every pixel; a progressive file has 10, or 18 in CMYK
_MOST_JPEG_TABLE_BYTES = 1 << 18
_XMP_BYTES = 1 << 18  # from a file's start

_XMP_ORIENTATION = re.compile(rb'tiff:Orientation(?:="|>)([0-9])')
_PNG, _JPEG, _EXIF = b"\x89PNG\r\n\x1a\n", b"\xff\xd8", b"Exif\0\0"
_PNG_PICTURE = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND")
_JPEG_MARKER = re.compile(rb"\xff[\xc0-\xcf\xda-\xfe]")
_JPEG_SCAN = re.compile(rb"\xff\xda\x00[\x08\x0a\x0c\x0e][\x01-\x04]")
_START_OF_SCAN, _EXIF_SEGMENT, _END_OF_IMAGE = 0xDA, 0xE1, b"\xff\xd9"
_JPEG_PICTURE = {*range(0xC0, 0xC8), *range(0xC9, 0xD0), 0xDB, 0xDD, 0xE0, 0xEE}  # sizes, tables and colors


def open_image(file: bytes) -> tuple[Image.Image, int]:
    """The image, not yet decoded, and its EXIF orientation. Raises ValueError, or what Pillow does."""
    exif, xmp = b"", file[:_XMP_BYTES]
    if file.startswith(_PNG):
        file, exif = _bare_png(file)
    elif file.startswith(_JPEG):
        file, exif = _bare_jpeg(file)
    image = Image.open(io.BytesIO(file), formats=("JPEG", "PNG", "WEBP"))
    width, height = image.size
    most = _MOST_WEBP_PIXELS if image.format == "WEBP" else _MOST_PIXELS
    if width * height > most or max(width, height) > _MOST_ON_A_SIDE:
        limit = f"{most:,} pixels for a {image.format}, and {_MOST_ON_A_SIDE:,} a side"
        raise ValueError(f"{width}x{height} is over the limit of {limit}")
    in_xmp = _XMP_ORIENTATION.search(image.info.get("xmp") or xmp)
    return image, _orientation(exif or image.info.get("exif", b"")) or (int(in_xmp[1]) if in_xmp else 1)


def _bare_png(file: bytes) -> tuple[bytes, bytes]:
    kept, exif, start = [_PNG], b"", len(_PNG)
    for _ in range(_MOST_PNG_CHUNKS):
        kind, end = file[start + 4 : start + 8], start + 12 + int.from_bytes(file[start : start + 4])
        if kind in _PNG_PICTURE:
            kept.append(file[start:end])
        elif kind == b"eXIf":
            exif = file[start + 8 : end - 4]
        if kind == b"IEND" or end >= len(file):
            return b"".join(kept), exif
        start = end
    raise ValueError(f"it is over the limit of {_MOST_PNG_CHUNKS:,} chunks")


def _bare_jpeg(file: bytes) -> tuple[bytes, bytes]:
    kept, exif, end = bytearray(_JPEG), b"", len(_JPEG)
    for _ in range(_MOST_JPEG_SEGMENTS):
        if (found := _JPEG_MARKER.search(file, end, end + _MOST_JPEG_TABLE_BYTES)) is None:
            raise ValueError("it is truncated or damaged")
        start, marker = found.start(), found[0][1]
        if marker == _START_OF_SCAN:
            scans = b"".join(file[start:].partition(_END_OF_IMAGE)[:2])  # more pictures may follow
            if _JPEG_SCAN.subn(b"", scans, _MOST_JPEG_SCANS + 1)[1] > _MOST_JPEG_SCANS:
                raise ValueError(f"it is over the limit of {_MOST_JPEG_SCANS} scans")
            return bytes(kept) + scans, exif
        end = start + 2 + max(2, int.from_bytes(file[start + 2 : start + 4]))
        if marker in _JPEG_PICTURE:
            kept += file[start:end]
        elif marker == _EXIF_SEGMENT and file.startswith(_EXIF, start + 4):
            exif = exif or file[start + 4 : end]
        if len(kept) > _MOST_JPEG_TABLE_BYTES:
            raise ValueError(f"it is over the limit of {_MOST_JPEG_TABLE_BYTES:,} bytes of tables")
    raise ValueError(f"it is over the limit of {_MOST_JPEG_SEGMENTS:,} segments")


def _orientation(exif: bytes) -> int | None:
    tiff = exif.removeprefix(_EXIF)
    order = "<" if tiff.startswith(b"II") else ">"
    with contextlib.suppress(struct.error):  # a picture is of use without it
        (directory,) = struct.unpack_from(f"{order}I", tiff, 4)
        (count,) = struct.unpack_from(f"{order}H", tiff, directory)
        for entry in range(count):
            tag, _, _, *halves = struct.unpack_from(f"{order}HHIHH", tiff, directory + 2 + 12 * entry)
            if tag == ExifTags.Base.Orientation:
                return int(halves[0] or halves[1])  # some write it as 32 bits
    return None
