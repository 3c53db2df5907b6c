"""The page in real Chromium, with stand-in models."""

import asyncio
import re

import pytest
from playwright.async_api import expect
from starlette.applications import Starlette
from starlette.routing import Mount

from benchmarks.clips import load_clips
from duplex import ModelError, SetupError
from duplex.engines.content import media_of
from duplex.server import create_app
from duplex.server.run import serving
from duplex.server.tls import self_signed
from tests.support.browser import (
    INSECURE_HOST,
    browsing,
    captions,
    press,
    record_microphone,
    record_video,
    type_message,
)
from tests.support.fakes import STORY, FakeModel, FakeRecognizer, fake_models
from tests.support.hosting import hosting, udp_unusable
from tests.support.network import until_metric

pytestmark = pytest.mark.browser


def describe_video(request):
    frames = media_of(request.messages)
    if not frames:
        return "Nothing."
    red, green, blue = frames[0].image.getpixel((frames[0].image.width // 2, frames[0].image.height // 2))
    return "Red." if red > 200 > 60 > max(green, blue) else "Something."


async def ask_until(page, answer):
    """Frames take a moment to come and go."""
    async with asyncio.timeout(60):
        while True:
            count = await captions(page, "assistant").count()
            await type_message(page, "What do you see?")
            if await captions(page, "assistant").nth(count).locator("p").inner_text() == answer:
                return


async def test_typed_and_model_text_stays_text_and_instructions_apply():
    markup = "<img src=x onerror=alert(1)><b>hi</b> &amp;"
    models = fake_models(model := FakeModel(markup))
    models.tts = None
    async with serving(models, "127.0.0.1", 0) as address, browsing(address, allowed=False) as page:
        await page.get_by_text("Devices and instructions").click()
        await page.get_by_label("Instructions").fill("Be a pirate.")
        await type_message(page, markup)
        await expect(captions(page, "assistant").locator("p")).to_have_text(markup)
        await expect(captions(page, "user").locator("p")).to_have_text(markup)
        await page.get_by_label("Instructions").fill("Be a poet.")
        await type_message(page, "Again.")
        await expect(captions(page, "assistant")).to_have_count(2)
        assert await page.get_by_role("log").locator("p *").count() == 0
    assert [request.messages[0].text for request in model.requests[1:]] == ["Be a pirate.", "Be a poet."]


async def test_an_interrupted_reply_shows_what_was_not_heard_and_the_floor_follows(link, silence):
    model = FakeModel(lambda request: STORY * 3 if len(request.messages) == 2 else "Fine.")
    async with (
        serving(fake_models(model), "127.0.0.1", 0) as address,
        browsing(address, microphone=silence) as page,
    ):
        await press(page, "Start")
        await expect(page.get_by_role("status")).to_have_text(f"Connected by {link}")
        await expect(page.get_by_role("alert")).to_have_text(
            "" if link == "WebRTC" else re.compile("uses a WebSocket")
        )
        await type_message(page, "Tell me a story.")
        await expect(page.locator("#floor")).to_have_text("The agent is speaking")
        await expect(page.locator("#stages")).to_contain_text(re.compile(r"First token \d+ ms"))
        await page.wait_for_function("() => heard.loud > 20")
        await type_message(page, "Enough.")
        cut = captions(page, "assistant").first
        await expect(cut).to_contain_text("interrupted")
        heard, unheard = (await cut.locator("p").text_content()).split(" Not heard: ")
        assert STORY.startswith(heard + unheard[:20]) and unheard == await cut.locator("del").text_content()
        await expect(page.locator("#floor")).to_have_text("Listening")
        await press(page, "Hang up")
        await expect(page.get_by_role("button", name="Start")).to_be_visible()
    assert model.last_prompt[2] == ("assistant", heard.rstrip())


async def test_each_source_of_video_reaches_the_model(link, silence, picture, tmp_path):
    film = record_video(tmp_path / "film.webm", picture.image, "libvpx")
    models = fake_models(FakeModel(describe_video))
    async with serving(models, "127.0.0.1", 0) as address, browsing(address, microphone=silence) as page:
        await press(page, "Start")
        await ask_until(page, "Something.")
        await page.get_by_label("No video").check()
        await ask_until(page, "Nothing.")
        async with page.expect_file_chooser() as opening:
            await page.get_by_label("File").check()
        await (await opening.value).set_files(silence)
        await expect(page.get_by_role("alert")).to_contain_text("cannot play “silence.wav” as video")
        await page.locator("#file").set_input_files(film)
        await ask_until(page, "Red.")
        await page.get_by_label("Screen").check()
        await ask_until(page, "Something.")


async def test_mute_holds_back_speech_also_after_a_change_of_microphone(link, tmp_path):
    microphone = record_microphone(tmp_path / "talk.wav", *["turn_00", 1.5] * 30)
    stt = FakeRecognizer()
    async with (
        serving(fake_models(stt=stt), "127.0.0.1", 0) as address,
        browsing(address, microphone=microphone) as page,
    ):
        await press(page, "Mute")
        await press(page, "Start")
        await expect(page.locator("#floor")).to_have_text("Muted")
        await page.get_by_text("Devices and instructions").click()
        await page.get_by_label("Microphone").select_option(index=1)
        await asyncio.sleep(5)
        assert len(stt.clips) == 1, "only the warm-up"
        await press(page, "Mute")
        await expect(captions(page, "user").first).to_contain_text("Thank you.")


TRACKS = """() => {
  const ask = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices), tracks = [];
  window.liveTracks = () => tracks.filter((t) => t.readyState === "live").map((t) => t.kind).sort();
  navigator.mediaDevices.getUserMedia = async (wanted) => {
    const stream = await ask(wanted);
    tracks.push(...stream.getTracks());
    return stream;
  };
}"""


async def test_devices_are_on_only_while_a_call_uses_them(silence):
    async with (
        serving(fake_models(), "127.0.0.1", 0) as address,
        browsing(address, microphone=silence) as page,
    ):
        await page.evaluate(TRACKS)
        await type_message(page, "Hello.")
        await expect(captions(page, "assistant")).to_have_count(1)
        await expect(page.get_by_label("No video")).to_be_checked()
        assert await page.evaluate("liveTracks()") == []
        await press(page, "Mute")
        await page.get_by_role("radio", name="Camera").check()
        await page.wait_for_function("() => liveTracks().join() === 'audio,video'")
        await press(page, "Hang up")
        for delay in (0, 20, 100, 300):
            await page.evaluate("(ms) => { call.click(); setTimeout(() => call.click(), ms); }", delay)
            await asyncio.sleep(1)
        await page.evaluate(
            "() => { AudioContext.prototype.createMediaStreamSource = () => { throw Error('odd') } }"
        )
        await press(page, "Start")
        await expect(page.get_by_role("alert")).to_contain_text("odd")
        await page.wait_for_function("() => liveTracks().length === 0")


async def test_a_device_that_runs_at_96_khz_is_heard_at_its_pitch_over_the_fallback(tmp_path, monkeypatch):
    udp_unusable(monkeypatch)
    microphone, stt = record_microphone(tmp_path / "a.wav", *["quiz_03", 2] * 9), FakeRecognizer()
    async with (
        serving(fake_models(stt=stt), "127.0.0.1", 0) as address,
        browsing(address, microphone=microphone) as page,
    ):
        await page.evaluate("() => { window.AudioContext = AudioContext.bind(null, { sampleRate: 96000 }); }")
        await press(page, "Start")
        await expect(captions(page, "user")).to_have_count(2)
        await page.wait_for_function("() => heard.loud > 4")
    first, last = load_clips()["quiz_03"].voiced
    assert max(clip.seconds for clip in stt.clips) == pytest.approx(last - first + 0.6, rel=0.2)


async def test_the_keyboard_reaches_every_control_and_each_has_a_name(silence):
    options = {"microphone": silence, "viewport": {"width": 320, "height": 640}}
    async with serving(fake_models(), "127.0.0.1", 0) as address, browsing(address, **options) as page:
        reached = []
        for _ in range(14):
            await page.keyboard.press("Tab")
            reached.append((await page.locator(":focus").aria_snapshot()).split("\n")[0])
            if "Start" in reached[-1] or "Devices" in reached[-1]:
                await page.keyboard.press("Enter")
        names = "Start Mute Camera Transcript Message Send watch Watch Alerts"
        names += " Devices Microphone Camera Speaker Instructions"
        assert all(name in control for name, control in zip(names.split(), reached, strict=True)), reached
        await expect(page.get_by_role("status")).to_have_text("Connected by WebRTC")
        assert await page.evaluate("document.documentElement.scrollWidth") <= 320


async def test_a_refused_permission_names_the_cause_and_the_cure():
    async with serving(fake_models(), "127.0.0.1", 0) as address, browsing(address, allowed=False) as page:
        await press(page, "Start")
        await expect(page.get_by_role("alert")).to_contain_text(
            re.compile("microphone was refused. Allow it")
        )
        await expect(page.get_by_role("button", name="Start")).to_be_visible()


@pytest.mark.parametrize("cured", [False, True])
async def test_an_insecure_origin_names_the_cause_and_the_cure_works(cured, silence, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    async with serving(fake_models(), "127.0.0.1", 0, tls=self_signed([]) if cured else None) as address:
        elsewhere = address.replace("127.0.0.1", INSECURE_HOST)
        async with browsing(elsewhere, microphone=silence, ignore_https_errors=True) as page:
            await press(page, "Start")
            if cured:
                await expect(page.locator("#floor")).to_have_text("Listening")
            else:
                await expect(page.get_by_role("alert")).to_contain_text(
                    re.compile("HTTPS.*--tls-self-signed")
                )
            await type_message(page, "Typing works either way.")
            await expect(captions(page, "assistant")).to_contain_text("Here is the answer.")


@pytest.mark.parametrize("loads", [True, False])
async def test_a_mounted_page_waits_for_the_models_and_says_if_they_fail(loads, silence):
    class Slow(FakeRecognizer):
        async def start(self):
            await loaded.wait()
            if not loads:
                raise SetupError("no such model")

    loaded = asyncio.Event()
    app = create_app(fake_models(stt=Slow()))
    async with hosting(Starlette(routes=[Mount("/voice", app)])) as address:
        async with browsing(f"{address}/voice", microphone=silence) as page:
            await press(page, "Start")
            await expect(page.get_by_role("alert")).to_contain_text("still loading")
            loaded.set()
            await expect(page.get_by_role("status")).to_have_text(
                "Connected by WebRTC" if loads else "Not connected"
            )
            await expect(page.get_by_role("alert")).to_have_text(
                "" if loads else re.compile("^The models did not start: no such model$")
            )
            await page.goto("about:blank")
        await until_metric(f"{address}/voice", "duplex_calls", 0)


async def test_a_failed_reply_and_a_lost_server_are_reported(link, silence):
    def answer(request):
        if "Fail" in request.messages[-1].text:
            raise ModelError("out of memory")
        return "Fine."

    server = serving(fake_models(FakeModel(answer)), "127.0.0.1", 0)
    async with browsing(await server.__aenter__(), microphone=silence) as page:
        try:
            await press(page, "Start")
            await type_message(page, "Fail.")
            await expect(page.get_by_role("alert")).to_contain_text("out of memory")
        finally:
            await server.__aexit__(None, None, None)
        await expect(page.get_by_role("alert")).to_contain_text("ended: the server is stopping")
        await type_message(page, "Keep this.")
        await expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
        await expect(page.get_by_role("textbox", name="Message")).to_have_value("Keep this.")
        await expect(captions(page, "user")).to_contain_text("Fail.")
