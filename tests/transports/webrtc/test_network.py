"""Offers, addresses, ports, ICE servers and TLS."""

import asyncio
import contextlib
import io
import ipaddress
import random
import re
import socket
import ssl
import sys

import aiohttp
import pytest
from aioice import stun

from benchmarks.callers import RtcCaller, by_webrtc
from duplex import SetupError
from duplex.client import RealtimeClient
from duplex.server import WebRtcConfig, create_app
from duplex.server.run import serving
from duplex.server.tls import Certificate, self_signed
from duplex.transports.webrtc import ice
from tests.support.fakes import fake_models
from tests.support.hosting import hosting

DOCUMENTATION_ADDRESS = "203.0.113.7"  # only ever written into SDP
destinations = None


def note_destination(event, arguments):
    if destinations is not None and event in ("socket.sendto", "socket.connect", "socket.bind"):
        destinations.append(arguments[1][0])
    elif destinations is not None and event in ("socket.getaddrinfo", "socket.gethostbyname"):
        destinations.append(arguments[0])


@pytest.fixture
async def offer():
    caller = RtcCaller()
    yield await caller.offer()
    await caller.peer.close()


@pytest.fixture
def bound(monkeypatch):
    """The address that was asked for, by port. Every socket is really on loopback."""

    class StaysOnLoopback(socket.socket):
        def __init__(self, family=-1, *arguments, **options):
            super().__init__(socket.AF_INET if family == socket.AF_INET6 else family, *arguments, **options)

        def bind(self, address):
            asked[address[1]] = address[0]
            super().bind(("127.0.0.1", address[1]))

    asked = {}
    monkeypatch.setattr(socket, "socket", StaysOnLoopback)
    return asked


@pytest.fixture
async def stun_url():
    class StunServer(asyncio.DatagramProtocol):
        def datagram_received(self, data, sender):
            request = stun.parse_message(data)
            response = stun.Message(stun.Method.BINDING, stun.Class.RESPONSE, request.transaction_id)
            response.attributes["XOR-MAPPED-ADDRESS"] = (DOCUMENTATION_ADDRESS, 4000)
            transport.sendto(bytes(response), sender)

    transport, _ = await asyncio.get_running_loop().create_datagram_endpoint(StunServer, ("127.0.0.1", 0))
    with contextlib.closing(transport):
        yield f"stun:127.0.0.1:{transport.get_extra_info('sockname')[1]}"


@contextlib.asynccontextmanager
async def signaling(**config):
    async def post(data, **options):
        async with aiohttp.request("POST", f"{address}/v1/realtime/calls", data=data, **options) as response:
            return response.status, await (response.text() if response.ok else response.json())

    async with serving(fake_models(), "127.0.0.1", 0, WebRtcConfig(**config)) as address:
        post.address = address
        yield post


def candidates(answer):
    return set(re.findall(r"a=candidate:\S+ 1 udp \d+ (\S+) (\d+) typ (\w+)", answer))


def free_udp_port():
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def form(**fields):
    data = aiohttp.FormData(default_to_multipart=True)
    for name, value in fields.items():
        data.add_field(name, value)
    return data


async def test_by_default_the_answer_waits_for_no_one_and_nothing_leaves_the_machine(offer, monkeypatch):
    """With no lookup and no packet to wait for, an answer takes only its own computation."""
    with socket.socket(type=socket.SOCK_DGRAM) as bystander:
        bystander.bind(("127.0.0.1", 0))
        bystander.setblocking(False)
        extra = (
            f"a=candidate:1 1 udp 9 127.0.0.1 {bystander.getsockname()[1]} typ host\r\n"
            "a=candidate:2 1 udp 9 0a1b2c3d.local 9 typ host\r\n"
        )
        monkeypatch.setattr("aioice.ice.get_or_create_mdns_protocol", None)
        monkeypatch.setattr(sys.modules[__name__], "destinations", [])
        sys.addaudithook(note_destination)  # it cannot be removed, and does nothing after this test
        async with signaling() as post:
            status, answer = await post(offer.replace("a=candidate", extra + "a=candidate", 1))
            async with by_webrtc(post.address):
                pass
        with pytest.raises(BlockingIOError):
            bystander.recv(1)
    assert status == 201 and {(host, kind) for host, _, kind in candidates(answer)} == {("127.0.0.1", "host")}
    assert len(destinations) > 5 and all(ipaddress.ip_address(host).is_loopback for host in destinations)


