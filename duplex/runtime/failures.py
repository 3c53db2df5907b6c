"""Makes a runtime's exception into a failure of one request."""

import contextlib
import logging
from collections.abc import Iterator

from duplex.errors import DuplexError, ModelError, describe

logger = logging.getLogger(__name__)


@contextlib.contextmanager
def failures_of(model: str) -> Iterator[None]:
    try:
        yield
    except DuplexError:
        raise
    except Exception as error:
        logger.debug("The failure in full:", exc_info=True)
        _drop_frames(error)
        raise ModelError(f"'{model}' failed: {describe(error)}") from error


def _drop_frames(error: Exception) -> None:
    """Or whoever keeps an out-of-memory error would keep the tensors that caused it."""
    link = error.__traceback__
    while link:
        link.tb_next, link = None, link.tb_next
