"""What is said in each recording, from a CSV or JSON Lines file."""

import logging
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from duplex.errors import InputError
from duplex.quantize.names import Match, RecordingNames
from duplex.quantize.recordings import some_of
from duplex.quantize.tables import Row, Table, read_table

logger = logging.getLogger(__name__)

_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson")
# Both in order of preference, and without spaces or punctuation.
_FILE_COLUMNS = (
    "file filename filepath path audio audiofile audiofilename audiofilepath audiopath "
    "wav wavfile wavfilename wavpath recording clip name id"
).split()
_TEXT_COLUMNS = (
    "transcript transcription transcripts text sentence normalizedtext rawtext utterance caption words"
).split()


def find_transcripts(folder: Path) -> Path | None:
    """The folder's own transcript file."""
    files = sorted(
        file
        for file in folder.iterdir()
        if file.suffix.lower() in _SUFFIXES and not file.name.startswith((".", "~$"))
    )
    if len(files) > 1:
        names = some_of([f"'{file.name}'" for file in files])
        raise InputError(f"'{folder}' holds {names}: choose one with --transcripts")
    return files[0] if files else None


def read_transcripts(file: Path, folder: Path, recordings: Sequence[Path]) -> dict[Path, str]:
    names = RecordingNames(folder, recordings)
    table = read_table(file, lambda cell: names.match(cell) is not None)
    entries: list[tuple[Match, int, str]] = []
    unmatched = []
    for line, name, text in _entries(file, table, names):
        if not (match := names.match(name)):
            unmatched.append(f"{name!r} (line {line})")
        elif len(match.files) > 1:
            files = some_of([f"'{each}'" for each in match.files])
            raise InputError(f"'{file}', line {line}: {name!r} fits {files}: give its folder and extension")
        elif text:
            entries.append((match, line, text))
    if unmatched:
        logger.warning("In '%s', but not among the recordings: %s", file, some_of(unmatched))

    closest: dict[Path, tuple[Match, int, str]] = {}
    for match, line, text in sorted(entries, key=lambda entry: entry[0].closeness, reverse=True):
        first_match, first_line, first_text = closest.setdefault(match.files[0], (match, line, text))
        if first_match == match and first_text != text:
            raise InputError(
                f"'{file}', lines {first_line} and {line}: two transcripts of '{match.files[0]}'"
            )
    return {recording: text for recording, (_, _, text) in closest.items()}


def _entries(file: Path, table: Table, names: RecordingNames) -> Iterator[tuple[int, str, str]]:
    """Each row's line, file name and text."""
    header, rows = _split_header(file, table.rows, names)
    file_columns, text_columns = (
        [header.index(label) for label in labels if label in header]
        for labels in (_FILE_COLUMNS, _TEXT_COLUMNS)
    )
    columns = [*file_columns, *range(max(len(row.cells) for row in table.rows))]
    file_column = max(
        (column for column in dict.fromkeys(columns) if column not in text_columns),
        key=lambda column: sum(bool(names.match(_first(row, [column]))) for row in rows),
        default=0,
    )
    if not (text_columns := text_columns if header else _unlabeled(rows, file_column, table.delimiter)):
        raise InputError(
            f"cannot tell which column of '{file}' holds the transcripts: "
            f"name the columns 'file' and 'text', {'in a header row' if table.delimiter else 'as keys'}"
        )
    width = len(header) or max(min(len(row.cells) for row in rows), text_columns[0] + 1)
    is_last = text_columns == [width - 1]
    for row in rows:
        text, extra = _first(row, text_columns), [cell for cell in row.cells[width:] if cell.strip()]
        if extra and table.delimiter and header and not is_last:
            raise InputError(f"'{file}', line {row.line}: more cells than the header has: quote the text")
        for cell in extra if is_last else ():  # a typed file seldom quotes its commas
            is_thousands = text[-1:].isdigit() and re.match(r"\d{3}\b", cell)
            text += table.delimiter + ("" if is_thousands else " ") + cell
        yield row.line, _first(row, [file_column, *file_columns]), " ".join(text.split())


def _split_header(file: Path, rows: list[Row], names: RecordingNames) -> tuple[list[str], list[Row]]:
    """The labels, if any of them is known, and the rows below. A title may come before them."""
    start = next((place for place, row in enumerate(rows) if any(map(names.match, row.cells))), None)
    if start is None:
        raise InputError(
            f"no row of '{file}' has a recording's name and its text: "
            "correct the file, or do without it by --transcripts none"
        )
    for place, row in enumerate(rows[: start + 1]):
        labels = [re.sub(r"[\W_]", "", cell.casefold()) for cell in row.cells]
        while labels and not labels[-1]:
            labels.pop()
        known = [not set(labels).isdisjoint(each) for each in (_FILE_COLUMNS, _TEXT_COLUMNS)]
        # A header can itself seem to name a recording, if one is called audio.wav.
        if len(labels) > 1 and (any(known) if place < start else all(known)):
            return labels, rows[place + 1 :]
    return [], rows[start:]


def _unlabeled(rows: list[Row], file_column: int, delimiter: str) -> list[int]:
    """The text's column, if no other could be."""
    worded = {column for row in rows for column, cell in enumerate(row.cells) if any(map(str.isalpha, cell))}
    others = sorted(worded - {file_column})
    is_lj_speech = (delimiter, file_column, others) == ("|", 0, [1, 2])
    return others[:1] if len(others) == 1 or is_lj_speech else []


def _first(row: Row, columns: Sequence[int]) -> str:
    """The first of these cells that holds anything. JSON's records need not agree on their keys."""
    cells = (row.cells[column] for column in columns if column < len(row.cells))
    return next(filter(str.strip, cells), "")
