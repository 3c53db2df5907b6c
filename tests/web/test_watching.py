"""Standing instructions, alerts and tasks, and that a page full of them can be read."""

import asyncio

from playwright.async_api import expect

from duplex import DuplexAdapter, DuplexCapability, ModelError, OutputChunk
from duplex.adapter import Recollection
from duplex.chat import tool_call
from duplex_bridges import FunctionBridge
from tests.support.browser import IN_BROWSER, captions, choose_file, press, record_video, start, type_message
from tests.support.fakes import STORY, fake_models
from tests.support.legibility import flaws_in_every_setting

pytestmark = IN_BROWSER

MARKUP = "<b>bold</b>"
IN_THE_PANEL = """selector => {
    const box = document.querySelector(selector)?.getBoundingClientRect();
    const { top, bottom } = document.getElementById("noticed").getBoundingClientRect();
    return box && box.top > top - 1 && box.bottom < bottom + 1;
}"""


class Lookout(DuplexAdapter):
    """It alerts once for each instruction in `sights`. What is typed is a tool's name and its argument."""

    def __init__(self):
        self.sights, self.is_down, self.had_camera = set(), False, None

    def capabilities(self):
        return DuplexCapability(video_in=True, proactive=True, recalls=True, calls_tools=True)

    async def watch(self, session):
        if self.is_down:
            raise ModelError("cannot connect to http://models.test")
        for watch in session.watches:
            if watch.instruction in self.sights:
                self.sights.remove(watch.instruction)
                yield OutputChunk(f"I see {watch.instruction}.", watch=watch)

    async def recall(self, session, question):
        return Recollection("It is red.", session.time, session.frame)

    async def respond(self, session):
        self.had_camera = session.has_camera
        match "".join(item.text for item in session.items[-1:] if item.role == "user").split(": "):
            case ["watch", instruction]:
                session.add_watch(instruction)
            case ["recall", question]:
                yield OutputChunk(call=tool_call("recall", question=question))
            case ["book_table", guests]:
                yield OutputChunk(call=tool_call("book_table", guest_name=guests))
            case ["story"]:
                yield OutputChunk(STORY)
            case _:
                yield OutputChunk("So.")


async def book_table(guest_name: str) -> str:
    """Books a table."""
    await asyncio.sleep(600 if guest_name.startswith("slow") else 1.2)
    return MARKUP if guest_name == "Ada" else 1 / 0


def models_with(lookout):
    return fake_models(adapter=lambda engine: lookout, bridge=FunctionBridge([book_table]))


async def watch_for(page, instruction):
    await page.get_by_label("What to watch for").fill(instruction)
    await press(page, "Watch")


async def test_an_instruction_shows_as_it_is_in_force_and_says_when_it_cannot_be_followed(calling):
    async with calling(models_with(lookout := Lookout())) as page:
        text, status = page.locator(".watch > div p"), page.locator(".watch > div b")
        await watch_for(page, "a cat")
        await expect(status).to_have_text("Begins with the call")
        await type_message(page, "Hello.")
        await expect(status).to_have_text("Waiting for video")
        await expect(captions(page, "assistant")).to_have_count(1)
        assert lookout.had_camera, "the server was told of a camera that is off"
        await page.get_by_role("radio", name="Camera").check()
        await expect(status).to_have_text("On")

        await page.get_by_label("What to watch for").fill("a dog")
        lookout.is_down = True
        await expect(status).to_have_text("Watching is failing")
        await expect(page.get_by_role("alert")).to_be_empty()
        lookout.is_down = False
        await expect(status).to_have_text("On")
        await expect(text).to_have_text("a cat")
        await page.get_by_label("No video").check()
        await expect(status).to_have_text("Waiting for video")
        await press(page, "Hang up")
        await expect(status).to_have_text("Begins with the call")
        await expect(page.get_by_label("What to watch for")).to_have_value("a dog")


