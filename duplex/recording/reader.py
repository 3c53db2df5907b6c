"""Opens a recording. All of it blocks."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from duplex.errors import InputError
from duplex.media import Frame
from duplex.recording import format as stored
from duplex.recording import wav
from duplex.runtime.failures import file_errors_as

_LONGEST_HEADER = 1 << 16


@dataclass(frozen=True, eq=False)
class Recording:
    """`sound` is 16-bit frames at 24 kHz: the caller in column 0, and the agent in column 1."""

    folder: Path
    header: stored.Header
    records: list[stored.Record]
    sound: NDArray[np.int16]

    @classmethod
    def read(cls, folder: str | Path) -> Self:
        """The call may still be going on. Raises InputError, also if a later release wrote it."""
        header = read_header(folder := Path(folder))
        with file_errors_as(InputError, f"cannot read the recording '{folder}'"):
            with (log := folder / stored.EVENTS_FILE).open("rb") as lines:
                lines.readline()
                records = list(_records_in(lines, log))
            return cls(folder, header, records, wav.read(folder / stored.SOUND_FILE))

    @property
    def seconds(self) -> float:
        return len(self.sound) / wav.RATE

    @property
    def is_complete(self) -> bool:
        """False while the call goes on, and if a kill or the disk cut the recording short."""
        return any(isinstance(record, stored.Ended) for record in self.records[-1:])

    def image(self, file: str) -> Frame:
        """The picture that a record names. Raises InputError."""
        with file_errors_as(InputError, f"cannot read '{self.folder / file}'", InputError):
            return Frame((self.folder / file).read_bytes())


def read_header(folder: Path) -> stored.Header:
    """Raises InputError."""
    log = folder / stored.EVENTS_FILE
    with file_errors_as(InputError, f"cannot read the recording '{folder}'"):
        if not log.is_file():
            cause = f"it holds no {stored.EVENTS_FILE}" if folder.is_dir() else "there is no such folder"
            raise InputError(f"'{folder}' is not one call's recording: {cause}")
        with log.open("rb") as file:
            line = file.readline(_LONGEST_HEADER)
    try:
        fields = json.loads(line)
    except (ValueError, RecursionError):
        fields = None
    match fields:
        case {"format": stored.NAME, "version": int(version)} if version > stored.VERSION:
            raise InputError(
                f"'{folder}' is in version {version} of the recording format, "
                f"and this Duplex reads up to version {stored.VERSION}: upgrade Duplex"
            )
    try:
        return stored.Header.model_validate(fields)
    except ValidationError:
        raise InputError(f"'{log}' does not begin with a recording's header") from None


def _records_in(lines: Iterable[bytes], log: Path) -> Iterator[stored.Record]:
    for number, line in enumerate(lines, 2):
        try:
            fields = json.loads(line)
            if kind := stored.RECORDS.get(fields["type"]):
                yield kind.model_validate(fields)
        except (ValueError, TypeError, KeyError, RecursionError) as error:
            if line.endswith(b"\n"):  # else it is the last, and a kill cut it
                raise InputError(f"line {number} of '{log}' is damaged: {_fault(error)}") from error


def _fault(error: Exception) -> str:
    if not isinstance(error, ValidationError):
        return "it is not a JSON object with a type"
    fault = error.errors()[0]
    return f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}"
