"""Real Chromium, with a made-up microphone and camera."""

import base64
import contextlib
import os
import shutil

import av
import numpy as np
import pytest
from playwright.async_api import async_playwright, expect

from benchmarks.clips import Clip, load_clips
from duplex import Audio

_QUIET = (
    "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"
)
INSECURE_HOST = "duplex.test"
IN_BROWSER = [pytest.mark.browser, pytest.mark.asyncio(loop_scope="session")]  # the shared browser's loop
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

# The microphone is silent until `speak`. A request for devices waits for `permission`, which may reject.
DEVICES = """
{
  const ask = navigator.mediaDevices?.getUserMedia.bind(navigator.mediaDevices);
  let context, voice;
  Object.assign(window, { permission: null, asked: [], tracks: [] });
  window.liveTracks = () => tracks.filter((t) => t.readyState === "live").map((t) => t.kind).sort().join();
  window.speak = async (wav) => {
    const buffer = await context.decodeAudioData(Uint8Array.from(atob(wav), (c) => c.charCodeAt(0)).buffer);
    const source = new AudioBufferSourceNode(context, { buffer });
    source.connect(voice);
    source.start();
    await new Promise((resolve) => (source.onended = resolve));
  };
  if (ask) navigator.mediaDevices.getUserMedia = async (wanted) => {
    asked.push(wanted);
    await permission;
    const stream = await ask(wanted);
    for (const own of stream.getAudioTracks()) {
      own.stop();
      stream.removeTrack(own);
      context ??= new AudioContext();
      voice ??= new GainNode(context);
      const line = context.createMediaStreamDestination();
      const hum = new ConstantSourceNode(context, { offset: 0 });
      for (const node of [voice, hum]) node.connect(line);
      hum.start();
      stream.addTrack(line.stream.getTracks()[0]);
    }
    tracks.push(...stream.getTracks());
    return stream;
  };
}
"""
NO_WEBRTC = "window.RTCPeerConnection = undefined;"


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
async def chromium(*, microphone=None, camera=None):
    """`microphone` and `camera` are files for them to play."""
    program = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "these tests need Chromium on PATH, or its path in CHROMIUM"
    flags = [
        *_QUIET.split(),
        f"--host-resolver-rules=MAP {INSECURE_HOST} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        "--disable-features=WebRtcHideLocalIpsWithMdns",  # or it would multicast
        "--allow-loopback-in-peer-connection",  # or it needs a network interface to be up
        "--use-fake-device-for-media-stream=device-count=2",
        "--use-fake-ui-for-media-stream",
        *([f"--use-file-for-fake-audio-capture={microphone}%noloop"] if microphone else []),
        *([f"--use-file-for-fake-video-capture={camera}"] if camera else []),
    ]
    async with (
        async_playwright() as playwright,
        await playwright.chromium.launch(executable_path=program, args=flags) as browser,
    ):
        yield browser


@contextlib.asynccontextmanager
async def opened(browser, address, *scripts, clock=False, **context_options):
    """Yields the page. Leaving checks that it threw nothing, and asked no other server for anything."""
    async with await browser.new_context(**context_options) as context:
        page, faults, requests = await context.new_page(), [], []
        page.set_default_timeout(60_000)
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
        page.on("request", lambda request: requests.append(request.url))
        await page.add_init_script("\n".join([EAR, *scripts]))
        if clock:
            await page.clock.install()
        await page.goto(address)
        yield page
        assert not faults
        assert all(url.removeprefix("blob:").startswith((address, "data:")) for url in requests)


@contextlib.asynccontextmanager
async def browsing(address, **files):
    """In a browser of its own, whose devices play files."""
    async with chromium(**files) as browser, opened(browser, address) as page:
        yield page


def speech(clip):
    """A script that says `clip` into the microphone of DEVICES."""
    wav = load_clips()[clip].audio.resampled(48_000).wav()
    return f"speak('{base64.b64encode(wav).decode()}')"


async def start(page, link="WebRTC"):
    await press(page, "Start")
    await expect(page.get_by_role("status")).to_have_text(f"Connected by {link}")


async def stop_the_clock(page):
    await page.clock.pause_at(await page.evaluate("Date.now() / 1000 + 60"))  # it must name a time to come


async def choose_file(page, file):
    await page.get_by_role("radio", name="File").dispatch_event("click")  # a pointer would open the picker
    await page.locator("#file").set_input_files(file)


async def press(page, name):
    await page.get_by_role("button", name=name, exact=True).click()


async def type_message(page, text):
    await page.get_by_role("textbox", name="Message").fill(text)
    await page.keyboard.press("Enter")


def captions(page, role):
    """The finished ones."""
    return page.get_by_role("log").locator(f".caption.{role}[aria-busy=false]")
