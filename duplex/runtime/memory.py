"""Keeps a server's memory level, which Python does not do by itself."""

import ctypes
import gc
import sys


def freeze_heap() -> None:
    """Call it once all is loaded. Collections then pass over only what calls make.

    Otherwise each holds up every call, and they are so rare that ended calls pile up between them.
    """
    gc.collect()
    gc.freeze()


def release_memory() -> None:
    """It holds the interpreter for as long as a full collection takes, so call it when nobody waits."""
    gc.collect()  # it is allocation that starts one, and ended calls are held in cycles
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)  # glibc keeps what is freed between blocks that are in use
