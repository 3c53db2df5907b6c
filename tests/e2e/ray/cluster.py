"""A local Ray cluster that reaches no one, running the documented config."""

import asyncio
import contextlib
import itertools
import json
import os
import socket
import sys
import tempfile
from pathlib import Path
from unittest import mock

import aiohttp
import psutil
import yaml
from prometheus_client.parser import text_string_to_metric_families
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosedError

from benchmarks.callers import Caller, RtcCaller
from tests.support.hosting import eventually
from tests.support.model_server import ModelServer

CONFIG = Path(__file__).parents[3] / "examples" / "ray.yaml"
KEY = "key-of-the-cluster"
NODE, PROXY = "127.0.0.1", "127.0.0.2"  # apart, as when a proxy hands a call to another node
MAX_CALLS = 4
_PATIENCE_S = 180


@contextlib.contextmanager
def ray_on_loopback():
    with tempfile.TemporaryDirectory(prefix="ray") as home:  # short, for the Unix sockets in it
        # Without this file Ray asks the clouds' metadata addresses where it runs, even with usage stats off.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        variables = {
            "HOME": home,
            "PYTHONPATH": str(Path(__file__).with_name("on_loopback")),
            "RAY_DEDUP_LOGS": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, keeps the node's address at loopback
            "RAY_USAGE_STATS_ENABLED": "0",
            "HF_HUB_OFFLINE": "1",
            "DUPLEX_API_KEY": KEY,
        }
        with mock.patch.dict(os.environ, variables):
            assert "ray" not in sys.modules, "Ray reads those variables when it is imported"
            import ray

            options = {"num_cpus": 2, "num_gpus": 0, "object_store_memory": 100 << 20, "_temp_dir": home}
            with ray.init("local", include_dashboard=False, log_to_driver=False, **options) as context:
                yield context.address_info["gcs_address"], Path(home)


@contextlib.asynccontextmanager
async def running():
    with ray_on_loopback() as (address, home):
        async with ModelServer() as models:
            with socket.create_server((PROXY, 0)) as probe:
                port = probe.getsockname()[1]
            config = yaml.safe_load(CONFIG.read_text())
            config["http_options"] |= {"host": PROXY, "port": port}
            args = config["applications"][0]["args"]
            args |= dict.fromkeys(["llm", "stt", "tts"], models.url)
            args |= {"max_calls": MAX_CALLS, "drain_timeout": 10}
            (file := home / CONFIG.name).write_text(yaml.safe_dump(config))
            command = [Path(sys.executable).with_name("serve"), "run", file, "--address", address]
            process = await asyncio.create_subprocess_exec(*command)
            try:
                cluster = Cluster(f"http://{PROXY}:{port}", models, home)
                await cluster.until_replicas(2)
                yield cluster
            finally:
                process.kill()
                await process.wait()


async def until(condition):
    async with asyncio.timeout(_PATIENCE_S):
        while not (result := await condition()):
            await asyncio.sleep(0.2)
    return result


class Cluster:
    """A `route` is a value of the header by which Ray picks a replica."""

    def __init__(self, address, models, home):
        self.address = address
        self.models = models
        self._home = home

    def logs(self):
        files = self._home.glob("session_latest/logs/**/*")
        return "".join(file.read_text(errors="replace") for file in files if file.is_file())

    def processes(self, title=""):
        found = []
        for child in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.Error):
                if title in " ".join(child.cmdline()) and child.status() != psutil.STATUS_ZOMBIE:
                    found.append(child)
        return found

    async def until_replicas(self, count):
        from ray import serve

        async def are_running():
            application = (await asyncio.to_thread(serve.status)).applications.get("duplex")
            assert not application or application.status != "DEPLOY_FAILED", application
            gateway = application and application.deployments.get("Gateway")
            with contextlib.suppress(aiohttp.ClientConnectionError):
                healthy = (await self.request("GET", "/health"))[0] == 200
                return healthy and gateway and gateway.replica_states == {"RUNNING": count}

        await until(are_running)

    async def request(self, method, path, route=None, key=KEY, **options):
        url, headers = self.address + path, _headers(route, key)
        async with aiohttp.request(method, url, headers=headers, **options) as response:
            return response.status, await response.text(), response.headers

    async def metric(self, name):
        """Its value for each replica."""
        families = text_string_to_metric_families((await self.request("GET", "/metrics"))[1])
        return {s.labels["replica"]: s.value for each in families for s in each.samples if s.name == name}

    @contextlib.asynccontextmanager
    async def by_websocket(self, route=None, key=KEY, **options):
        url = f"{self.address.replace('http', 'ws')}/v1/realtime?duplex=1"
        async with connect(url, additional_headers=_headers(route, key), proxy=None, **options) as websocket:
            caller = _SocketCaller(websocket)
            reading = asyncio.create_task(caller.read())
            yield caller
        await reading

    @contextlib.asynccontextmanager
    async def by_webrtc(self, route):
        caller = RtcCaller()
        try:
            offer = await caller.offer()
            status, answer, headers = await self.request("POST", "/v1/realtime/calls", route, data=offer)
            assert status == 201, answer
            caller.location = headers["Location"]
            await caller.accept(answer)
            yield caller
        finally:
            await caller.peer.close()

    async def ask(self, caller):
        """Has a turn answered aloud, and returns the process that asked the model."""
        replies, sounds = len(caller.of("response.done")), len(caller.sounds())
        item = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Hello."}]}
        caller.send("conversation.item.create", item=item)
        caller.send("response.create")
        await eventually(lambda: caller.of("response.done")[replies:] or caller.of("error"))
        assert not caller.of("error"), caller.of("error")
        response = caller.of("response.done")[-1]["response"]
        assert (response["status"], response["output"][0]["content"][0]["transcript"]) == (
            "completed",
            "Hello there.",
        )
        assert caller.of("response.output_audio.delta") or len(caller.sounds()) > sounds
        peer = self.chat_of(caller)["peer"]
        return next(p for p in self.processes("Gateway") if peer in [c.laddr for c in p.net_connections()])

    def chat_of(self, caller):
        """Its last request to the chat model, known by the header that a router would use."""
        session_id = caller.events[0]["session"]["id"]
        return [each for each in self.models.requests if each["headers"].get("X-Session-ID") == session_id][
            -1
        ]

    async def routes(self):
        """One for each of two replicas, by its process."""
        routes, names = {}, map(str, itertools.count())
        async with asyncio.timeout(_PATIENCE_S):
            while len(routes) < 2:
                async with self.by_websocket(route := next(names)) as caller:
                    routes[await self.ask(caller)] = route
        return routes


class _SocketCaller(Caller):
    def __init__(self, websocket):
        super().__init__()
        self.socket = websocket
        self._sending = set()

    def send(self, kind, /, **fields):
        self._sending.add(asyncio.create_task(self.socket.send(json.dumps({"type": kind, **fields}))))

    async def read(self):
        with contextlib.suppress(ConnectionClosedError):
            async for message in self.socket:
                self.events.append(json.loads(message))


def _headers(route, key):
    return ({"X-Session-ID": route} if route else {}) | ({"Authorization": f"Bearer {key}"} if key else {})
