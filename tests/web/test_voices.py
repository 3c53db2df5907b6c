"""The page's voice picker."""

from playwright.async_api import expect

from duplex import Models, as_engine
from tests.support.browser import IN_BROWSER, captions, press, type_message
from tests.support.fakes import FakeModel

pytestmark = IN_BROWSER


def models_at(server):
    return Models(llm=as_engine(FakeModel("Fine.")), stt=None, tts=server.url, voice="af_heart,<b>kim</b>")


async def voice_of_reply(page, server):
    count = await captions(page, "assistant").count()
    await type_message(page, "How are you?")
    await expect(captions(page, "assistant")).to_have_count(count + 1)
    return server.requests[-1]["body"]["voice"]


async def test_a_voice_is_chosen_before_a_call_and_during_it(calling, model_server):
    async with calling(models_at(model_server)) as page:
        await page.get_by_text("Devices and instructions").click()
        picker = page.get_by_role("combobox", name="Voice")
        await expect(picker.locator("option")).to_have_text(["af_heart (English)", "<b>kim</b>"])
        await picker.select_option(index=1)
        assert await voice_of_reply(page, model_server) == "<b>kim</b>"
        await expect(page.locator("#floor")).to_contain_text("cannot hear", timeout=15000)
        await press(page, "Hang up")
        assert await voice_of_reply(page, model_server) == "<b>kim</b>"
        await picker.select_option("af_heart")
        assert await voice_of_reply(page, model_server) == "af_heart"


async def test_the_voices_of_a_server_with_a_key_are_listed_once_it_is_given(calling, model_server):
    async with calling(models_at(model_server), api_keys=["key"]) as page:
        await page.get_by_text("Devices and instructions").click()
        await expect(picker := page.get_by_role("combobox", name="Voice")).to_be_hidden()
        await type_message(page, "Hello")
        await page.get_by_label("API key or client secret").fill("key")
        await press(page, "Connect")
        await expect(picker).to_have_value("af_heart")
