"""The sign of a recorded call, and the recordings page, in real Chromium."""

import shutil

import pytest
from playwright.async_api import expect

from duplex.recording import Recording
from duplex.server import create_app
from duplex.server.run import serving_app
from tests.support.browser import IN_BROWSER, captions, press, type_message
from tests.support.fakes import fake_models
from tests.support.legibility import flaws_in_every_setting
from tests.support.recorded import SAMPLE, records

pytestmark = IN_BROWSER

KEY = "a-key-that-is-long-enough"


async def test_the_sign_shows_while_the_call_is_recorded(calling, tmp_path):
    models = fake_models(record=(folder := tmp_path / "calls"))
    async with calling(models) as page:
        sign = page.get_by_text("Recording", exact=True)
        await expect(sign).to_be_hidden()
        await type_message(page, "Hello.")
        await expect(sign).to_be_visible()
        await expect(captions(page, "assistant")).to_have_count(1)
        await press(page, "Hang up")
        await expect(sign).to_be_hidden()
        await type_message(page, "Hello.")
        await expect(sign).to_be_visible()
        folder.rename(tmp_path / "gone")
        await expect(page.get_by_role("alert")).to_contain_text("The recording has stopped")
        await expect(sign).to_be_hidden()
        await type_message(page, "Still there?")
        await expect(captions(page, "user").last).to_contain_text("Still there?")


async def test_the_key_opens_a_recording_whose_captions_seek(visit, tmp_path):
    shutil.copytree(SAMPLE, tmp_path / "call")
    app = create_app(fake_models(record=tmp_path), api_keys=[KEY])
    async with serving_app(app, "127.0.0.1", 0, None) as address, visit(address) as page:
        urls = []
        page.on("request", lambda request: urls.append(request.url))
        await page.goto(f"{address}/recordings")
        await page.get_by_label("API key").fill(app.create_secret())
        await press(page, "Open")
        await expect(page.get_by_role("dialog")).to_contain_text("refused that key")
        await page.get_by_label("API key").fill(KEY)
        await press(page, "Open")
        await page.get_by_role("navigation").get_by_role("link").click()

        log, player = page.get_by_role("log"), page.locator("audio")
        await expect(log.locator(".user p")).to_have_text(["<b>Look.</b>", "The weather?"])
        await expect(log.locator(".tool p")).to_have_text(['weather {"city": "Paris"}', "wet"])
        await expect(log.locator(".alert img")).to_have_js_property("naturalWidth", 192)
        await expect(log.locator(".user img")).to_have_js_property("naturalWidth", 320)
        await expect(page.get_by_role("group", name="Timeline").locator(".assistant")).to_have_count(1)
        await expect(player).to_have_js_property("readyState", 4)
        assert await flaws_in_every_setting(page) == []
        await log.locator(".assistant").click()
        await expect(log.locator(".assistant")).to_have_attribute("aria-current", "true")
        recording = Recording.read(SAMPLE)
        moments = records(recording, "reply_started")[0].t, recording.seconds
        assert await player.evaluate("a => [a.currentTime, a.duration]") == pytest.approx(moments, abs=0.01)
        assert not any(KEY in url for url in urls)
        assert await page.evaluate("localStorage.length + sessionStorage.length") == 0
