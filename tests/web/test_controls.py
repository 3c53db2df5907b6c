"""Starting, muting and ending calls: what lasts, and what does not."""

import asyncio
import re

import pytest
from playwright.async_api import expect

from benchmarks.clips import load_clips
from duplex.server.run import serving
from duplex.server.tls import self_signed
from tests.support.browser import IN_BROWSER, INSECURE_HOST, captions, press, speech, start, type_message
from tests.support.fakes import FakeRecognizer, fake_models
from tests.support.network import metrics

pytestmark = IN_BROWSER

PROMPT = "() => { permission = new Promise((allow, refuse) => Object.assign(window, { allow, refuse })); }"
INK = """() => {
  const delays = timeline.getContext("2d").getImageData(60, timeline.height * 0.45, timeline.width - 60, 4);
  return delays.data.some(Boolean);
}"""


async def test_a_mute_holds_back_speech_and_ends_with_its_call(calling, link):
    async with calling(fake_models(stt=(stt := FakeRecognizer())), link) as page:
        await start(page, link)
        await press(page, "Mute")
        await expect(page.locator("#mute")).to_have_text("Unmute")
        await page.get_by_text("Devices and instructions").click()
        await page.get_by_label("Microphone").select_option(index=1)
        await page.wait_for_function("() => tracks.length === 3")
        await page.evaluate(speech("barge_01"))
        await type_message(page, "Anything?")
        await expect(captions(page, "user").locator("p")).to_have_text(["Anything?"])
        await expect(page.locator("#floor")).to_have_text("Muted")
        assert len(stt.clips) == 1, "only the warm-up"
        await press(page, "Hang up")
        await start(page, link)
        await expect(page.locator("#mute")).to_have_text("Mute")
        await page.evaluate(speech("barge_01"))
        await expect(captions(page, "user").last).to_contain_text("Thank you.")


async def test_a_typed_call_opens_no_device_and_leaves_the_users_choices(calling):
    async with calling() as page:
        await press(page, "Mute")
        await type_message(page, "Hello.")
        await expect(captions(page, "user")).to_have_count(1)
        await expect(page.get_by_label("No video")).to_be_checked()
        assert await page.evaluate("asked") == []
        await press(page, "Hang up")
        await start(page)
        await expect(page.get_by_role("radio", name="Camera")).to_be_checked()
        await expect(page.locator("#floor")).to_have_text("Muted")
        assert await page.evaluate("[liveTracks(), asked.length]") == ["audio,video", 1]
        await press(page, "Hang up")
        assert await page.evaluate("liveTracks()") == ""


async def test_a_new_call_is_a_clear_break(calling):
    async with calling() as page:
        await type_message(page, "Hello.")
        await expect(page.locator("#stages")).to_contain_text(re.compile(r"First token \d+ ms"))
        await expect(captions(page, "assistant")).to_have_count(1)
        await page.wait_for_function(INK)
        await press(page, "Hang up")
        await start(page)
        await expect(page.locator("#stages")).not_to_contain_text("ms")
        assert not await page.evaluate(INK)
        await expect(page.get_by_role("log").locator("> *")).to_contain_text(["Hello.", "answer", "New call"])


async def test_unmuting_while_a_typed_call_connects_opens_the_microphone(calling):
    async def hold(route):
        await unmuted.wait()
        await route.continue_()

    unmuted = asyncio.Event()
    async with calling() as page:
        await page.route("**/calls?*", hold)
        await type_message(page, "Hello.")
        await press(page, "Unmute")
        await expect(page.get_by_role("status")).to_have_text("Connecting")
        unmuted.set()
        await expect(captions(page, "assistant")).to_have_count(1)
        await expect(page.locator("#floor")).to_have_text("Listening")
        await page.evaluate(speech("barge_01"))
        await expect(captions(page, "user").last).to_contain_text("Thank you.")


