"""Listening sockets."""

import errno
import math
import socket
import sys

from duplex.errors import SetupError
from duplex.runtime.failures import reason_of


def listen(host: str, port: int, patience: float, flag: str) -> socket.socket:
    """`flag` is the one that sets the port. Raises SetupError."""
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except (OSError, TypeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise SetupError(f"port {port} on {host} is in use: stop what holds it, or use {flag}") from error
        raise SetupError(f"cannot listen on {host}, port {port}: {reason_of(error)}") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # asyncio sets it only on its own sockets
    if sys.platform == "linux":  # else a closed socket lingers for minutes if its last bytes cannot be sent
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, math.ceil(patience * 1000))
    return listener
