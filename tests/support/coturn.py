"""A real coturn, on loopback."""

import asyncio
import contextlib
import shutil
import socket

SECRET = "shared-with-coturn"


@contextlib.asynccontextmanager
async def turn_server(folder, user=None):
    """Yields its HOST:PORT. It takes credentials made with SECRET, or else `user`, as NAME:PASSWORD."""
    assert shutil.which("turnserver"), "these tests need coturn's turnserver on PATH"
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    flags = f"""-n --listening-ip=127.0.0.1 --relay-ip=127.0.0.1 --listening-port={port} --realm=duplex.test
        --no-tls --no-dtls --no-cli --no-rfc5780 --relay-threads=1 --allow-loopback-peers
        --denied-peer-ip=0.0.0.0-126.255.255.255 --denied-peer-ip=128.0.0.0-255.255.255.255
        --log-file=stdout --pidfile={folder}/pid --db={folder}/db""".split()
    flags += (
        ["--lt-cred-mech", f"--user={user}"]
        if user
        else ["--use-auth-secret", f"--static-auth-secret={SECRET}"]
    )
    process = await asyncio.create_subprocess_exec("turnserver", *flags, stdout=asyncio.subprocess.DEVNULL)
    try:
        async with asyncio.timeout(30):
            while not _is_listening(port):
                assert process.returncode is None, "coturn did not start"
                await asyncio.sleep(0.05)
        yield f"127.0.0.1:{port}"
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        await process.wait()


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
