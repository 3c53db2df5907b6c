"""Real Chromium speaks to the real embedded models."""

import re

import pytest
import pytest_asyncio
from playwright.async_api import expect

from benchmarks.clips import Clip
from duplex import Models
from duplex.server.run import serving
from tests.session.test_microphone import CLIPS
from tests.support.browser import (
    browsing,
    captions,
    press,
    record_microphone,
    record_video,
    type_message,
)
from tests.support.hosting import udp_unusable

pytestmark = [pytest.mark.models, pytest.mark.browser, pytest.mark.asyncio(loop_scope="module")]

SIGHT = Clip(CLIPS / "what_do_you_see.flac", "turn", "What shape and color do you see?", "")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def address():
    async with serving(Models(), "127.0.0.1", 0) as address:
        yield address


def said(page, pattern):
    return page.get_by_role("log").locator(".assistant").filter(has_text=re.compile(pattern, re.I)).first


@pytest.mark.parametrize("link", ["WebRTC", "WebSocket"])
async def test_a_spoken_question_gets_sound_and_the_right_caption(address, link, tmp_path, monkeypatch):
    """The microphone's file starts before the call does, so it repeats its question."""
    if link == "WebSocket":
        udp_unusable(monkeypatch)
    microphone = record_microphone(tmp_path / "a.wav", 3, *["quiz_03", 9] * 8)
    async with browsing(address, microphone=microphone) as page:
        await page.get_by_label("No video").check()
        await press(page, "Start")
        await expect(said(page, "jupiter")).to_be_visible()
        await page.wait_for_function("() => heard.loud > 4")
        await expect(captions(page, "user").last).to_contain_text(
            "planet in the solar system", ignore_case=True
        )
        await expect(page.get_by_role("status")).to_have_text(f"Connected by {link}")
        await expect(page.get_by_role("alert")).to_have_text(
            "" if link == "WebRTC" else re.compile("WebSocket")
        )


@pytest.mark.parametrize("link", ["WebRTC", "WebSocket"])
async def test_a_spoken_question_about_the_camera(address, link, picture, tmp_path, monkeypatch):
    if link == "WebSocket":
        udp_unusable(monkeypatch)
    microphone = record_microphone(tmp_path / "a.wav", 8, *[SIGHT, 14] * 4)
    camera = record_video(tmp_path / "a.y4m", picture.image.resize((640, 480)))
    async with browsing(address, microphone=microphone, camera=camera) as page:
        await press(page, "Start")
        await expect(said(page, r"\bred\b.*circle|circle.*\bred\b")).to_be_visible()


async def test_speech_interrupts_a_reply(address, tmp_path):
    """Choosing another microphone starts its file again."""
    microphone = record_microphone(tmp_path / "a.wav", 1, "barge_02")
    async with browsing(address, microphone=microphone) as page:
        await page.get_by_label("No video").check()
        await page.get_by_text("Devices and instructions").click()
        await press(page, "Mute")
        await press(page, "Start")
        await expect(page.locator("#floor")).to_have_text("Muted")
        await type_message(page, "Tell me a long story about a dragon.")
        await page.wait_for_function("() => heard.loud > 50")
        await press(page, "Unmute")
        await page.get_by_label("Microphone").select_option(index=1)
        story = captions(page, "assistant").first
        await expect(story).to_contain_text("interrupted")
        await expect(story.locator("del")).not_to_be_empty()
        await expect(captions(page, "user").last).to_contain_text("tomorrow morning")
