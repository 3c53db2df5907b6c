"""A decoded video frame as a player would show it."""

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from PIL import Image


def as_displayed(frame: av.VideoFrame, pixel_aspect: float = 1.0) -> Image.Image:
    """Stretched to square pixels, then turned and mirrored as its display matrix says."""
    width = max(1, round(frame.width * pixel_aspect))
    # With a converter of its own, as two threads may be here at once.
    pixels = VideoReformatter().reformat(frame, width=width, format="rgb24").to_ndarray()
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is not None:
        x_to_x, x_to_y, _, y_to_x, y_to_y, *_ = np.frombuffer(bytes(matrix), np.int32).tolist()
        down, across = y_to_y, x_to_x
        if abs(x_to_y) > abs(x_to_x):
            pixels, down, across = pixels.swapaxes(0, 1), x_to_y, y_to_x
        pixels = pixels[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1]
    return Image.fromarray(pixels)
