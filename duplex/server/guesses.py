"""Slows whoever tries one key after another."""

import ipaddress
import threading
import time
from collections import OrderedDict

from duplex.errors import InputError

AT_ONCE, EVERY_S = 10, 6.0

_MOST_ADDRESSES = 10_000


class Guesses:
    """An address that is over its allowance is refused even the right key, or it could still tell which is.

    The same wrong key again is no new guess, so a client with an old key shuts out none of its neighbors.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()  # recordings are served on threads
        self._by_address: OrderedDict[str, tuple[float, int]] = OrderedDict()  # paid off at, and last guess

    def check(self, host: str) -> None:
        paid_off, _ = self._by_address.get(_source(host), (0.0, 0))
        if (wait := paid_off - time.monotonic() - (AT_ONCE - 1) * EVERY_S) > 0:
            message = f"too many wrong keys came from this address: wait {wait + 0.5:.0f} s"
            raise InputError(message, code="rate_limit_exceeded")

    def note(self, host: str, guess: str) -> None:
        with self._lock:
            paid_off, last = self._by_address.pop(source := _source(host), (0.0, 0))
            if hash(guess) != last:
                paid_off = max(paid_off, time.monotonic()) + EVERY_S
            self._by_address[source] = (paid_off, hash(guess))
            if len(self._by_address) > _MOST_ADDRESSES:
                self._by_address.popitem(last=False)


def _source(host: str) -> str:
    """One IPv6 customer has a whole /64."""
    try:
        address = ipaddress.IPv6Address(host)
    except ValueError:
        return host[:64]
    return str(address.ipv4_mapped or int(address) >> 64)
