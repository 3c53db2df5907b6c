"""Image files that are small, and cost a careless reader much."""

import io
import struct
import zlib

from PIL import Image


def saved(image, kind, **options):
    image.save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


def chunk(kind, data=b""):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png_with(chunks):
    file = saved(Image.new("RGB", (16, 8), "red"), "PNG")
    return file[:33] + chunks + file[33:]


def clear_png(width, height):
    packer, rows = zlib.compressobj(1), min(height, max(1, 100_000 // width))
    band = bytes((1 + 4 * width) * rows)
    pixels = b"".join(packer.compress(band) for _ in range(-(-height // rows))) + packer.flush()
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 6, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", pixels) + chunk(b"IEND")


def segment(marker, data=b""):
    return bytes([0xFF, marker]) + struct.pack(">H", len(data) + 2) + data


def jpeg_with(segments):
    file = saved(Image.new("RGB", (16, 8), "red"), "JPEG")
    return file[:2] + segments + file[2:]


def jpeg_of_scans(side, count):
    file = saved(Image.new("L", (side, side)), "JPEG", progressive=True)
    return file[:-2] + file[file.rindex(b"\xff\xda") : -2] * count + file[-2:]


def overlapping_exif(tags, size):
    """It says that the picture is on its side, and each further tag claims the whole block as its value."""
    entries = [struct.pack("<HHII", 0x0112, 3, 1, 6)]
    entries += [struct.pack("<HHII", 0x1000 + tag, 7, size - 8, 8) for tag in range(tags)]
    return (b"II*\0" + struct.pack("<IH", 8, len(entries)) + b"".join(entries)).ljust(size, b"\0")


def jpeg_with_exif(exif):
    pieces = (exif[start : start + 65_000] for start in range(0, len(exif), 65_000))
    return jpeg_with(b"".join(segment(0xE1, b"Exif\0\0" + piece) for piece in pieces))


def animation(kind, frames):
    first, *rest = (Image.new("RGB", (16, 8), "blue" if index % 2 else "red") for index in range(frames))
    return saved(first, kind, save_all=True, append_images=rest, lossless=True)
