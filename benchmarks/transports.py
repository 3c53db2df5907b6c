"""End of speech to the first reply packet, over WebRTC and over WebSocket, with models of fixed cost."""

import asyncio
import sys
from collections.abc import AsyncGenerator
from statistics import median

import numpy as np

from benchmarks.callers import by_webrtc, by_websocket
from benchmarks.clips import load_clips
from duplex import Audio, Models, Voice, as_engine
from duplex.server.run import serving
from duplex.speech import Recognizer, Synthesizer

MOST_MS_LATER = 100


class _Recognizer(Recognizer):
    async def transcribe(self, audio: Audio, language: str | None) -> str:
        await asyncio.sleep(0.1)
        return "What is it?"


class _Synthesizer(Synthesizer):
    async def synthesize(self, text: str, voice: Voice) -> AsyncGenerator[Audio, None]:
        await asyncio.sleep(0.05)
        yield Audio((0.3 * np.sin(np.arange(12_000) / 10)).astype(np.float32), 24_000)


async def _chat(messages: object) -> str:
    await asyncio.sleep(0.15)
    return "It is this."


async def main() -> bool:
    # A clip with a long pause inside would be answered before its end.
    clips = [clip for name, clip in load_clips().items() if name.startswith("turn") and "," not in clip.text]
    transports = {"WebSocket": by_websocket, "WebRTC": by_webrtc}
    delays: dict[str, list[float]] = {name: [] for name in transports}
    models = Models(llm=as_engine(_chat), stt=_Recognizer(), tts=_Synthesizer())
    async with serving(models, "127.0.0.1", 0) as address:
        for clip in clips * 2:
            for name, connect in transports.items():
                async with connect(address) as caller:
                    await asyncio.sleep(0.5)
                    ended = await caller.say(clip)
                    await caller.until("response.done", len(caller.of("response.done")) + 1)
                    delays[name].append((caller.sounds(since=ended)[0] - ended) * 1000)
    for name, times in delays.items():
        print(f"{name}: median {median(times):.0f} ms, worst {max(times):.0f} ms, of {len(times)}")
    later = median(delays["WebRTC"]) - median(delays["WebSocket"])
    print(f"WebRTC is {later:.0f} ms later (target {MOST_MS_LATER})")
    return later <= MOST_MS_LATER


if __name__ == "__main__":
    sys.exit(not asyncio.run(main()))
