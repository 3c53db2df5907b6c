"""Tells apart the refusals that a smaller prompt would cure. Servers say which only in prose."""

import re
from collections.abc import Collection

from duplex.errors import ContextOverflowError, MediaLimitError, ModelError

_OVERFLOW = re.compile(
    r"maximum context length|maximum model length|context[ _](size|window|length)|prompt is too long"
    r"|max_(completion_)?tokens\W* is too large",
    re.I,
)
_MEDIA = re.compile(
    r"at most \d+ (image|audio)|too many (image|audio)|not a multimodal|(does not|doesn't) support "
    r"(image|vision|audio|multimodal)|(image|audio)( input|_url)? is (not|only) supported"
    r"|only supports one image|missing data required for image|vision add-on is not loaded",
    re.I,
)


class RefusalError(ModelError):
    """Another wording of the request might be taken. `fields` are those that it could do without."""

    def __init__(self, message: str, fields: Collection[str]) -> None:
        super().__init__(message)
        self.fields = fields


def classify(message: str, fields: Collection[str] = ()) -> ModelError:
    if _OVERFLOW.search(message):
        return ContextOverflowError(message)
    return MediaLimitError(message) if _MEDIA.search(message) else RefusalError(message, fields)
