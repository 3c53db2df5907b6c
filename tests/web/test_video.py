"""What the agent sees."""

import asyncio

import av
import numpy as np
from playwright.async_api import expect

from duplex.engines.content import media_of
from tests.support.browser import IN_BROWSER, captions, choose_file, press, record_video, start, type_message
from tests.support.fakes import FakeModel, fake_models

pytestmark = IN_BROWSER

# A screen on which nothing changes: it gives no frame after its first.
STILL_SCREEN = """() => {
  navigator.mediaDevices.getDisplayMedia = async () => {
    const pen = Object.assign(document.createElement("canvas").getContext("2d"), { fillStyle: "red" });
    const stream = pen.canvas.captureStream();
    pen.fillRect(0, 0, 300, 150);
    return stream;
  };
}"""


def describing():
    def describe(request):
        frames = media_of(request.messages)
        if not frames:
            return "Nothing."
        red, green, blue = frames[0].image.getpixel((frames[0].image.width // 2, frames[0].image.height // 2))
        return "Red." if red > 200 > 60 > max(green, blue) else "Something."

    models = fake_models(FakeModel(describe))
    models.tts = None
    return models


async def ask_until(page, answer):
    """Frames take a moment to come and go."""
    async with asyncio.timeout(60):
        while True:
            count = await captions(page, "assistant").count()
            await type_message(page, "What do you see?")
            if await captions(page, "assistant").nth(count).locator("p").inner_text() == answer:
                return


def cut_short(file):
    """Its header promises a minute, of which the first seconds are there."""
    noise = np.random.default_rng(0)
    with av.open(file, "w", options={"movflags": "faststart"}) as container:
        stream = container.add_stream("libx264", rate=10, width=64, height=64, pix_fmt="yuv420p")
        for _ in range(600):
            container.mux(
                stream.encode(av.VideoFrame.from_ndarray(noise.integers(0, 255, (64, 64, 3), np.uint8)))
            )
        container.mux(stream.encode(None))
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 20])
    return file


async def test_each_source_of_video_reaches_the_model(calling, link, picture, tmp_path):
    film = record_video(tmp_path / "film.webm", picture.image, "libvpx")
    async with calling(describing(), link) as page:
        await start(page, link)
        await ask_until(page, "Something.")
        await page.get_by_label("No video").check()
        await ask_until(page, "Nothing.")
        async with page.expect_file_chooser() as opening:
            await page.get_by_label("File").check()
        await (await opening.value).set_files(film)
        await ask_until(page, "Red.")
        await page.get_by_label("Screen").check()
        await ask_until(page, "Something.")


async def test_frames_keep_coming_from_a_paused_file_and_a_still_screen(
    calling, picture, tmp_path, monkeypatch
):
    frames = asyncio.Queue()
    monkeypatch.setattr("duplex.DuplexSession.push_frame", lambda _, frame: frames.put_nowait(frame))

    async def count_new_frames(count, is_meant):
        while not frames.empty():
            frames.get_nowait()
        async with asyncio.timeout(60):
            while count:
                count -= is_meant(await frames.get())

    async with calling() as page:
        preview = page.locator("#preview")
        await choose_file(page, record_video(tmp_path / "film.webm", picture.image, "libvpx"))
        await page.wait_for_function("() => preview.currentTime > 0.2")
        await press(page, "Pause")
        await start(page)
        await expect(page.locator("#picture-text")).to_have_text("film.webm · paused")
        await count_new_frames(5, lambda frame: frame.size == picture.size)
        await expect(preview).to_have_js_property("paused", True)
        assert await page.evaluate("() => (restart.click(), preview.currentTime)") == 0
        await expect(page.locator("#pause")).to_have_text("Pause")
        await page.evaluate(STILL_SCREEN)
        await page.get_by_label("Screen").check()
        await count_new_frames(2, lambda frame: frame.size == (300, 150))


async def test_a_file_that_is_bad_or_cut_short_stops_with_a_message_that_stays(calling, tmp_path):
    (bad := tmp_path / "notes.mp4").write_text("This is no video.")
    async with calling(describing()) as page:
        notices = page.get_by_role("alert")
        await choose_file(page, bad)
        await expect(notices).to_contain_text("cannot play “notes.mp4” as video")
        await start(page)
        await expect(notices).to_contain_text("cannot play “notes.mp4” as video")
        await choose_file(page, cut_short(tmp_path / "cut.mp4"))
        await expect(notices).to_contain_text("“cut.mp4” is damaged or cut short")
        await expect(page.locator("#preview")).to_be_hidden()
        await ask_until(page, "Nothing.")
        await press(page, "Hang up")
        await expect(notices).to_contain_text("cut short")
