import asyncio
import contextlib
import random
import socket

import pytest

from benchmarks.clips import load_clips
from benchmarks.telephones import AsteriskPhone, by_audiosocket
from duplex import Agent, SetupError
from duplex.server import CallLimits, TelephoneConfig, create_app
from tests.support.fakes import fake_models
from tests.support.fuzzing import damage_bytes
from tests.support.hosting import eventually


def server(agent=None, port=0, allow=(), **limits):
    telephones = TelephoneConfig(audiosocket_port=port, audiosocket_allow=allow)
    return create_app(fake_models(agent=agent), telephones=telephones, limits=CallLimits(**limits))


async def test_a_call_goes_on_beside_damaged_streams_and_ends_with_a_hang_up(caplog):
    chance, other = random.Random(0), AsteriskPhone()
    stream = b"".join([*other.opening(), *other.carrying(bytes(320)) * 5])
    async with server() as app, by_audiosocket(app.audiosocket_port) as phone:
        for data in (b"", b"GET / HTTP/1.1\r\n\r\n", *(damage_bytes(stream, chance) for _ in range(40))):
            _, writer = await asyncio.open_connection("127.0.0.1", app.audiosocket_port)
            writer.write(data)
            await asyncio.sleep(0.01)
            chance.choice([writer.close, writer.transport.abort])()
        asked = await phone.say(load_clips()["turn_03"])
        await eventually(lambda: phone.sounds(asked))
        await app.aclose()
        await asyncio.wait_for(phone.ended.wait(), 30)
    assert phone.events == [{"type": "hang up"}]
    assert not [record for record in caplog.records if record.levelname == "ERROR"]


async def test_a_full_server_sends_an_error_frame_and_a_closed_socket_frees_the_place():
    agent, ended = Agent(), []
    agent.on_end(ended.append)
    async with server(agent, max_calls=1) as app:
        async with by_audiosocket(app.audiosocket_port) as first:
            await eventually(lambda: first.arrivals)
            async with by_audiosocket(app.audiosocket_port) as second:
                await asyncio.wait_for(second.ended.wait(), 30)
        await eventually(lambda: ended)
    assert second.events == [{"type": "error"}] and not first.events


@pytest.mark.parametrize(("allow", "is_taken"), [(["127.0.0.2"], False), (["127.0.0.0/30"], True)])
async def test_only_the_addresses_that_are_allowed_may_connect(allow, is_taken, caplog):
    async with server(allow=allow) as app, by_audiosocket(app.audiosocket_port) as phone:
        await eventually(lambda: phone.arrivals or phone.ended.is_set())
    assert bool(phone.arrivals) == is_taken != ("--audiosocket-allow" in caplog.text)


@pytest.mark.parametrize(
    ("allow", "host"), [([], "127.0.0.1"), (["192.0.2.0/24"], "0.0.0.0"), (["2001:db8::1"], "::")]
)
async def test_it_listens_on_loopback_unless_others_may_connect(allow, host, monkeypatch):
    asked = []

    def on_loopback(address, **_):
        asked.append(address[0])
        return create_server(("127.0.0.1", 0))

    create_server = socket.create_server
    monkeypatch.setattr(socket, "create_server", on_loopback)
    async with server(allow=allow):
        assert asked == [host]


async def test_a_setting_that_cannot_work_is_named():
    with pytest.raises(SetupError, match="pbx"):
        server(allow=["pbx.example.com"])
    with pytest.raises(SetupError, match="needs --audiosocket-port"):
        server(port=None, allow=["192.0.2.1"])
    with (
        contextlib.closing(socket.create_server(("127.0.0.1", 0))) as taken,
        pytest.raises(SetupError, match=r"in use.*--audiosocket-port"),
    ):
        await server(port=taken.getsockname()[1]).__aenter__()
