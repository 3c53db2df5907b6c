"""The virtual clock, and its time."""

import asyncio

from duplex.testing import in_virtual_time

__all__ = ["in_virtual_time", "now"]


def now():
    return asyncio.get_running_loop().time()
