"""The page's call through a real coturn, with every other path shut."""

import asyncio

import pytest
from aioice import stun, turn
from playwright.async_api import expect

from duplex.server import WebRtcConfig
from tests.support.browser import IN_BROWSER, captions, speech, start
from tests.support.coturn import SECRET, turn_server
from tests.support.fakes import FakeRecognizer, fake_models

pytestmark = IN_BROWSER

_KEEPING_THE_PEER = """
window.RTCPeerConnection = class extends RTCPeerConnection {
  constructor(config) {
    super({ ...config, iceTransportPolicy: "%s" });
    window.peer = this;
  }
};
"""
_PATH = """async () => {
  const stats = await peer.getStats();
  const transport = [...stats.values()].find((each) => each.type === "transport");
  const pair = stats.get(transport.selectedCandidatePairId);
  return [pair.localCandidateId, pair.remoteCandidateId].map((id) => stats.get(id).candidateType);
}"""


async def path_of_a_call(calling, webrtc, policy):
    async with calling(fake_models(stt=FakeRecognizer("How far is it?")), webrtc=webrtc) as page:
        await page.evaluate(f"() => {{ {_KEEPING_THE_PEER % policy} }}")
        await start(page)
        await page.evaluate(speech("turn_03"))
        await expect(captions(page, "assistant")).to_contain_text("Here is the answer.")
        assert await page.evaluate("heard.loud") > 5
        return await page.evaluate(_PATH)


async def test_a_browser_that_can_reach_only_the_relay_calls_with_an_expiring_credential(calling, tmp_path):
    async with turn_server(tmp_path) as place:
        webrtc = WebRtcConfig(ice_servers=[f"turn:{place}?transport=tcp"], turn_secret=SECRET)
        assert (await path_of_a_call(calling, webrtc, "relay"))[0] == "relay"


async def test_a_server_behind_a_firewall_is_reached_by_its_own_relay_and_keeps_the_password(
    calling, tmp_path, monkeypatch
):
    monkeypatch.setattr("duplex.transports.webrtc.ice._choose_addresses", lambda *_: [])
    async with turn_server(tmp_path, "duplex:hunter2") as place:
        webrtc = WebRtcConfig(ice_servers=[f"turn:duplex:hunter2@{place}"])
        assert (await path_of_a_call(calling, webrtc, "all"))[1] == "relay"


async def test_coturn_refuses_a_credential_once_it_has_expired(tmp_path, monkeypatch):
    async def allocate():
        (server,) = WebRtcConfig(ice_servers=[f"turn:{place}"], turn_secret=SECRET).ice_servers_for_clients()
        address = ("127.0.0.1", int(place.partition(":")[2]))
        transport, _ = await turn.create_turn_endpoint(
            asyncio.DatagramProtocol, address, server.username, server.credential
        )
        transport.close()

    async with turn_server(tmp_path) as place:
        await allocate()
        monkeypatch.setattr("duplex.transports.webrtc.config.CREDENTIAL_S", -1)
        with pytest.raises(stun.TransactionFailed, match="401"):
            await allocate()