async def test_what_is_typed_at_the_permission_prompt_waits_and_is_handed_back_or_sent_once(calling):
    async with calling() as page:
        for is_allowed in (False, True):
            await page.evaluate(PROMPT)
            await press(page, "Start")
            await expect(page.locator("#floor")).to_contain_text("Waiting for your microphone")
            await type_message(page, "Keep this.")
            await expect(page.get_by_role("log")).to_have_text("You · waiting to be sentKeep this.")
            if not is_allowed:
                await page.evaluate("refuse(new DOMException('', 'NotAllowedError'))")
                await expect(page.get_by_role("alert")).to_contain_text("microphone was refused. Allow it")
                await expect(page.get_by_role("textbox", name="Message")).to_have_value("Keep this.")
                await expect(page.get_by_role("log", include_hidden=True)).to_be_empty()
        await page.evaluate("allow()")
        await expect(captions(page, "assistant")).to_have_count(1)
        await expect(page.locator(".caption.user")).to_have_text(["YouKeep this."])


async def test_a_double_click_starts_one_call_and_a_quick_hang_up_leaves_no_device_on(calling):
    async with calling() as page:
        await page.locator("#call").dblclick()
        await expect(page.get_by_role("status")).to_have_text("Connected by WebRTC")
        await expect(page.get_by_role("alert")).to_be_empty()
        assert (await metrics(page.url.rstrip("/")))["duplex_calls_started_total webrtc"] == 1
        await press(page, "Hang up")
        await page.evaluate(PROMPT)
        await press(page, "Start")
        await page.wait_for_function("() => asked.length === 2")
        await press(page, "Hang up")
        await page.evaluate("allow()")
        await page.wait_for_function("() => tracks.length === 4 && !liveTracks()")
        await expect(page.get_by_role("status")).to_have_text("Not connected")


async def test_a_microphone_that_stops_shows_as_off_until_it_is_unmuted(calling):
    async with calling() as page:
        await start(page)
        await page.evaluate("tracks.find((t) => t.kind === 'audio').dispatchEvent(new Event('ended'))")
        await expect(page.get_by_role("alert")).to_contain_text("The microphone has stopped")
        await expect(page.locator("#floor")).to_have_text("Microphone off")
        await press(page, "Unmute")
        await expect(page.locator("#floor")).to_have_text("Listening")
        await expect(page.get_by_role("alert")).to_be_empty()


async def test_a_device_that_runs_at_96_khz_is_heard_at_its_pitch_over_the_fallback(calling):
    async with calling(fake_models(stt=(stt := FakeRecognizer())), "WebSocket") as page:
        await page.evaluate("() => { window.AudioContext = AudioContext.bind(null, { sampleRate: 96000 }); }")
        await start(page, "WebSocket")
        await page.evaluate(speech("quiz_03"))
        await page.wait_for_function("() => heard.loud > 4")
    first, last = load_clips()["quiz_03"].voiced
    assert max(clip.seconds for clip in stt.clips) == pytest.approx(last - first + 0.6, rel=0.2)


async def test_the_keyboard_reaches_every_control_and_each_has_a_name(calling):
    names = "Start Mute Stop Camera Transcript Message Send watch Watch Alerts"
    names += " Devices Microphone Camera Speaker Instructions"
    async with calling() as page:
        reached = []
        for _ in names.split():
            await page.keyboard.press("Tab")
            reached.append((await page.locator(":focus").aria_snapshot()).split("\n")[0])
            if "Start" in reached[-1] or "Devices" in reached[-1]:
                await page.keyboard.press("Enter")
        assert all(name in control for name, control in zip(names.split(), reached, strict=True)), reached
        await expect(page.get_by_role("status")).to_have_text("Connected by WebRTC")


@pytest.mark.parametrize("cured", [False, True])
async def test_an_insecure_origin_names_the_cause_and_the_cure_works(cured, visit, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    async with serving(fake_models(), "127.0.0.1", 0, tls=self_signed([]) if cured else None) as address:
        elsewhere = address.replace("127.0.0.1", INSECURE_HOST)
        async with visit(elsewhere, ignore_https_errors=True) as page:
            await press(page, "Start")
            await expect(page.locator("#floor")).to_have_text(
                "Listening" if cured else "Press Start, and talk"
            )
            await expect(page.get_by_role("alert")).to_have_text(
                "" if cured else re.compile("HTTPS.*--tls-self-signed")
            )
            await type_message(page, "Typing works either way.")
            await expect(page.get_by_role("log")).to_contain_text("Here is")