async def test_the_answer_holds_only_the_advertised_address_and_port_range(offer, bound):
    port = free_udp_port()
    async with signaling(udp_ports=range(port, port + 1), advertised_address=DOCUMENTATION_ADDRESS) as post:
        _, answer = await post(offer)
        status, refusal = await post(offer)
    assert candidates(answer) == {(DOCUMENTATION_ADDRESS, str(port), "host")}
    assert set(re.findall(r"\b\d+\.\d+\.\d+\.\d+\b", answer)) <= {DOCUMENTATION_ADDRESS, "0.0.0.0"}
    assert (status, refusal["error"]["code"]) == (503, "no_udp_port") and bound[port] == "0.0.0.0"


@pytest.mark.parametrize(
    ("reached_at", "asks_stun", "chosen"),
    [
        ("127.0.0.1", False, ["127.0.0.1", "192.0.2.1"]),
        ("::1", False, ["::1", "127.0.0.1", "192.0.2.1"]),
        ("/run/duplex.sock", False, ["127.0.0.1", "192.0.2.1"]),
        ("::ffff:192.0.2.2", False, ["192.0.2.2"]),
        ("127.0.0.1", True, ["127.0.0.1", "192.0.2.1", "192.0.2.2"]),
    ],
)
async def test_media_uses_the_address_that_was_reached_and_those_that_a_local_browser_shows(
    reached_at, asks_stun, chosen, offer, stun_url, bound, monkeypatch
):
    async def reached_there(scope, receive, send):
        await app(scope | {"server": (reached_at, 80)}, receive, send)

    monkeypatch.setattr(ice, "own_addresses", lambda: ["192.0.2.1", "192.0.2.2"])
    # With an ICE server, these would be sent to. Without one, they are only read.
    for host in () if asks_stun else ("192.0.2.1", DOCUMENTATION_ADDRESS):
        offer = offer.replace("a=candidate", f"a=candidate:1 1 udp 9 {host} 9 typ host\r\na=candidate", 1)
    config = WebRtcConfig(ice_servers=[stun_url] if asks_stun else [])
    async with (
        create_app(fake_models(), webrtc=config) as app,
        hosting(reached_there) as address,
        aiohttp.request("POST", f"{address}/v1/realtime/calls", data=offer) as response,
    ):
        hosts = re.findall(r"a=candidate:\S+ 1 udp \d+ (\S+) \d+ typ host", await response.text())
    assert list(dict.fromkeys(hosts)) == chosen


async def test_a_call_connects_on_its_port_range_and_frees_it():
    port = free_udp_port()
    async with signaling(udp_ports=range(port, port + 1), advertised_address="127.0.0.1") as post:
        for _ in range(2):
            async with by_webrtc(post.address) as caller:
                assert candidates(caller.peer.remoteDescription.sdp) == {("127.0.0.1", str(port), "host")}
            await asyncio.sleep(1)


async def test_a_stun_server_adds_its_address_and_reaches_the_page(offer, stun_url):
    async with signaling(ice_servers=[stun_url]) as post:
        assert (DOCUMENTATION_ADDRESS, "4000", "srflx") in candidates((await post(offer))[1])
        async with aiohttp.request("GET", f"{post.address}/ice-servers") as response:
            assert await response.json() == [{"urls": stun_url}]


