"""Why a call, or one connection to it, is over."""

from enum import Enum


class Ending(Enum):
    HUNG_UP = "hung_up"
    AGENT_HUNG_UP = "agent_hung_up"
    LOST = "lost"
    NEVER_CONNECTED = "never_connected"
    SLOW_READER = "slow_reader"
    REPLACED = "replaced"  # by a newer connection to the same call, or a new call on the same secret
    IDLE = "idle"
    SHUTDOWN = "shutdown"
    FAILED = "failed"
