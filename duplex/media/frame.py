"""A picture: one frame of a video, or a still image."""

import base64
import functools
import io
import math
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from duplex.errors import InputError, describe
from duplex.media.display import as_displayed
from duplex.media.image_files import open_image
from duplex.runtime.lanes import MEDIA_LANE

Picture = Image.Image | NDArray[Any] | bytes | av.VideoFrame

_LONGEST_SIDE = 1536
_BAND_ROWS = 16


class Frame:
    """An upright RGB picture, scaled down to at most 1,536 pixels a side.

    `picture` is a PIL image, a uint8 array (height, width, RGB), or the bytes of a JPEG, PNG or WebP
    file, which are read at once; or a PyAV frame, which is converted only if it is used. `time` is its
    place in the video, in seconds. Raises InputError if the picture is none of these, is damaged, or is
    a file of over 64 million pixels (a WebP, 13 million), or if `time` is negative.

    Engines cache their work by frame, so give them the same object for the same picture.
    """

    def __init__(self, picture: Picture, time: float | None = None) -> None:
        if time is not None and not 0 <= time < math.inf:
            raise InputError(f"a frame's time must be 0 or more seconds, not {time}")
        try:
            self._source = picture if isinstance(picture, av.VideoFrame) else _read(picture)
        except UnidentifiedImageError as error:
            raise InputError("the image is not a JPEG, PNG or WebP file") from error
        except (OSError, ValueError, TypeError, SyntaxError, Image.DecompressionBombError) as error:
            raise InputError(f"the image cannot be read: {describe(error)}") from error
        self.time = time

    @property
    def image(self) -> Image.Image:
        """Others may hold the same one: copy it before you draw on it."""
        if isinstance(source := self._source, av.VideoFrame):
            self._source = source = _normalize(as_displayed(source))
        return source

    @property
    def size(self) -> tuple[int, int]:
        """Width and height, after turning and scaling."""
        return self.image.size

    @functools.cached_property
    def jpeg(self) -> bytes:
        """The bytes of a JPEG file, encoded on first use."""
        self.image.save(buffer := io.BytesIO(), "JPEG", quality=90)
        return buffer.getvalue()

    @functools.cached_property
    def data_url(self) -> str:
        """`jpeg` as a `data:` URL."""
        return "data:image/jpeg;base64," + base64.b64encode(self.jpeg).decode()

    async def compact(self, most_pixels: int) -> "Frame":
        """A copy of at most `most_pixels`, held as JPEG, for keeping many."""
        return await MEDIA_LANE.run(lambda: _CompactFrame(self, most_pixels))

    def __repr__(self) -> str:
        return f"Frame({self._source.width}x{self._source.height}, time={self.time})"


class _CompactFrame(Frame):
    def __init__(self, whole: Frame, most_pixels: int) -> None:
        width, height = whole.size
        scale = min(1.0, math.sqrt(most_pixels / (width * height)))
        self._size = (max(1, int(width * scale)), max(1, int(height * scale)))
        self.time = whole.time
        self.jpeg = Frame(whole.image.resize(self._size, reducing_gap=2.0)).jpeg

    @property
    def image(self) -> Image.Image:
        return Image.open(io.BytesIO(self.jpeg)).convert("RGB")

    @property
    def size(self) -> tuple[int, int]:
        return self._size

    def __repr__(self) -> str:
        return f"Frame({self._size[0]}x{self._size[1]}, time={self.time})"


def _read(picture: Picture) -> Image.Image:
    if isinstance(picture, Image.Image):
        picture.load()  # which turns a TIFF upright, and drops its tag
        return _normalize(picture, picture.getexif().get(ExifTags.Base.Orientation, 1))
    if isinstance(picture, np.ndarray):
        if picture.dtype != np.uint8:
            raise TypeError(f"an array must be uint8, not {picture.dtype}")
        return _normalize(Image.fromarray(picture))
    if not isinstance(picture, bytes):
        raise TypeError(f"expected a PIL image, an array or bytes, not {type(picture).__name__}")
    image, orientation = open_image(picture)
    image.draft("RGB", (_LONGEST_SIDE, _LONGEST_SIDE))
    return _normalize(image, orientation)


def _normalize(image: Image.Image, orientation: int = 1) -> Image.Image:
    """A copy, so the caller may reuse its buffer."""
    if not image.width or not image.height:
        raise ValueError("it is empty")
    factor = max(image.size) // _LONGEST_SIDE
    image = _reduced(image, factor) if factor > 1 else _as_rgb(image)
    image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    image.info.clear()
    image.getexif()[ExifTags.Base.Orientation] = orientation
    ImageOps.exif_transpose(image, in_place=True)
    return image


def _reduced(image: Image.Image, factor: int) -> Image.Image:
    """Band by band, as each whole copy of a large picture takes hundreds of megabytes."""
    width, height = image.size
    small, rows = Image.new("RGB", (-(-width // factor), -(-height // factor))), factor * _BAND_ROWS
    for top in range(0, height, rows):
        band = image.crop((0, top, width, min(top + rows, height)))
        small.paste(_as_rgb(band).reduce(factor), (0, top // factor))
    return small


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # 16-bit gray, which a plain conversion clips to white
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:  # dark text on a clear background would turn all black
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
