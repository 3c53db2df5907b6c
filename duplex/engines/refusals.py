"""Tells apart the refusals that a smaller prompt would cure. Servers say which only in prose."""

import re

from duplex.errors import ContextOverflowError, MediaLimitError, ModelError

_OVERFLOW = re.compile(
    r"maximum context length|maximum model length|context[ _](size|window|length)|prompt is too long", re.I
)
_MEDIA = re.compile(
    r"at most \d+ (image|audio)|too many (image|audio)|not a multimodal|(does not|doesn't) support "
    r"(image|vision|audio|multimodal)|(image|audio)( input|_url)? is (not|only) supported"
    r"|only supports one image|missing data required for image",
    re.I,
)


def classify(message: str) -> ModelError:
    if _OVERFLOW.search(message):
        return ContextOverflowError(message)
    return MediaLimitError(message) if _MEDIA.search(message) else ModelError(message)
