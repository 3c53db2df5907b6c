"""Makes a runtime's exception into a failure of one request."""

import contextlib
import traceback
from collections.abc import Iterator

from duplex.errors import DuplexError, ModelError, describe


@contextlib.contextmanager
def failures_of(model: str) -> Iterator[None]:
    try:
        yield
    except DuplexError:
        raise
    except Exception as error:
        traceback.clear_frames(error.__traceback__)  # or whoever keeps the error keeps the tensors too
        raise ModelError(f"'{model}' failed: {describe(error)}") from error
