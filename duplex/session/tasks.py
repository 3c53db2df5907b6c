"""The session's workers: none outlives it, and none fails unreported."""

import asyncio
import contextlib
import contextvars
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from typing import Any

from duplex.session.log import EventLog

Hook = Callable[[], Awaitable[None]]

_BUSY_HOOKS = 1024


@contextlib.contextmanager
def stray_cancellation_as_error() -> Iterator[None]:
    """Code that awaits a task which it cancelled would otherwise end its worker, with no word."""
    try:
        yield
    except asyncio.CancelledError as error:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        raise RuntimeError("it let a CancelledError escape") from error


class Tasks:
    def __init__(self, log: EventLog) -> None:
        self._log = log
        self._context = contextvars.copy_context()
        self._running: set[asyncio.Task[None]] = set()

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work, context=self._context.copy())
        self._running.add(task)
        task.add_done_callback(self._reap, context=self._context)
        return task

    async def aclose(self) -> None:
        while self._running:
            for task in self._running:
                task.cancel()
            await asyncio.wait(self._running)

    def _reap(self, task: asyncio.Task[None]) -> None:
        self._running.discard(task)
        if not task.cancelled() and isinstance(error := task.exception(), Exception):
            self._log.fail("a background task", error)


class Hooks:
    """Runs the adapter's hooks one at a time, in order, without holding up the driver."""

    def __init__(self, tasks: Tasks, log: EventLog) -> None:
        self._tasks = tasks
        self._log = log
        self._waiting: deque[Hook] = deque()
        self._runner: asyncio.Task[None] | None = None

    @property
    def busy(self) -> bool:
        return len(self._waiting) >= _BUSY_HOOKS

    def call(self, hook: Hook) -> None:
        self._waiting.append(hook)
        if self._runner is None or self._runner.done():
            self._runner = self._tasks.spawn(self._run())

    async def caught_up(self) -> None:
        """Waits for the hooks that have been called so far, but not for later ones."""
        if self._runner and not self._runner.done():
            reached = asyncio.Event()

            async def signal() -> None:
                reached.set()

            self.call(signal)
            await reached.wait()

    async def _run(self) -> None:
        while self._waiting:
            try:
                with stray_cancellation_as_error():
                    await self._waiting.popleft()()
            except Exception as error:
                self._log.fail("the adapter", error)
