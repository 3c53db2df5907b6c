"""CSV and JSON Lines files, as rows of text."""

import contextlib
import csv
import io
import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from duplex.errors import InputError
from duplex.runtime.failures import file_errors_as

_DELIMITERS = "\t|;,"  # in a tie, the one that is rarest in speech wins
_BETWEEN_RECORDS = re.compile(r"[\s,\[\]\ufeff]*")


class Row(NamedTuple):
    line: int
    cells: list[str]


class Table(NamedTuple):
    rows: list[Row]
    delimiter: str = ""


def read_table(file: Path, is_key: Callable[[str], bool]) -> Table:
    """JSON's keys become the first row. A CSV's delimiter is the one that sets apart most `is_key` cells."""
    text = _decode(file)
    if re.search(r'^[ \t\[]*\{\s*"', text, re.MULTILINE):
        keys, *records = rows = _json_rows(file, text)
        if len(records) == 1 and any(map(is_key, keys.cells)) and not any(map(is_key, records[0].cells)):
            pairs = zip(keys.cells, records[0].cells, strict=True)  # one object, from names to texts
            rows = [Row(0, ["file", "text"]), *(Row(records[0].line, list(pair)) for pair in pairs)]
        return Table(rows)

    def keyed_lines(delimiter: str) -> int:
        lines = (line.split(delimiter) for line in text.splitlines() if delimiter in line)
        return sum(any(is_key(cell.strip().strip('"')) for cell in cells) for cells in lines)

    delimiter = max(_DELIMITERS, key=keyed_lines)
    if delimiter in ",;":
        return Table(list(_csv_rows(file, text, delimiter, csv.QUOTE_MINIMAL)), delimiter)
    # Common Voice (tabs) and LJ Speech (bars) leave quotation marks as they were said.
    readings = [list(_csv_rows(file, text, delimiter, csv.QUOTE_NONE))]
    with contextlib.suppress(InputError):
        readings.insert(0, list(_csv_rows(file, text, delimiter, csv.QUOTE_MINIMAL)))
    return Table(max(readings, key=lambda rows: sum(any(map(is_key, row.cells)) for row in rows)), delimiter)


def _decode(file: Path) -> str:
    with file_errors_as(InputError, f"cannot read '{file}'"):
        content = file.read_bytes()
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError:
        text = content.decode("cp1252", errors="replace")  # Excel's plain "CSV"
    if "\0" in text:
        raise InputError(f"'{file}' is not a text file: save it as CSV or JSON Lines")
    return text


def _csv_rows(file: Path, text: str, delimiter: str, quoting: Literal[0, 3]) -> Iterator[Row]:
    lines = (line.rstrip(" \r\n") + "\n" for line in io.StringIO(text, newline=""))
    reader = csv.reader(lines, delimiter=delimiter, quoting=quoting, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            if "".join(cells).strip():
                yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"'{file}', line {line}: the quotation marks do not pair up ({error})") from error


def _json_rows(file: Path, text: str) -> list[Row]:
    """Takes objects one after another, so an array of them, or objects over several lines, work too."""
    records: list[tuple[int, dict[str, object]]] = []
    decoder, start, end, line = json.JSONDecoder(strict=False), 0, 0, 1
    while (gap := _BETWEEN_RECORDS.match(text, end)) and gap.end() < len(text):
        line += text.count("\n", start, gap.end())
        start = gap.end()
        try:
            record, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise InputError(f"'{file}', line {line}: not valid JSON ({error.msg})") from error
        if not isinstance(record, dict):
            raise InputError(f"'{file}', line {line}: not a JSON object")
        records.append((line, record))
    keys = list(dict.fromkeys(key for _, record in records for key in record))
    return [Row(0, keys), *(Row(line, [_cell(record.get(key)) for key in keys]) for line, record in records)]


def _cell(value: object) -> str:
    if isinstance(value, dict):  # Hugging Face's datasets write audio as {"path": ...}
        value = value.get("path")
    return "" if value is None else str(value)
