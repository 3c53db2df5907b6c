"""Threads for blocking work, so that none of it runs on the event loop or its default executor."""

import asyncio
import atexit
import contextlib
import heapq
import itertools
import os
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

T = TypeVar("T")

SPEECH_PRIORITY = -1  # lower runs first, as in vLLM; a reply's tokens are 0
LOOK_PRIORITY = 5
BACKGROUND_PRIORITY = 10

# A reply is a chain of short jobs with a trip through the event loop between them.
# Background work that gave way waits this long for the next link before it goes on.
_LINGER_S = 0.04
_NICENESS = 5
_EXIT_PATIENCE_S = 10


class _Abandoned(BaseException):
    """Unwinds a job whose result is no longer awaited."""


@dataclass(order=True)
class _Job:
    priority: int
    order: int
    work: Callable[[], Any] = field(compare=False)
    result: asyncio.Future[Any] = field(compare=False)


class Lane:
    """One thread that runs jobs in order of priority. Cancelling the caller drops its job."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._changed = threading.Condition()
        self._waiting: list[_Job] = []
        self._running: list[_Job] = []  # a stack: each job gave way to the one after it
        self._order = itertools.count()
        self._thread: threading.Thread | None = None
        self._exiting = False

    async def run(self, work: Callable[[], T], priority: int = 0) -> T:
        result: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        with self._changed:
            if self._thread is None:
                self._thread = threading.Thread(target=self._serve, name=self._name, daemon=True)
                self._thread.start()
                atexit.register(self._stop, self._thread)
            heapq.heappush(self._waiting, _Job(priority, next(self._order), work, result))
            self._changed.notify()
        return await result

    def give_way(self) -> None:
        """For a long job to call often: runs more urgent jobs, and ends this one if it was cancelled."""
        if threading.current_thread() is not self._thread:
            return
        current, patience = self._running[-1], 0.0
        while urgent := self._take(ahead_of=current.priority, patience=patience):
            self._execute(urgent)
            patience = _LINGER_S if current.priority > 0 else 0.0
        if current.result.cancelled() or self._exiting:
            raise _Abandoned

    def _take(self, ahead_of: float, patience: float | None) -> _Job | None:
        def found() -> bool:
            return bool(self._waiting) and self._waiting[0].priority < ahead_of

        with self._changed:
            self._changed.wait_for(lambda: found() or self._exiting, patience)
            return heapq.heappop(self._waiting) if found() and not self._exiting else None

    def _serve(self) -> None:
        if sys.platform == "linux":
            # The runtimes' own threads inherit this, so the event loop always gets a core at once.
            with contextlib.suppress(OSError):
                os.nice(_NICENESS)
        while job := self._take(ahead_of=float("inf"), patience=None):
            self._execute(job)
            del job  # or an idle lane would keep the last result alive

    def _execute(self, job: _Job) -> None:
        if job.result.cancelled():
            return
        self._running.append(job)
        try:
            _deliver(job.result, job.result.set_result, job.work())
        except _Abandoned:
            pass
        except Exception as error:
            _deliver(job.result, job.result.set_exception, error)
        finally:
            self._running.pop()

    def _stop(self, thread: threading.Thread) -> None:
        # A thread that is still inside native code when the interpreter ends aborts the process.
        with self._changed:
            self._exiting = True
            self._changed.notify()
        thread.join(_EXIT_PATIENCE_S)


def _deliver(result: asyncio.Future[Any], settle: Callable[[Any], None], value: object) -> None:
    with contextlib.suppress(RuntimeError):  # the caller's loop has closed
        result.get_loop().call_soon_threadsafe(lambda: None if result.done() else settle(value))


def model_threads() -> int:
    """Threads for one model. Small models get slower past eight."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    return min(cores or 1, 8)


# Models on the CPU share a lane. Each uses every core, so two at once would only slow each other.
CPU_LANE = Lane("duplex-cpu")
GPU_LANE = Lane("duplex-gpu")
MEDIA_LANE = Lane("duplex-media")
CLIP_LANE = Lane("duplex-clips")  # encoding video takes too long for the media lane
LOADING_LANE = Lane("duplex-loading")  # a download must not hold up the calls that are under way
