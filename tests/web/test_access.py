"""A server that asks for a key, or is full."""

from playwright.async_api import expect

from duplex.server import CallLimits, create_app
from duplex.server.run import serving_app
from tests.support.browser import IN_BROWSER, captions, press, start, type_message
from tests.support.fakes import fake_models
from tests.support.hosting import udp_unusable
from tests.support.legibility import flaws_in_every_setting
from tests.support.network import Line

pytestmark = IN_BROWSER

KEY = "c2VjcmV0/key+="  # signs that no subprotocol can hold


async def give(page, key):
    await page.get_by_label("API key or client secret").fill(key)
    await press(page, "Connect")


async def test_it_asks_for_the_key_and_calls_with_a_secret_also_where_udp_is_blocked(calling, monkeypatch):
    udp_unusable(monkeypatch)
    async with calling(api_keys=[KEY], limits=CallLimits(max_calls=1)) as page:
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
        assert await flaws_in_every_setting(page) == []
        await give(page, f" {KEY} ")
        await expect(captions(page, "user")).to_contain_text("Hello.")
        await expect(page.get_by_role("status")).to_have_text("Connected by WebSocket")
        assert await page.evaluate("localStorage.length + sessionStorage.length") == 0
    assert {url.rpartition("/")[2] for url, bearer in requests if KEY in str(bearer)} == {"client_secrets"}


async def test_a_secrets_link_needs_no_key_and_answers_the_dialog_and_a_full_server_says_so(visit):
    app = create_app(fake_models(), api_keys=[KEY], limits=CallLimits(max_calls=1))
    async with serving_app(app, "127.0.0.1", 0, None) as address, visit(address) as page:
        link = f"{address}/#secret={app.create_secret()}"
        await page.goto("about:blank")
        await page.goto(link)
        async with Line(address, KEY):
            await press(page, "Start")
            await expect(page.get_by_role("alert")).to_contain_text("at its limit of calls")
        await page.reload()
        await press(page, "Start")
        await expect(page.get_by_role("dialog")).to_contain_text("open that link again")
        await page.goto(link)
        await expect(page.get_by_role("status")).to_have_text("Connected by WebRTC")
        await expect(page.get_by_role("dialog")).to_have_count(0)
        assert "secret" not in page.url
        await press(page, "Hang up")
        await start(page)
