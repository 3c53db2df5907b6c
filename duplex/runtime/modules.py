"""Loads a user's own Python code."""

import importlib.util
import sys
import traceback
from pathlib import Path
from types import ModuleType

from duplex.errors import DuplexError, SetupError, describe


def load_module(place: str) -> ModuleType:
    """`place` is FILE.py or a module's name. Raises SetupError, with the line of the user's that failed."""
    file = Path(place).expanduser().absolute()
    try:
        if place.endswith(".py"):
            return _import_file(file)
        sys.path.append(str(Path.cwd()))
        return importlib.import_module(place)
    except (Exception, SystemExit) as error:
        raise SetupError(f"cannot load '{place}'{_line_of(error, file)}: {_cause(error)}") from error


def _import_file(path: Path) -> ModuleType:
    sys.path.append(str(path.parent))
    spec = importlib.util.spec_from_file_location(f"duplex_file_{path.stem}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _line_of(error: BaseException, file: Path) -> str:
    lines = [
        frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)
    ]
    if isinstance(error, SyntaxError) and error.filename == str(file):
        lines.append(error.lineno)
    return f", line {lines[-1]}" if lines and lines[-1] else ""


def _cause(error: BaseException) -> str:
    if isinstance(error, SyntaxError) and ("null bytes" in error.msg or "utf-8" in error.msg.lower()):
        return "it is not in UTF-8: save the file as UTF-8"
    return describe(error) if isinstance(error, DuplexError) else f"{type(error).__name__}: {describe(error)}"
