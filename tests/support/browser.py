"""Real Chromium, with a microphone and a camera that play files."""

import contextlib
import os
import shutil

import av
import numpy as np
from playwright.async_api import async_playwright, expect

from benchmarks.clips import Clip, load_clips
from duplex import Audio

_QUIET = (
    "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"
)
INSECURE_HOST = "duplex.test"
expect.set_options(timeout=60_000)

# Runs before the page. It taps what the page plays, and counts the loud 40 ms stretches.
EAR = """
window.heard = { loud: 0, lastLoud: 0 };
addEventListener("playing", ({ target }) => {
  if (target.tagName !== "AUDIO") return;
  const context = new AudioContext(), meter = new AnalyserNode(context), samples = new Float32Array(2048);
  context.createMediaStreamSource(target.srcObject).connect(meter);
  setInterval(() => {
    meter.getFloatTimeDomainData(samples);
    if (!target.paused && !target.muted && samples.some((sample) => Math.abs(sample) > 0.05)) {
      window.heard = { loud: heard.loud + 1, lastLoud: performance.now() };
    }
  }, 40);
}, true);
"""


def record_microphone(file, *script):
    """`script` is clips or their names, and seconds of silence."""
    steps = [load_clips().get(step, step) for step in script]
    parts = [step.audio.samples if isinstance(step, Clip) else np.zeros(int(step * 24_000)) for step in steps]
    file.write_bytes(Audio(np.concatenate(parts), 24_000).resampled(48_000).wav())
    return file


def record_video(file, image, codec="rawvideo"):
    with av.open(file, "w") as container:
        stream = container.add_stream(
            codec, rate=10, width=image.width, height=image.height, pix_fmt="yuv420p"
        )
        for _ in range(10):
            container.mux(stream.encode(av.VideoFrame.from_image(image)))
        container.mux(stream.encode(None))
    return file


@contextlib.asynccontextmanager
async def browsing(address, *, microphone=None, camera=None, allowed=True, **context_options):
    """Yields the open page. Leaving checks that it threw nothing, and asked no other server for anything."""
    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "these tests need Chromium on PATH, or its path in CHROMIUM"
    flags = [
        *_QUIET.split(),
        f"--host-resolver-rules=MAP {INSECURE_HOST} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        "--disable-features=WebRtcHideLocalIpsWithMdns",  # or it would multicast
        "--allow-loopback-in-peer-connection",  # or it needs a network interface to be up
        "--use-fake-device-for-media-stream=device-count=2",
        "--use-fake-ui-for-media-stream" if allowed else "--deny-permission-prompts",
        *([f"--use-file-for-fake-audio-capture={microphone}%noloop"] if microphone else []),
        *([f"--use-file-for-fake-video-capture={camera}"] if camera else []),
    ]
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium, args=flags)
        try:
            page, faults, requests = await browser.new_page(**context_options), [], []
            page.set_default_timeout(60_000)
            page.on("pageerror", faults.append)
            page.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
            page.on("request", lambda request: requests.append(request.url))
            await page.add_init_script(EAR)
            await page.goto(address)
            yield page
            assert not faults
            assert all(url.removeprefix("blob:").startswith(address) for url in requests)
        finally:
            await browser.close()


async def press(page, name):
    await page.get_by_role("button", name=name, exact=True).click()


async def type_message(page, text):
    await page.get_by_role("textbox", name="Message").fill(text)
    await page.keyboard.press("Enter")


def captions(page, role):
    """The finished ones."""
    return page.get_by_role("log").locator(f".caption.{role}[aria-busy=false]")
