"""Matches the names in a transcript file to recordings."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from duplex.quantize.recordings import AUDIO_SUFFIXES


class _Name(NamedTuple):
    folders: list[str]  # innermost first
    stem: str
    suffix: str


class Match(NamedTuple):
    closeness: tuple[int, bool, bool]
    files: list[Path]


class RecordingNames:
    """A name may lack its folder or extension, or be a path on the machine that it was written on."""

    def __init__(self, folder: Path, recordings: Sequence[Path]) -> None:
        self._by_stem: dict[str, list[tuple[Path, _Name, int]]] = defaultdict(list)
        for file in recordings:
            name, depth = _parse(str(file.absolute())), len(file.relative_to(folder).parts) - 1
            self._by_stem[_without_zeros(name.stem)].append((file, name, depth))

    def match(self, text: str) -> Match | None:
        """The recordings that fit `text` best. There are several if it is ambiguous."""
        name = _parse(text)
        fits = defaultdict(list)
        for file, own, depth in self._by_stem.get(_without_zeros(name.stem), ()):
            pairs = list(zip(name.folders, own.folders, strict=False))
            shared = next((place for place, (a, b) in enumerate(pairs) if a != b), len(pairs))
            if shared >= min(depth, len(name.folders)):
                # With nothing else to choose by, a name is relative to the folder.
                nearness = 2 * shared + (depth == len(name.folders))
                fits[nearness, name.stem == own.stem, name.suffix in ("", own.suffix)].append(file)
        return Match(best := max(fits), fits[best]) if fits else None


def _parse(text: str) -> _Name:
    path = PureWindowsPath(unicodedata.normalize("NFC", text).strip().casefold())  # takes / as well as \
    stem, suffix = (path.stem, path.suffix) if path.suffix in AUDIO_SUFFIXES else (path.name, "")
    return _Name([part for part in reversed(path.parent.parts) if part != ".."], stem, suffix)


def _without_zeros(stem: str) -> str:
    """Excel saves 007 as 7."""
    return stem.lstrip("0") or "0" if stem.isdigit() else stem
