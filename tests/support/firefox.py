"""Real Firefox, by WebDriver BiDi. Playwright drives only its own build of it."""

import asyncio
import contextlib
import itertools
import json
import os
import re
import shutil

from websockets.asyncio.client import connect

_PREFERENCES = {
    "network.dns.disabled": True,
    "media.autoplay.default": 0,
    "media.navigator.streams.fake": True,
    "media.navigator.permission.disabled": True,
    "media.peerconnection.ice.loopback": True,
    "permissions.default.microphone": 1,  # or it uses only the default route's interface
    "media.peerconnection.ice.obfuscate_host_addresses": False,  # or it would multicast
}


class Tab:
    def __init__(self, socket):
        self._socket, self._ids = socket, itertools.count()

    async def open(self, address):
        await self._ask("session.new", capabilities={})
        self._context = (await self._ask("browsingContext.create", type="tab"))["context"]
        await self._ask("browsingContext.navigate", context=self._context, url=address, wait="complete")

    async def run(self, script):
        """As if the user had just clicked. Returns a plain value."""
        place = {"target": {"context": self._context}, "awaitPromise": True, "userActivation": True}
        answer = await self._ask("script.evaluate", expression=script, **place)
        assert answer["type"] == "success", answer["exceptionDetails"]["text"]
        return answer["result"].get("value")

    async def until(self, script):
        for _ in range(300):
            if await self.run(f"Boolean({script})"):
                return
            await asyncio.sleep(0.1)
        raise AssertionError(f"never {script}, in: {await self.run('document.body.innerText')}")

    async def _ask(self, method, **params):
        await self._socket.send(json.dumps({"id": next(self._ids), "method": method, "params": params}))
        answer = json.loads(await self._socket.recv())
        assert answer["type"] == "success", answer
        return answer["result"]


@contextlib.asynccontextmanager
async def in_firefox(address, profile, variables):
    firefox = os.environ.get("FIREFOX") or shutil.which("firefox-esr") or shutil.which("firefox")
    assert firefox, "this test needs Firefox on PATH, or its path in FIREFOX"
    lines = (f"user_pref({json.dumps(name)}, {json.dumps(value)});" for name, value in _PREFERENCES.items())
    (profile / "user.js").write_text("\n".join(lines))
    process = await asyncio.create_subprocess_exec(
        *(firefox, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0"),
        env=os.environ | variables | {"HOME": str(profile)},
        stdout=asyncio.subprocess.DEVNULL,
        stderr=asyncio.subprocess.PIPE,
    )
    try:
        while not (
            found := re.search(r"BiDi listening on (\S+)", line := (await process.stderr.readline()).decode())
        ):
            assert line, "Firefox did not start"
        async with connect(f"{found[1]}/session", proxy=None) as socket:
            await (tab := Tab(socket)).open(address)
            yield tab
    finally:
        process.terminate()
        await process.communicate()
