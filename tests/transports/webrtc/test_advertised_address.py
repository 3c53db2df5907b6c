"""A gateway behind a reverse proxy, on a machine with several addresses."""

import psutil

from benchmarks.callers import by_webrtc
from duplex.server import WebRtcConfig
from duplex.server.run import serving
from tests.support.fakes import fake_models

SECOND_ADDRESS = "127.0.0.2"


async def test_media_answers_from_the_machines_own_advertised_address(monkeypatch):
    monkeypatch.setattr("duplex.transports.webrtc.ice.own_addresses", lambda: [SECOND_ADDRESS])
    config = WebRtcConfig(advertised_address=SECOND_ADDRESS)
    async with serving(fake_models(), "127.0.0.1", 0, config) as address, by_webrtc(address) as caller:
        assert caller.peer.connectionState == "connected"
        assert SECOND_ADDRESS in [each.laddr.ip for each in psutil.Process().net_connections("udp")]
