"""One timer for all the calls on an event loop. Waking each call by itself costs more than its work."""

import asyncio
import contextvars
import logging
from collections.abc import Callable

from duplex.logs import log_failure

logger = logging.getLogger(__name__)

TICK_S = 0.02


class _Ticker:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self.listeners: dict[Callable[[], None], contextvars.Context] = {}
        self._due = loop.time() + TICK_S  # kept here, as not all of uvloop's timers tell theirs
        self.timer = loop.call_at(self._due, self._tick)

    def _tick(self) -> None:
        self._due = max(self._due + TICK_S, self._loop.time())
        self.timer = self._loop.call_at(self._due, self._tick)
        for listener, context in list(self.listeners.items()):
            try:
                context.run(listener)
            except Exception as error:  # one call's fault must not silence the others
                context.run(log_failure, logger, "a call failed in its tick", error)


_tickers: dict[asyncio.AbstractEventLoop, _Ticker] = {}


def subscribe(listener: Callable[[], None]) -> Callable[[], None]:
    """Calls `listener` on every tick, until the function that this returns is called."""
    loop = asyncio.get_running_loop()
    ticker = _tickers[loop] = _tickers.get(loop) or _Ticker(loop)
    ticker.listeners[listener] = contextvars.copy_context()  # or every call would run in the first one's

    def unsubscribe() -> None:
        del ticker.listeners[listener]
        if not ticker.listeners:
            _tickers.pop(loop).timer.cancel()

    return unsubscribe
