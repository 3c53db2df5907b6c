"""Makes a runtime's or the system's exception into one of ours."""

import contextlib
import logging
from collections.abc import Iterator

from duplex.errors import DuplexError, InputError, describe

logger = logging.getLogger(__name__)


@contextlib.contextmanager
def failing_as(kind: type[DuplexError], failure: str) -> Iterator[None]:
    """The exception's own text may echo a prompt, so it goes after the colon."""
    try:
        yield
    except (kind, InputError):
        raise
    except Exception as error:
        logger.debug("The failure in full:", exc_info=True)
        _drop_frames(error)
        raise kind(f"{failure}: {describe(error)}") from error


@contextlib.contextmanager
def file_errors_as(kind: type[DuplexError], failure: str, *others: type[Exception]) -> Iterator[None]:
    """Catches OSError and `others`. It leaves out the error's number and path: `failure` names the file."""
    caught: tuple[type[Exception], ...] = (OSError, *others)
    try:
        yield
    except caught as error:
        raise kind(f"{failure}: {reason_of(error)}") from error


def reason_of(error: Exception) -> str:
    return getattr(error, "strerror", None) or describe(error)


def _drop_frames(error: Exception) -> None:
    """Or whoever keeps an out-of-memory error would keep the tensors that caused it."""
    link = error.__traceback__
    while link:
        link.tb_next, link = None, link.tb_next
