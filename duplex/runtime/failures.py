"""Makes a runtime's exception into one of ours."""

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


def _drop_frames(error: Exception) -> None:
    """Or whoever keeps an out-of-memory error would keep the tensors that caused it."""
    link = error.__traceback__
    while link:
        link.tb_next, link = None, link.tb_next
