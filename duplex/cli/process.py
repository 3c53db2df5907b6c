"""Logging and signals for a command's process."""

import asyncio
import contextlib
import logging
import os
import signal
import sys
from collections.abc import Callable, Coroutine
from typing import Any

from duplex.logs import JsonFormatter, TextFormatter

LOG_FORMATS = {"text": TextFormatter, "json": JsonFormatter}


def run(
    command: Coroutine[Any, Any, None], *, verbose: bool, status_when_stopped: int, log_format: str = "text"
) -> None:
    """Runs `command` to its end. Ctrl-C or SIGTERM cancels it, and a second one stops its clean-up."""
    configure_logging(verbose, log_format)

    async def stoppable() -> None:
        _cancel_on(signal.SIGINT)
        _cancel_on(signal.SIGTERM)
        await command

    try:
        with asyncio.Runner(loop_factory=_new_loop) as runner:
            runner.run(stoppable())
    except (asyncio.CancelledError, KeyboardInterrupt):
        # All is closed, but a download or a model load cannot be cancelled, and a normal exit would wait.
        sys.stdout.flush()
        os._exit(status_when_stopped)


async def terminated() -> None:
    """Waits for a SIGTERM, which for once does not cancel the command."""
    came = asyncio.Event()
    _handle(signal.SIGTERM, came.set)
    try:
        await came.wait()
    finally:
        _cancel_on(signal.SIGTERM)


def _cancel_on(signal_number: int) -> None:
    task = asyncio.current_task()
    assert task
    _handle(signal_number, task.cancel)


def _handle(signal_number: int, handler: Callable[[], object]) -> None:
    with contextlib.suppress(NotImplementedError):  # on Windows, asyncio.run cancels on Ctrl-C
        asyncio.get_running_loop().add_signal_handler(signal_number, handler)


def _new_loop() -> asyncio.AbstractEventLoop:
    if sys.platform == "win32":
        return asyncio.new_event_loop()
    import uvloop

    return uvloop.new_event_loop()


def configure_logging(verbose: bool, log_format: str = "text") -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(LOG_FORMATS[log_format]())
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.captureWarnings(log_format == "json")
    logging.getLogger("duplex").setLevel(logging.DEBUG if verbose else logging.INFO)
    if not verbose:
        os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
        os.environ.setdefault("HF_HUB_VERBOSITY", "error")


def printable(text: str) -> str:
    """A model's text must not drive the terminal."""
    return "".join(c for c in text if c in "\n\t" or not (c < " " or "\x7f" <= c <= "\x9f")).strip()
