"""The user's words on the page, while they speak."""

import asyncio

import pytest
from playwright.async_api import expect

from duplex import ModelError
from duplex.server.run import serving
from tests.support.browser import browsing, captions, press, record_microphone
from tests.support.fakes import DraftingRecognizer, fake_models

pytestmark = pytest.mark.browser


@pytest.mark.parametrize("final", ["Two <b>tickets</b>.", "", ModelError("it is down")], ids=repr)
async def test_words_show_as_text_at_once_and_only_the_transcript_stays(final, tmp_path):
    class Held(DraftingRecognizer):
        async def transcribe(self, audio, language):
            if audio.level == 0 and audio.seconds == 1:
                return ""  # the warm-up
            await seen.wait()
            return await super().transcribe(audio, language)

    seen, stt = asyncio.Event(), Held(["To.", "To <b>tick", "To <b>tickets</b> for"], final)
    microphone = record_microphone(tmp_path / "talk.wav", 5, "turn_05", 60)
    async with (
        serving(fake_models(stt=stt), "127.0.0.1", 0) as address,
        browsing(address, microphone=microphone) as page,
    ):
        await press(page, "Start")
        draft = page.get_by_role("log").locator(".caption.user[aria-busy=true] p")
        await expect(draft).to_have_text("To <b>tickets</b> for")
        seen.set()
        await expect(draft).to_have_count(0)
        kept = [final] if final and isinstance(final, str) else []
        await expect(captions(page, "user").locator("p")).to_have_text(kept)
