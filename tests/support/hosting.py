"""Serving an app on loopback, and waiting for what it does."""

import asyncio
import contextlib
import socket

import uvicorn


@contextlib.asynccontextmanager
async def hosting(app):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(app, ws="websockets-sansio", log_config=None))
        running = asyncio.create_task(server.serve([listener]))
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            await running


async def eventually(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.02)


def udp_unusable(monkeypatch):
    """As behind a firewall: the server's answer is good, and no packet reaches it."""
    monkeypatch.setattr("aioice.ice.StunProtocol.datagram_received", lambda *_: None)
