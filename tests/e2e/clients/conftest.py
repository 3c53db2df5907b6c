import logging
import os
import socket
import sys

import pytest

from tests.e2e.clients.server import EXAMPLES, watched_server

sys.path.append(str(EXAMPLES))


def pytest_ignore_collect(config):
    """These files import what only their own environment has."""
    return config.option.markexpr != "clients" or None


@pytest.fixture
async def server():
    async with watched_server() as server:
        yield server


@pytest.fixture(autouse=True)
def nothing_leaves_the_machine(monkeypatch):
    tried = []

    def guard(owner, name, host_of):
        original = getattr(owner, name)

        def guarded(*arguments, **options):
            if (host := host_of(*arguments)) != "127.0.0.1":
                tried.append(host)
                raise OSError(f"{host} is not this machine")
            return original(*arguments, **options)

        monkeypatch.setattr(owner, name, guarded)

    guard(socket, "getaddrinfo", lambda host, *_: host)
    guard(socket.socket, "connect", lambda _, address: address[0])
    for name in [name for name in os.environ if name.startswith(("LIVEKIT_", "OPENAI_", "OTEL_"))]:
        monkeypatch.delenv(name)
    yield
    assert not tried


@pytest.fixture(autouse=True)
def complaints():
    """What is logged as a warning or worse. A test that expects some takes them out."""
    from loguru import logger

    logged, handler = [], logging.Handler(logging.WARNING)
    handler.emit = lambda record: logged.append(record.getMessage())
    logging.root.addHandler(handler)
    sink = logger.add(lambda line: logged.append(line.record["message"]), level="WARNING")
    yield logged
    logger.remove(sink)
    logging.root.removeHandler(handler)
    assert not logged
