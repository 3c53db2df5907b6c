"""Alerts and tasks on the page, in real Chromium with stand-in models."""

import asyncio
import json

import pytest
from PIL import Image
from playwright.async_api import expect

from duplex import Delta, ToolCall
from duplex.server.run import serving
from duplex_bridges import FunctionBridge
from tests.support.browser import browsing, captions, press, record_microphone, record_video, type_message
from tests.support.fakes import fake_models
from tests.support.scenes import lookout, room

pytestmark = pytest.mark.browser

MARKUP = "<b>bold</b>"


async def test_an_instruction_is_set_replaced_and_cleared_and_its_alert_shows_the_frame(tmp_path):
    devices = {
        "camera": record_video(tmp_path / "room.y4m", Image.fromarray(room(1))),
        "microphone": record_microphone(tmp_path / "silence.wav", 1),
    }
    async with (
        serving(fake_models(lookout()), "127.0.0.1", 0) as address,
        browsing(address, **devices) as page,
    ):
        instruction, alerts = page.get_by_label("What to watch for"), page.locator("#findings .alert")
        await instruction.fill("Tell me when you see a person")
        await press(page, "Watch")
        await expect(page.locator("#watch-state")).to_have_text("Begins with the call")
        await press(page, "Start")
        await expect(captions(page, "assistant").locator("p")).to_have_text("I see a person.")
        await expect(alerts.locator("img")).to_have_js_property("naturalWidth", 192)
        await type_message(page, f"Let me know if you see {MARKUP}")
        await expect(instruction).to_have_value(f"Let me know if you see {MARKUP}")
        await expect(alerts.locator("p")).to_have_text([f"I see {MARKUP}.", "I see a person."])
        await press(page, "Clear")
        await expect(instruction).to_have_value("")
        await expect(page.locator("#watch-state")).to_be_empty()


async def test_tasks_show_their_state_and_can_be_cancelled():
    async def delegate(request):
        yield Delta(call=ToolCall("delegate", json.dumps({"question": request.messages[-1].text})))

    async def helper(question):
        await asyncio.sleep(600 * question.startswith("slow"))
        return MARKUP if question == "quick" else 1 / 0

    models = fake_models(delegate, bridge=FunctionBridge(helper))
    async with serving(models, "127.0.0.1", 0) as address, browsing(address, allowed=False) as page:
        tasks = page.locator("#findings .task")
        for question, state in (("quick", "Done"), ("wrong", "Failed"), ("slow", "Running…")):
            await type_message(page, question)
            await expect(tasks.first.locator("b")).to_have_text(f"Task · {state}")
            await expect(captions(page, "assistant")).to_have_count(1 if state == "Done" else 2)
        await press(page, "Cancel: slow")
        await expect(tasks.first.locator("b")).to_have_text("Task · Cancelled")
        await expect(tasks.locator(".result")).to_have_text(["the tool failed", MARKUP])
        await type_message(page, "slower")
        await expect(tasks).to_have_count(4)
        await press(page, "Hang up")
        await expect(tasks.first.locator("b")).to_have_text("Task · Cancelled")
