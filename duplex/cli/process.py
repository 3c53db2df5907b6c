"""Logging and signals for a command's process."""

import asyncio
import contextlib
import logging
import os
import signal
import sys
from collections.abc import Coroutine
from typing import Any


def run(command: Coroutine[Any, Any, None], *, verbose: bool, status_when_stopped: int) -> None:
    """Runs `command` to its end. Ctrl-C or SIGTERM cancels it, and a second one stops its clean-up."""
    configure_logging(verbose)

    async def stoppable() -> None:
        task = asyncio.current_task()
        assert task
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            with contextlib.suppress(NotImplementedError):  # on Windows, asyncio.run cancels on Ctrl-C
                asyncio.get_running_loop().add_signal_handler(signal_number, task.cancel)
        await command

    try:
        with asyncio.Runner(loop_factory=_new_loop) as runner:
            runner.run(stoppable())
    except (asyncio.CancelledError, KeyboardInterrupt):
        # All is closed, but a download or a model load cannot be cancelled, and a normal exit would wait.
        sys.stdout.flush()
        os._exit(status_when_stopped)


def _new_loop() -> asyncio.AbstractEventLoop:
    if sys.platform == "win32":
        return asyncio.new_event_loop()
    import uvloop

    return uvloop.new_event_loop()


def configure_logging(verbose: bool) -> None:
    logging.basicConfig(format="%(message)s", level=logging.WARNING)
    logging.getLogger("duplex").setLevel(logging.DEBUG if verbose else logging.INFO)
    if not verbose:
        os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
        os.environ.setdefault("HF_HUB_VERBOSITY", "error")


def printable(text: str) -> str:
    """A model's text must not drive the terminal."""
    return "".join(c for c in text if c in "\n\t" or not (c < " " or "\x7f" <= c <= "\x9f")).strip()
