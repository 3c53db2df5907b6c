"""Finds markers in streamed text, however it is split."""

import re
from collections.abc import Iterable


class Marker(str):
    """A piece that is one of the markers, and not text."""


class MarkerSplitter:
    def __init__(self, markers: Iterable[str]) -> None:
        markers = list(markers)
        self._marker = re.compile(f"({'|'.join(map(re.escape, markers))})")
        self._beginnings = {marker[:length] for marker in markers for length in range(1, len(marker))}
        self._longest = max(map(len, markers))
        self.held = ""  # an ending that could begin a marker

    def feed(self, text: str) -> list[str]:
        """Text and Markers, in order. An ending that could begin a marker waits for more."""
        *settled, rest = self._marker.split(self.held + text)
        endings = (rest[start:] for start in range(max(0, len(rest) - self._longest), len(rest)))
        self.held = next((ending for ending in endings if ending in self._beginnings), "")
        pieces = [*settled, rest.removesuffix(self.held)]
        return [Marker(piece) if index % 2 else piece for index, piece in enumerate(pieces) if piece]

    def flush(self) -> list[str]:
        """At the end of the text. More than one character of a marker is a marker that was cut off."""
        held, self.held = self.held, ""
        return [held] if len(held) == 1 else []