async def test_each_instruction_has_its_own_alerts_whose_frames_open_and_clips_play(
    calling, picture, tmp_path
):
    async with calling(models_with(lookout := Lookout())) as page:
        watches, viewer = page.locator(".watch"), page.get_by_role("dialog")
        await choose_file(page, record_video(tmp_path / "film.webm", picture.image, "libvpx"))
        await start(page)
        await watch_for(page, "a cat")
        await watch_for(page, "a dog")
        await type_message(page, f"watch: {MARKUP}")
        await expect(watches.locator("> div p")).to_have_text(["a cat", "a dog", MARKUP])
        lookout.sights |= {"a cat", MARKUP}
        await expect(watches.nth(0).locator(".alert p")).to_have_text(["I see a cat."])
        await expect(watches.nth(2).locator(".alert p")).to_have_text([f"I see {MARKUP}."])

        lookout.sights.add(MARKUP)
        await page.get_by_text("Earlier alerts (1)").click()
        await expect(watches.nth(2).get_by_role("listitem")).to_have_count(2)

        await press(page, "Open the frame: I see a cat.")
        await expect(viewer.get_by_role("img")).to_have_js_property("naturalWidth", 320)
        await page.keyboard.press("Escape")
        await press(page, "Play clip: I see a cat.")
        await page.wait_for_function("() => document.querySelector('#viewed video').currentTime > 0.1")
        assert await flaws_in_every_setting(page) == []
        await press(page, "Close")

        await page.get_by_role("button", name="Cancel: a cat").dblclick(delay=100)
        await expect(watches.locator("> div p")).to_have_text(["a dog", MARKUP])
        await expect(page.locator("#findings .alert p")).to_have_text(["I see a cat.", "For: a cat"])
        await type_message(page, "recall: What color was it?")
        await expect(page.locator(".recalled img")).to_have_js_property("naturalWidth", 320)
        await expect(watches.locator("> div b")).to_have_text(["On", "On"])
        await expect(page.get_by_role("alert")).to_be_empty()


async def test_tasks_have_readable_titles_and_a_double_click_cancels_one_once(calling):
    async with calling(models_with(Lookout())) as page:
        tasks = page.locator(".task")
        for count, guest in enumerate(("Ada", "nobody", "slow", "slower"), 1):
            await type_message(page, f"book_table: {guest}")
            await expect(tasks).to_have_count(count)
        await page.get_by_role("button", name="Cancel: Book table (guest name: slow)").dblclick()
        states = [f"Task · {state}" for state in ("Running…", "Stopped waiting", "Failed", "Done")]
        await expect(tasks.locator("b")).to_have_text(states)
        await expect(tasks.locator(".result")).to_contain_text(["may still finish", "did not finish", MARKUP])
        await type_message(page, "Anything else?")
        await expect(captions(page, "user")).to_have_count(5)
        await expect(page.get_by_role("alert")).to_be_empty()
        await press(page, "Hang up")
        await expect(tasks.first.locator("b")).to_have_text("Task · No result")


async def test_an_empty_and_a_full_page_can_be_read_on_a_phone_and_with_large_text(
    calling, picture, tmp_path
):
    (lookout := Lookout()).sights.add(long := "someone who walks up to https://example.com/" + "x" * 60)
    async with calling(models_with(lookout), "WebSocket") as page:
        await page.get_by_text("Devices and instructions").click()
        assert await flaws_in_every_setting(page) == []
        await choose_file(page, record_video(tmp_path / f"{'film' * 20}.webm", picture.image, "libvpx"))
        await watch_for(page, long)
        await type_message(page, "Hello.")
        await expect(page.get_by_role("button", name="Play clip")).to_be_visible()
        for number in range(6):
            await watch_for(page, f"thing {number}")
        await page.wait_for_function(IN_THE_PANEL, arg=".watch:last-child p")
        assert not await page.evaluate(IN_THE_PANEL, ".watch p")
        lookout.sights.add(long)
        await page.wait_for_function(IN_THE_PANEL, arg=".alert")
        await type_message(page, "book_table: slow")
        await page.wait_for_function(IN_THE_PANEL, arg="#running .task")
        await type_message(page, "story")
        await expect(page.get_by_role("log")).to_contain_text("This is")
        await press(page, "Stop")
        await expect(page.locator("del").last).to_contain_text("story")
        assert await flaws_in_every_setting(page) == []
