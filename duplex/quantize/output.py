"""The output folder, which is either whole or absent."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from duplex.errors import InputError
from duplex.runtime.failures import file_errors_as


def check_output(out: Path) -> None:
    """Raises InputError unless `out` is new or empty, and can be written."""
    with file_errors_as(InputError, f"cannot write to '{out}'"):
        _check_unused(out)
        tempfile.TemporaryFile(dir=_nearest_existing(out)).close()


@contextlib.contextmanager
def drafting(out: Path) -> Iterator[Path]:
    """A hidden folder on the same disk. Its files move to `out` if the block ends well."""
    with (
        file_errors_as(InputError, f"cannot write to '{out}'"),
        tempfile.TemporaryDirectory(prefix=".duplex-", dir=_nearest_existing(out)) as scratch,
    ):
        draft = Path(scratch, "model")  # the scratch folder's own permissions shut other users out
        draft.mkdir()
        yield draft
        _check_unused(out, but=Path(scratch).name)
        if out.is_dir():  # it may be a mount point or the working directory, so it cannot be replaced
            _move_files(draft, out)
        else:
            out.parent.mkdir(parents=True, exist_ok=True)
            draft.rename(out)


def _move_files(draft: Path, out: Path) -> None:
    names = [file.name for file in draft.iterdir()]
    try:
        for name in names:
            (draft / name).rename(out / name)
    except BaseException:
        for name in names:
            if not (draft / name).exists():
                (out / name).rename(draft / name)
        raise


def _check_unused(out: Path, but: str = "") -> None:
    if out.is_dir():
        if held := sorted(file.name for file in out.iterdir() if file.name != but):
            raise InputError(f"'{out}' already holds '{held[0]}': give --out a new or empty folder")
    elif out.exists() or out.is_symlink():
        raise InputError(f"'{out}' exists, and is not a folder")


def _nearest_existing(out: Path) -> Path:
    return next(path for path in (out, *out.absolute().parents) if path.exists())
