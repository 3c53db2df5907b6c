"""Times the stages between a turn and its reply."""

import asyncio


class Stopwatch:
    def __init__(self, ago: float = 0.0) -> None:
        self._clock = asyncio.get_running_loop().time
        self._last = self._clock() - ago
        self.stages: dict[str, float] = {}

    def lap(self, stage: str) -> None:
        """Ends `stage`, unless it has ended before."""
        if stage not in self.stages:
            now = self._clock()
            self.stages[stage], self._last = now - self._last, now
