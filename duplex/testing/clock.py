"""An event loop whose clock jumps to the next timer, so that a minute of talk takes a moment."""

import asyncio
import contextlib
import functools
import selectors
import time
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ParamSpec, TypeVar
from unittest import mock

from duplex.runtime.lanes import Lane

P = ParamSpec("P")
T = TypeVar("T")

_LONGEST_TEST_S = 36_000
_UNWINDING_S = 10


class LooseEndError(AssertionError):
    """The test itself passed, but left a task running or an error unseen."""


def in_virtual_time(test: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, T]:
    """Makes a plain function of an async one, which it runs on a virtual clock that starts at 0.

    The clock jumps to the next timer. It waits for `asyncio.to_thread`, but not for sockets or processes.
    The function raises AssertionError if a task is left running, or if a task or callback failed unseen.
    After 10 virtual hours it cancels the test, and raises TimeoutError.
    """

    @functools.wraps(test)
    def run(*args: P.args, **kwargs: P.kwargs) -> T:
        with threads_in_step():
            if not _loop_is_running():
                return _run(test(*args, **kwargs))
            with ThreadPoolExecutor(1) as thread:
                return thread.submit(_run, test(*args, **kwargs)).result()

    return run


class _JumpingSelector(selectors.DefaultSelector):
    now = 0.0
    busy_threads = 0

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if self.busy_threads or timeout is None:  # a jump would time out whatever waits for the thread
            began, ready = time.monotonic(), super().select(timeout)
            self.now += time.monotonic() - began
            return ready
        self.now += timeout
        return super().select(0)


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self) -> None:
        self._jumping = _JumpingSelector()
        super().__init__(self._jumping)

    def time(self) -> float:
        return self._jumping.now

    def run_in_executor(self, executor: Any, func: Callable[..., T], *args: Any) -> asyncio.Future[T]:  # type: ignore[override]
        work = super().run_in_executor(executor, func, *args)
        self._jumping.busy_threads += 1
        work.add_done_callback(self._thread_finished)
        return work

    def _thread_finished(self, _: object) -> None:
        self._jumping.busy_threads -= 1


@contextlib.contextmanager
def threads_in_step() -> Iterator[None]:
    """Lanes run inline, and tools and hooks on threads that the clock waits for."""
    with mock.patch.object(Lane, "run", _run_inline), mock.patch("anyio.to_thread.run_sync", _run_awaited):
        yield


async def _run_awaited(work: Callable[..., T], *arguments: object, **_: object) -> T:
    return await asyncio.to_thread(work, *arguments)


async def _run_inline(lane: Lane, work: Callable[[], T], priority: int = 0) -> T:
    """So that a model's work takes no time, and the same in every run."""
    await asyncio.sleep(0)
    return work()


def _loop_is_running() -> bool:
    try:
        return asyncio.get_running_loop().is_running()
    except RuntimeError:
        return False


def _run(test: Coroutine[Any, Any, T]) -> T:
    """Not asyncio.run, which waits for ever for a task that ignores its cancellation."""
    loop = VirtualLoop()
    faults: list[dict[str, Any]] = []
    loop.set_exception_handler(lambda _, context: faults.append(context))
    try:
        result = loop.run_until_complete(asyncio.wait_for(test, _LONGEST_TEST_S))
        left = sorted(getattr(task.get_coro(), "__qualname__", "") for task in asyncio.all_tasks(loop))
    finally:
        if tasks := asyncio.all_tasks(loop):
            for task in tasks:
                task.cancel()
            loop.run_until_complete(asyncio.wait(tasks, timeout=_UNWINDING_S))
        loop.run_until_complete(
            asyncio.wait([loop.create_task(loop.shutdown_asyncgens())], timeout=_UNWINDING_S)
        )
        loop.close()
    if left:
        raise LooseEndError(f"a task was left running: {', '.join(left)}")
    if faults:
        error = faults[0].get("exception")
        raise LooseEndError(f"{faults[0]['message']}: {error!r}") from error
    return result
