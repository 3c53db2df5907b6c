"""An event loop whose clock jumps to the next timer, so that a minute of talk takes a moment."""

import asyncio
import functools
import selectors
from unittest import mock

from duplex.runtime.lanes import Lane


class _JumpingSelector(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "every task is waiting, and no timer is set"
        self.now += timeout
        return super().select(0)


class _VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._jumping = _JumpingSelector()
        super().__init__(self._jumping)

    def time(self):
        return self._jumping.now


async def _run_inline(lane, work, priority=0):
    await asyncio.sleep(0)
    return work()


def in_virtual_time(test):
    """Lanes run inline, as the clock would jump while a thread works."""

    @functools.wraps(test)
    def run(*args, **kwargs):
        faults = []
        with mock.patch.object(Lane, "run", _run_inline), asyncio.Runner(loop_factory=_VirtualLoop) as runner:
            runner.get_loop().set_exception_handler(lambda _, context: faults.append(context))
            runner.run(asyncio.wait_for(test(*args, **kwargs), 36_000))
            assert not asyncio.all_tasks(runner.get_loop()), "a task outlived its session"
        assert not faults

    return run


def now():
    return asyncio.get_running_loop().time()