def test_a_turn_url_gives_up_its_credentials_and_no_error_shows_them():
    config = WebRtcConfig(ice_servers=["turn:me%3Ax:p@ss:word@127.0.0.1:3479?transport=tcp"])
    (server,) = config.parsed_ice_servers()
    assert (server.urls, server.username, server.credential) == (
        "turn:127.0.0.1:3479?transport=tcp",
        "me:x",
        "p@ss:word",
    )
    for wrong in (
        "turn:me:secret@",
        "stun:me:secret@a:1",
        "http://secret",
        "stun://secret",
        "stun:secret:99999",
    ):
        with pytest.raises(SetupError) as raised:
            WebRtcConfig(ice_servers=[wrong])
        assert "secret" not in str(raised.value).replace("--turn-secret", "")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda sdp: "", "v=0"),
        (lambda sdp: b"\xff\xfe", "v=0"),
        (lambda sdp: '{"type": "offer"}', "v=0"),
        (lambda sdp: sdp[: sdp.index("m=")], "0 media sections"),
        (lambda sdp: sdp + sdp[sdp.index("m=") :] * 9, "20 media sections"),
        (lambda sdp: re.sub(r"a=ice-pwd.*\n", "", sdp), "ice-pwd"),
        (lambda sdp: re.sub(r"a=fingerprint.*\n", "", sdp), "fingerprint"),
        (lambda sdp: sdp.replace("a=rtcp-mux\r\n", ""), "RTCP mux"),
        (lambda sdp: sdp.replace("opus/", "speex/"), "Opus"),
        (lambda sdp: sdp.replace("m=audio", "m=audio x"), "cannot be read"),
        (lambda sdp: sdp + "a=x\r\n" * 300_000, "MiB"),
        (lambda sdp: sdp.replace("a=mid:1", "a=mid:0"), "mid of its own"),
        (lambda sdp: sdp.replace("BUNDLE 0", "BUNDLE 7"), "BUNDLE"),
        (lambda sdp: sdp + sdp[sdp.index("m=") : sdp.index("m=app")].replace("mid:0", "mid:2"), "one audio"),
        (lambda sdp: form(offer=sdp), "no 'sdp' field"),
        (lambda sdp: form(sdp=sdp, session="{"), "not valid JSON"),
        (lambda sdp: form(sdp=sdp, session='{"output_modalities": ["video"]}'), "output_modalities"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_bad_offer_gets_a_400_that_names_the_cause(offer, spoil, cause):
    async with signaling() as post:
        status, refusal = await post(spoil(offer))
        assert status == 400 and cause in refusal["error"]["message"]
        assert (await post(offer))[0] == 201


async def test_an_offer_is_taken_as_tools_and_editors_send_it(offer):
    async with signaling() as post:
        for data in (
            offer.replace("\r\n", "\n").strip(),
            f"\ufeff{offer}\n\n",
            form(sdp=io.BytesIO(offer.encode())),
        ):
            assert (await post(data))[0] == 201
        assert (await post("junk", headers={"Content-Type": "multipart/form-data; boundary=x"}))[0] == 400


async def test_a_damaged_offer_is_answered_or_refused_and_never_fails_the_server(offer, caplog):
    async with signaling() as post:
        _, leaver = await asyncio.open_connection("127.0.0.1", int(post.address.rsplit(":", 1)[1]))
        leaver.write(b"POST /v1/realtime/calls HTTP/1.1\r\nHost: a\r\nContent-Length: 99\r\n\r\nv=0")
        leaver.close()
        for seed in range(150):
            chance, lines = random.Random(seed), offer.splitlines()
            index = chance.randrange(len(lines))
            line = lines[index]
            lines[index] = chance.choice(
                ["", line[: chance.randrange(len(line))], line + " x", chance.choice(lines)]
            )
            assert (await post("\r\n".join(filter(None, lines))))[0] in (201, 400), (line, lines[index])
    assert not [record for record in caplog.records if record.levelname == "ERROR"]


async def test_a_self_signed_certificate_is_kept_private_and_serves_https(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    tls = self_signed([DOCUMENTATION_ADDRESS])
    pem = tls.chain.read_bytes()
    assert (
        self_signed([DOCUMENTATION_ADDRESS]).chain.read_bytes() == pem
        and not tls.chain.stat().st_mode & 0o077
    )
    trusting = aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=tls.chain))
    server = serving(fake_models(), "127.0.0.1", 0, tls=tls)
    async with server as address, trusting, aiohttp.request("GET", address, connector=trusting) as response:
        assert address.startswith("https://") and "<title>Duplex" in await response.text()
    (chain := tmp_path / "chain.pem").write_bytes(pem[: pem.index(b"-----BEGIN PRIVATE")])
    async with serving(fake_models(), "127.0.0.1", 0, tls=Certificate(chain, tls.chain)) as address:
        monkeypatch.setenv("SSL_CERT_FILE", str(tls.chain))
        async with RealtimeClient(address) as client:
            assert (await client.ask()).status == "completed"
    with pytest.raises(SetupError, match="not its own"):
        Certificate(tls.chain, self_signed([]).chain)
