"""Slows whoever tries one credential after another."""

import ipaddress
import threading
import time
from collections import OrderedDict, deque
from dataclasses import dataclass, field

from duplex.errors import InputError

AT_ONCE, EVERY_S = 10, 6.0

_MOST_ADDRESSES = 10_000
_MOST_REMEMBERED = 16


@dataclass
class _Record:
    paid_off_at: float = 0.0
    recent: deque[int] = field(default_factory=lambda: deque(maxlen=_MOST_REMEMBERED))


class Guesses:
    """An address that is over its allowance is refused even a right one, or it could still tell which is.

    The same wrong one again is no new guess, so a client with an old key shuts out none of its neighbors.
    """

    def __init__(self, kind: str) -> None:
        self._kind = kind
        self._lock = threading.Lock()  # recordings are served on threads
        self._by_address: OrderedDict[str, _Record] = OrderedDict()

    def check(self, host: str) -> None:
        record = self._by_address.get(_source(host))
        if record and (wait := record.paid_off_at - time.monotonic() - (AT_ONCE - 1) * EVERY_S) > 0:
            message = f"too many wrong {self._kind} came from this address: wait {wait + 0.5:.0f} s"
            raise InputError(message, code="rate_limit_exceeded")

    def note(self, host: str, guess: str) -> None:
        with self._lock:
            record = self._by_address.setdefault(source := _source(host), _Record())
            self._by_address.move_to_end(source)
            if hash(guess) not in record.recent:
                record.recent.append(hash(guess))
                record.paid_off_at = max(record.paid_off_at, time.monotonic()) + EVERY_S
            if len(self._by_address) > _MOST_ADDRESSES:
                self._by_address.popitem(last=False)


def _source(host: str) -> str:
    """One IPv6 customer has a whole /64."""
    try:
        address = ipaddress.IPv6Address(host)
    except ValueError:
        return host[:64]
    return str(address.ipv4_mapped or int(address) >> 64)
