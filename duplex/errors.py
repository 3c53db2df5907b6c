"""The errors that Duplex raises on purpose.

Each message is written to be shown as it is. It quotes others' words only after a colon, where logs stop.
"""


class DuplexError(Exception):
    """`code` names the cause for programs; it is also the `code` of the wire's error event."""

    code = "internal_error"

    def __init__(self, message: str, *, code: str | None = None) -> None:
        super().__init__(message)
        self.code = code or self.code


class InputError(DuplexError, ValueError):
    """The caller's input was refused, and nothing changed."""

    code = "invalid_value"


class SetupError(DuplexError):
    """A model, option or package that Duplex was told to use cannot be used."""

    code = "setup_error"


class ModelError(DuplexError):
    """A model or its server failed on one request."""

    code = "model_error"


class ContextOverflowError(ModelError):
    """The prompt is longer than the model's context."""

    code = "context_length_exceeded"


class MediaLimitError(ModelError):
    """The prompt has more images or clips than the model takes."""

    code = "media_limit_exceeded"


class EmptyAnswerError(ModelError):
    """The model ended with no words and no tool call."""

    code = "empty_answer"


class BridgeError(DuplexError):
    """A tool failed, for a cause that the model and the caller may be told."""

    code = "bridge_error"


def describe(error: BaseException) -> str:
    """One line about any exception, for a message that wraps it."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    lines = str(error).strip().splitlines()
    return lines[0][:400] if lines else type(error).__name__
