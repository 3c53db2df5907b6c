"""How much of something a client may use: a burst at once, and then a steady rate."""

import asyncio


class Allowance:
    def __init__(self, burst: float, per_second: float) -> None:
        self._burst = self._left = burst
        self._per_second = per_second
        self._clock = asyncio.get_running_loop().time
        self._counted = self._clock()

    def spend(self, amount: float) -> float:
        """Returns how many seconds too early that was."""
        now = self._clock()
        self._left = min(self._burst, self._left + (now - self._counted) * self._per_second) - amount
        self._counted = now
        return max(0.0, -self._left / self._per_second)

    def try_spend(self, amount: float) -> bool:
        if too_early := self.spend(amount):
            self._left += amount
        return not too_early
