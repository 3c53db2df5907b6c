"""Tools for an agent: duplex serve --bridge function:examples/tools.py:TOOLS"""

import shutil
from datetime import datetime

from duplex_bridges import read_only


@read_only
def current_time() -> str:
    """The local date and time."""
    return f"{datetime.now():%A %d %B, %H:%M}"


@read_only
def free_disk_space() -> dict[str, int]:
    """How many gigabytes of this computer's disk are free."""
    return {"free_gigabytes": shutil.disk_usage(".").free // 10**9}


TOOLS = [current_time, free_disk_space]
