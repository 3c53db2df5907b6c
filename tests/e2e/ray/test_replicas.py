"""Two replicas on one local cluster. The tests run in order, as a late one takes them down."""

import asyncio
import contextlib
import ipaddress
import json
import os
import re

import psutil
import pytest
import pytest_asyncio
from websockets.exceptions import InvalidStatus

from duplex import SetupError
from duplex.engines import HttpEngine
from duplex.ray import build
from tests.e2e.ray.cluster import KEY, MAX_CALLS, NODE, running, until
from tests.support.hosting import eventually

pytestmark = [
    pytest.mark.ray,
    pytest.mark.asyncio(loop_scope="module"),
    pytest.mark.filterwarnings("ignore::DeprecationWarning:ray"),
]


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def cluster():
    async with running() as cluster:
        yield cluster


@pytest_asyncio.fixture(loop_scope="module")
async def routes(cluster):
    return await cluster.routes()


async def status_of(call):
    with pytest.raises(InvalidStatus) as refusal:
        async with call:
            pass
    response = refusal.value.response
    return response.status_code, json.loads(response.body)["error"]["code"]


async def until_calls(cluster, counts):
    async def are_held():
        return sorted((await cluster.metric("duplex_calls")).values()) == counts

    await until(are_held)


async def test_the_cluster_listens_on_loopback_only(cluster):
    sockets = [each for process in cluster.processes() for each in process.net_connections()]
    hosts = {each.laddr.ip.removeprefix("::ffff:") for each in sockets if each.status == psutil.CONN_LISTEN}
    assert hosts and all(ipaddress.ip_address(host).is_loopback for host in hosts)


async def test_a_secret_from_one_replica_opens_a_browsers_call_on_the_other(cluster, routes):
    (_, here), (other, there) = routes.items()
    wish = {"session": {"type": "realtime", "instructions": "Be brief."}}
    _, body, _ = await cluster.request("POST", "/v1/realtime/client_secrets", here, json=wish)
    offered = ["realtime", f"openai-insecure-api-key.{json.loads(body)['value']}"]
    async with cluster.by_websocket(there, None, subprotocols=offered, origin=cluster.address) as caller:
        assert await cluster.ask(caller) == other
    assert (caller.socket.subprotocol, caller.events[0]["session"]["instructions"]) == (
        "realtime",
        "Be brief.",
    )


async def test_refusals_come_through_the_proxy(cluster):
    assert await status_of(cluster.by_websocket(key="wrong")) == (401, "invalid_api_key")
    assert (await cluster.request("GET", "/metrics", key=None))[0] == 401
    async with cluster.by_websocket(key=None, origin=cluster.address) as page:
        await page.socket.wait_closed()
    assert (page.socket.close_code, page.events[0]["error"]["code"]) == (1008, "invalid_api_key")


async def test_a_full_replica_refuses_at_once_and_one_scrape_counts_both(cluster, routes):
    full, spare = routes.values()
    await until_calls(cluster, [0, 0])
    async with contextlib.AsyncExitStack() as calls:
        await calls.enter_async_context(cluster.by_webrtc(full))
        for route in [full] * (MAX_CALLS - 1) + [spare]:
            await calls.enter_async_context(cluster.by_websocket(route))
        assert await status_of(cluster.by_websocket(full)) == (503, "too_many_calls")
        assert (await cluster.request("GET", "/health", full))[0] == 200
        await until_calls(cluster, [1, MAX_CALLS])
    await until_calls(cluster, [0, 0])


async def test_webrtc_media_goes_to_each_replicas_own_port_and_hanging_up_finds_it(cluster, routes):
    async with contextlib.AsyncExitStack() as calls:
        callers = [await calls.enter_async_context(cluster.by_webrtc(route)) for route in routes.values()]
        for caller, (replica, route) in zip(callers, routes.items(), strict=True):
            ((host, port),) = set(re.findall(r"udp \d+ (\S+) (\d+)", caller.peer.remoteDescription.sdp))
            assert host == NODE and 50_000 <= int(port) < 50_100
            assert (host, int(port)) in [each.laddr for each in replica.net_connections("udp")]
            assert await cluster.ask(caller) == replica
            assert (await cluster.request("POST", f"{caller.location}/hangup", route))[0] == 200
            await eventually(lambda peer=caller.peer: peer.connectionState == "closed")


