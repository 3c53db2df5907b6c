"""The page in real Chromium, with a server that asks for a key, is full, or drops the call."""

import asyncio

import pytest
from playwright.async_api import expect

from duplex.server import CallLimits, create_app
from duplex.server.run import serving, serving_app
from tests.support.browser import browsing, captions, press, type_message
from tests.support.fakes import STORY, FakeModel, fake_models
from tests.support.hosting import udp_unusable
from tests.support.network import Line, Relay, metrics, until_metric

pytestmark = pytest.mark.browser

KEY = "c2VjcmV0/key+="  # signs that no subprotocol can hold


def remembering():
    return fake_models(FakeModel(lambda request: request.messages[min(1, len(request.messages) - 1)].text))


async def give(page, key):
    await page.get_by_label("API key or client secret").fill(key)
    await press(page, "Connect")


async def test_it_asks_for_the_key_and_calls_with_a_secret(link, silence):
    server = serving(fake_models(), "127.0.0.1", 0, api_keys=[KEY], limits=CallLimits(max_calls=1))
    async with server as address, browsing(address, microphone=silence) as page:
        requests = []
        page.on(
            "request", lambda request: requests.append((request.url, request.headers.get("authorization")))
        )
        await type_message(page, "Hello.")
        await press(page, "Cancel")
        await expect(page.get_by_role("alert")).to_contain_text("needs a key")
        await press(page, "Send")
        await give(page, "wrong")
        await expect(page.get_by_role("dialog")).to_contain_text("refused that key")
        await give(page, f" {KEY} ")
        await expect(captions(page, "assistant")).to_contain_text("Here is the answer.")
        await expect(page.get_by_role("status")).to_have_text(f"Connected by {link}")
        assert await page.evaluate("localStorage.length + sessionStorage.length") == 0
    assert {url.rpartition("/")[2] for url, bearer in requests if KEY in str(bearer)} == {"client_secrets"}


async def test_a_link_with_a_secret_needs_no_key_and_a_full_server_says_so(silence):
    app = create_app(fake_models(), api_keys=[KEY], limits=CallLimits(max_calls=1))
    async with (
        serving_app(app, "127.0.0.1", 0, None) as address,
        browsing(address, microphone=silence) as page,
    ):
        await page.goto("about:blank")
        await page.goto(f"{address}/#secret={app.create_secret()}")
        async with Line(address, KEY):
            await press(page, "Start")
            await expect(page.get_by_role("alert")).to_contain_text("at its limit of calls")
        await press(page, "Start")
        await expect(page.get_by_role("status")).to_have_text("Connected by WebRTC")
        assert "secret" not in page.url


async def test_a_dropped_socket_comes_back_with_its_history_and_what_was_typed_meanwhile(
    silence, monkeypatch
):
    udp_unusable(monkeypatch)
    async with (
        serving(remembering(), "127.0.0.1", 0) as address,
        Relay(address) as relay,
        browsing(relay.address, microphone=silence) as page,
    ):
        await press(page, "Start")
        await type_message(page, "I am Ada.")
        await expect(captions(page, "assistant")).to_have_count(1)
        relay.is_down = True
        relay.cut()
        await expect(page.get_by_role("status")).to_have_text("Reconnecting")
        await type_message(page, "Who am I?")
        await asyncio.sleep(2)
        relay.is_down = False
        await expect(captions(page, "assistant").locator("p")).to_have_text(["I am Ada."] * 2)
        await press(page, "Hang up")
        await until_metric(address, "duplex_calls", 0)
        counted = await metrics(address)
    assert counted["duplex_calls_resumed_total"] == 1 and "duplex_calls_ended_total lost" not in counted


@pytest.mark.parametrize("udp_returns", [True, False])
async def test_a_webrtc_call_outlasts_a_loss_of_udp(udp_returns, silence, monkeypatch):
    async with (
        serving(remembering(), "127.0.0.1", 0) as address,
        browsing(address, microphone=silence) as page,
    ):
        await press(page, "Start")
        await type_message(page, "I am Ada.")
        await expect(captions(page, "assistant")).to_have_count(1)
        if udp_returns:
            await page.route("**/calls?*last_event_id*", lambda route: (outage.undo(), route.continue_())[1])
        with monkeypatch.context() as outage:
            udp_unusable(outage)
            monkeypatch.setattr("aioice.ice.CONSENT_FAILURES", 999)
            await until_metric(address, "duplex_calls_resumed_total", 1)
            await type_message(page, "Who am I?")
            await expect(captions(page, "assistant").locator("p")).to_have_text(["I am Ada."] * 2)
        link = "WebRTC" if udp_returns else "WebSocket"
        await expect(page.get_by_role("status")).to_have_text(f"Connected by {link}")
        assert (await metrics(address))["duplex_calls"] == 1


async def test_a_call_that_the_server_no_longer_has_is_reported_as_lost(silence, monkeypatch):
    udp_unusable(monkeypatch)
    server = serving(fake_models(), "127.0.0.1", 0, limits=CallLimits(resume_timeout=1.5))
    async with (
        server as address,
        Relay(address) as relay,
        browsing(relay.address, microphone=silence) as page,
    ):
        await press(page, "Start")
        await expect(page.get_by_role("status")).to_have_text("Connected by WebSocket")
        relay.is_down = True
        relay.cut()
        await expect(page.get_by_role("alert")).to_contain_text("connection to the server was lost")
        await expect(page.get_by_role("button", name="Start")).to_be_visible()


async def test_what_was_said_into_a_dead_link_is_not_taken_as_heard(silence, monkeypatch):
    udp_unusable(monkeypatch)
    model = FakeModel(lambda request: STORY if len(request.messages) < 3 else "Fine.")
    async with (
        serving(fake_models(model), "127.0.0.1", 0) as address,
        Relay(address) as relay,
        browsing(relay.address, microphone=silence) as page,
    ):
        await type_message(page, "A story.")
        await expect(page.get_by_role("log")).to_contain_text("part one")
        relay.mute()
        await until_metric(address, "duplex_replies_total completed", 1)
        relay.cut()
        await until_metric(address, "duplex_calls_resumed_total", 1)
        await type_message(page, "Go on.")
        await expect(page.get_by_role("log")).to_contain_text("Fine.")
    assert "This is" in model.last_prompt[2][1] and "six" not in model.last_prompt[2][1]
