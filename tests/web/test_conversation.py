"""Captions, the floor, stopping a reply, and failures."""

import asyncio
import re

from playwright.async_api import expect

from duplex import Agent, Call, ModelError
from duplex.chat import tool_call
from tests.support.browser import IN_BROWSER, captions, press, speech, start, stop_the_clock, type_message
from tests.support.fakes import STORY, DraftingRecognizer, FakeModel, FakeRecognizer, fake_models

pytestmark = IN_BROWSER


def storyteller():
    return FakeModel(lambda request: "Fine." if "Well" in request.messages[-1].text else STORY * 9)


async def hear_a_story(page):
    loud = await page.evaluate("heard.loud")
    await type_message(page, "Tell me a story.")
    await expect(page.locator("#floor")).to_have_text("The agent is speaking")
    await page.wait_for_function(f"() => heard.loud > {loud} + 10")


async def test_typed_and_model_text_stays_text_and_instructions_say_when_they_apply(calling):
    markup = "<img src=x onerror=alert(1)><b>hi</b> &amp;"
    models = fake_models(model := FakeModel(markup))
    models.tts = None
    async with calling(models) as page:
        status = page.locator("#instructions-status")
        await page.get_by_text("Devices and instructions").click()
        await page.get_by_role("textbox", name="Instructions").fill("Be a pirate.")
        await type_message(page, markup)
        await expect(captions(page, "assistant").locator("p")).to_have_text(markup)
        await expect(captions(page, "user").locator("p")).to_have_text(markup)
        await expect(status).to_have_text("In force")
        await page.get_by_role("textbox", name="Instructions").fill("Be a poet.")
        await expect(status).to_have_text("Applies when you leave this box")
        await type_message(page, "Again.")
        await expect(captions(page, "assistant")).to_have_count(2)
        assert await page.get_by_role("log").locator("p *").count() == 0
    assert [request.messages[0].text for request in model.requests[1:]] == ["Be a pirate.", "Be a poet."]


async def test_a_reply_is_stopped_by_the_typed_word_the_button_and_the_spoken_word(calling, link):
    model = storyteller()
    async with calling(fake_models(model, FakeRecognizer("Stop.")), link, clock=True) as page:
        await start(page, link)
        await expect(page.get_by_role("alert")).to_have_text(
            "" if link == "WebRTC" else re.compile("uses a WebSocket")
        )
        await expect(page.locator("#stop")).to_be_disabled()
        for stop in (lambda: type_message(page, "Stop."), lambda: press(page, "Stop")):
            await hear_a_story(page)
            await stop()
            await expect(page.locator("#floor")).to_have_text("Listening")
        await hear_a_story(page)
        await stop_the_clock(page)  # so no timer helps
        await page.evaluate(speech("barge_05"))
        await expect(captions(page, "user").locator("p").nth(4)).to_have_text("Stop.")
        await expect(page.locator("#floor")).to_have_text("Listening")
        await page.clock.resume()
        await type_message(page, "Well?")
        replies = captions(page, "assistant")
        await expect(replies).to_contain_text(["interrupted", "stopped", "interrupted", "Fine."])
        shown = [text.split(" Not heard: ") for text in await replies.locator("p").all_text_contents()][:-1]
    assert [text for role, text in model.last_prompt if role == "assistant"] == [
        heard.rstrip() for heard, _ in shown
    ]
    assert all(STORY.startswith(heard + unheard[:9]) for heard, unheard in shown)


async def test_words_show_as_text_at_once_and_only_the_transcript_stays(calling):
    class Held(DraftingRecognizer):
        async def transcribe(self, audio, language):
            if audio.level == 0 and audio.seconds == 1:
                return ""  # the warm-up
            await seen.wait()
            return await super().transcribe(audio, language)

    seen, stt = asyncio.Event(), Held(["To.", "To <b>tick", "To <b>tickets</b> for"], "")
    async with calling(fake_models(stt=stt)) as page:
        await start(page)
        draft = page.get_by_role("log").locator(".caption.user[aria-busy=true] p")
        for stt.otherwise in ("", ModelError("it is down"), "Two <b>tickets</b>."):
            seen.clear()
            await page.evaluate(speech("barge_01"))
            await expect(draft).to_have_text("To <b>tickets</b> for")
            seen.set()
            await expect(draft).to_have_count(0)
            if isinstance(stt.otherwise, ModelError):
                await expect(page.get_by_role("alert")).to_contain_text(
                    "could not be recognized. Say it again"
                )
            await expect(page.locator("#floor")).to_have_text("Listening")
        await expect(captions(page, "user").locator("p")).to_have_text(["Two <b>tickets</b>."])


async def test_a_failure_is_told_in_plain_words_each_time_and_goes_with_the_next_answer(calling):
    def answer(request):
        if request.messages[-1].text.endswith("Fail."):
            raise ModelError("the connection to http://models.test:8001 broke (ServerDisconnectedError)")
        return "Fine."

    models = fake_models(FakeModel(answer))
    models.tts = None
    async with calling(models) as page:
        notice = page.get_by_role("alert")
        for is_dismissed in (True, False):
            await type_message(page, "Fail.")
            await expect(notice).to_contain_text(
                "could not answer, because one of its models failed. Ask again."
            )
            assert not re.search("models.test|Error", await page.locator("body").inner_text())
            if is_dismissed:
                await press(page, "Dismiss")
                await expect(notice).to_be_empty()
        await type_message(page, "Well?")
        await expect(captions(page, "assistant")).to_contain_text("Fine.")
        await expect(notice).to_be_empty()


async def test_sending_scrolls_to_the_message_and_a_reply_leaves_a_reader_where_they_are(calling):
    async def answer(request):
        await may_answer.wait()
        return "A line.\n" * 60

    (may_answer := asyncio.Event()).set()
    models = fake_models(answer)
    models.tts = None
    async with calling(models) as page:
        log, to_the_top = page.get_by_role("log"), "(log) => { log.scrollTop = 0; }"
        await type_message(page, "First.")
        await expect(captions(page, "assistant")).to_have_count(1)
        await log.evaluate(to_the_top)
        may_answer.clear()
        await type_message(page, "Second.")
        await expect(log.get_by_text("Second.")).to_be_in_viewport(ratio=1)
        await expect(page.locator("#floor")).to_have_text("Thinking…")
        await log.evaluate(to_the_top)
        may_answer.set()
        await expect(captions(page, "assistant")).to_have_count(2)
        assert await log.evaluate("(log) => log.scrollTop") == 0


async def test_an_agent_asks_before_it_acts_and_its_hanging_up_is_told(calling):
    agent = Agent(instructions="You book tables.")

    @agent.tool(confirm="Book for {guests}?")
    async def book(call: Call, guests: int) -> None:
        """Books a table."""
        call.say("Booked.")
        call.hang_up()

    model = FakeModel(lambda request: tool_call("book", guests=2) if request.tools else "Hi.")
    async with calling(fake_models(model, agent=agent)) as page:
        await type_message(page, "A table.")
        await expect(captions(page, "assistant").locator("p")).to_have_text(["Book for 2?"])
        await type_message(page, "Yes.")
        await expect(page.get_by_role("alert")).to_have_text("The agent has ended the call.")
        await expect(captions(page, "assistant").locator("p")).to_have_text(["Book for 2?", "Booked."])
        await expect(page.get_by_role("status")).to_have_text("Not connected")
