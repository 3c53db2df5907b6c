"""Log lines that name their call, and hold no speech."""

import datetime
import json
import logging
import traceback
from contextvars import ContextVar

from duplex.errors import DuplexError

__all__ = ["JsonFormatter"]

SESSION_ID: ContextVar[str | None] = ContextVar("session_id", default=None)


def log_failure(logger: logging.Logger, what: str, error: BaseException) -> None:
    """An error may quote a prompt, so only the debug level has more than what stands before its colon."""
    is_ours = isinstance(error, DuplexError)
    level = logging.WARNING if is_ours else logging.ERROR
    extra = fields(code=error.code if isinstance(error, DuplexError) else DuplexError.code)
    if logger.isEnabledFor(logging.DEBUG):
        logger.log(level, "%s: %r", what, str(error), exc_info=None if is_ours else error, extra=extra)
    elif is_ours:
        logger.log(level, "%s: %r", what, str(error).partition(": ")[0], extra=extra)
    else:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        stack = "".join(traceback.format_tb(error.__traceback__)).rstrip()
        logger.log(level, "%s with %s\n%s", what, type(error).__name__, stack, extra=extra)


def fields(**values: object) -> dict[str, object]:
    """The `extra` of a line whose values should stand apart in JSON."""
    return {"duplex_fields": values}


class TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        session_id, line = SESSION_ID.get(), super().format(record)
        return f"{session_id}: {line}" if session_id else line


class JsonFormatter(logging.Formatter):
    """One object a line. It must format in the task that logs, so not behind a queue."""

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.datetime.fromtimestamp(record.created, datetime.UTC)
        line = {
            "time": time.isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "session_id": SESSION_ID.get(),
            "message": super().format(record),
        }
        return json.dumps(line | getattr(record, "duplex_fields", {}), default=str)
