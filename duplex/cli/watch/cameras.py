"""The cameras to watch: one from the command line, or several from a TOML file."""

import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from duplex.errors import SetupError
from duplex.runtime.toml_files import read_toml
from duplex.session.watches import LONGEST_INSTRUCTION, LONGEST_NAME, MOST_WATCHES
from duplex.transports.video.source import VideoSource

_MOST_CAMERAS = 32
_ADVICE = (
    'each camera is a table, such as [hall], with source = "..." and watch.NAME = "..."; write a \\ as \\\\'
)


@dataclass(frozen=True)
class Camera:
    """`name` is None for one from the command line. `watches` are its instructions, by name."""

    name: str | None
    source: str = field(repr=False)
    watches: Mapping[str, str]


def read_cameras(file: Path) -> list[Camera]:
    """Raises SetupError, whose message holds no source, as that may have a password."""
    tables = read_toml(file := file.expanduser(), "cameras", _ADVICE)
    if not 0 < len(tables) <= _MOST_CAMERAS:
        raise SetupError(f"'{file}' has {len(tables)} cameras, and needs 1 to {_MOST_CAMERAS}: {_ADVICE}")
    cameras = []
    for name, table in tables.items():
        try:
            cameras.append(_camera(_name(name), table, file.parent))
        except ValueError as error:
            raise SetupError(f"in '{file}', the camera {name!r} {error}") from None
    return cameras


def _camera(name: str, table: object, folder: Path) -> Camera:
    if not isinstance(table, dict):
        raise ValueError(f"is no table: {_ADVICE}")
    if unknown := set(table) - {"source", "watch"}:
        raise ValueError(f"has the key {min(unknown)!r}, and takes only 'source' and 'watch'")
    source, watches = table.get("source"), table.get("watch")
    if type(source) not in (str, int) or not (source := str(source).strip()):
        raise ValueError("needs a source: a file, a URL or a camera's number")
    if not source.isprintable():
        raise ValueError("has a source with a character that cannot be seen; write a \\ as \\\\")
    watches = {"1": watches} if isinstance(watches, str) else watches
    if not (isinstance(watches, dict) and 0 < len(watches) <= MOST_WATCHES):
        raise ValueError(f'needs 1 to {MOST_WATCHES} instructions, each as watch.NAME = "..."')
    for key, text in watches.items():
        if not (isinstance(text, str) and 0 < len(text.strip()) <= LONGEST_INSTRUCTION):
            raise ValueError(f"needs words for {key!r}, of at most {LONGEST_INSTRUCTION:,} characters")
    if VideoSource(source).is_file and not source.startswith("file://"):
        source = str(folder / Path(source).expanduser())
    return Camera(name, source, {_name(key): text for key, text in watches.items()})


def _name(key: str) -> str:
    if not (0 < len(key) <= LONGEST_NAME and key.isprintable() and key == key.strip()):
        raise ValueError(
            f"has the name {key!r}: use 1 to {LONGEST_NAME} plain characters, with no space around"
        )
    return unicodedata.normalize("NFC", key)
