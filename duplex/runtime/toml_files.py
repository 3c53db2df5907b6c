"""Reads a TOML file that a user wrote."""

import re
import tomllib
import unicodedata
from pathlib import Path
from typing import Any

from duplex.errors import SetupError, describe
from duplex.runtime.failures import file_errors_as

_CURLY_QUOTES = re.compile("[“”„‟‘’‚«»「」＂]")


def read_toml(file: Path, what: str, advice: str) -> dict[str, Any]:
    """Raises SetupError. `what` it holds is a plural, and `advice` is for a fault with no plainer cause."""
    with file_errors_as(SetupError, f"cannot read the {what} in '{file}'"):
        try:
            text = file.read_text("utf-8-sig")
        except UnicodeDecodeError as error:
            raise SetupError(f"the {what} in '{file}' are not in UTF-8: save the file as UTF-8") from error
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        fault = f"{describe(error)}; {_cause_in(text, error) or advice}"
        raise SetupError(f"the {what} in '{file}' are not TOML: {fault}") from error


def _cause_in(text: str, error: tomllib.TOMLDecodeError) -> str | None:
    """The parser gives only a place, where an editor may have put a character that looks right."""
    place = re.search(r"line (\d+), column (\d+)", str(error))
    # A quote that is closed by a curly one runs on, to the end of its line or of the file.
    line = text.split("\n")[int(place[1]) - 1] if place else text
    met = line[int(place[2]) - 1 :][:1] if place else ""
    is_paired = '"' in line and line.count('"') % 2 == 0
    if _CURLY_QUOTES.search(met if is_paired else line):
        return 'it has curly quotes, and needs straight ones (")'
    if met and not (met.isalpha() or " " <= met <= "~"):
        return f"retype or remove the character U+{ord(met):04X} {unicodedata.name(met, '')}".rstrip()
    return None