async def test_a_dropped_call_is_resumed_by_its_route(cluster, routes):
    (replica, route), (_, elsewhere) = routes.items()
    async with cluster.by_websocket(route) as caller:
        await cluster.ask(caller)
        caller.socket.transport.abort()
    token = caller.events[0]["resume"]["token"]
    assert await status_of(cluster.by_websocket(elsewhere, token)) == (404, "call_not_found")
    async with cluster.by_websocket(route, token) as resumed:
        assert await cluster.ask(resumed) == replica
    prompt = cluster.chat_of(resumed)["body"]["messages"]
    assert [message["role"] for message in prompt[1:]] == ["user", "assistant", "user"]
    logs = cluster.logs()
    assert '"message": "Resumed by websocket"' in logs and KEY not in logs and token not in logs


async def test_when_a_replica_is_killed_the_others_calls_go_on_and_new_ones_connect(cluster, routes):
    (doomed, its_route), (survivor, other_route) = routes.items()
    async with (
        cluster.by_websocket(its_route) as lost,
        cluster.by_websocket(other_route) as by_socket,
        cluster.by_webrtc(other_route) as by_webrtc,
    ):
        assert [await cluster.ask(each) for each in (lost, by_socket)] == [doomed, survivor]
        doomed.kill()
        await eventually(lambda: lost.socket.close_code)
        assert lost.socket.close_code not in (1000, 1001)
        for route in (its_route, other_route, None):
            async with cluster.by_websocket(route) as new:
                await cluster.ask(new)
        assert [await cluster.ask(each) for each in (by_socket, by_webrtc)] == [survivor, survivor]

        replicas = set(await cluster.routes())
        assert survivor in replicas and doomed not in replicas
        assert [await cluster.ask(each) for each in (by_socket, by_webrtc)] == [survivor, survivor]
        await until_calls(cluster, [0, 2])


async def test_replicas_that_are_stopped_keep_their_calls_for_a_while(cluster, routes):
    from ray import serve

    async def is_gone():
        return (await cluster.request("GET", "/health"))[0] == 404

    one, other = routes.values()
    async with cluster.by_websocket(one) as by_socket, cluster.by_webrtc(other) as by_webrtc:
        deleting = asyncio.create_task(asyncio.to_thread(serve.delete, "duplex"))
        await until(is_gone)
        await cluster.ask(by_webrtc)
        await cluster.ask(by_socket)
        assert (await by_webrtc.until("error"))["error"]["code"] == "server_stopping"
    await deleting
    await eventually(lambda: not cluster.processes("Gateway"))


async def test_a_replica_whose_engine_has_died_is_replaced(cluster, tmp_path):
    from ray import serve

    class Mortal(HttpEngine):
        @property
        def trouble(self):
            return "the engine died" if (tmp_path / str(os.getpid())).exists() else None

    async def is_replaced():
        return not first.is_running() and (await cluster.request("GET", "/health"))[0] == 200

    settings = {"llm": Mortal(cluster.models.url), "stt": None, "tts": cluster.models.url}
    await asyncio.to_thread(serve.run, build(settings | {"deployment": {"health_check_period_s": 0.5}}))
    async with cluster.by_websocket() as caller:
        first = await cluster.ask(caller)
    (tmp_path / str(first.pid)).touch()
    await until(is_replaced)
    async with cluster.by_websocket() as caller:
        assert await cluster.ask(caller) != first


@pytest.mark.parametrize("options", [{"replicas": 2}, {"num_replicas": "many"}])
async def test_wrong_options_for_ray_are_named(options):
    with pytest.raises(SetupError, match=r"'deployment' is wrong: .*replicas"):
        build({"allow_anyone": True, "deployment": options})
