"""What a camera costs the embedded models' replies, over WebRTC: their delay, and gaps in their audio.

Calls with and without the camera take turns. Each asks one question, and then for a story.
"""

import asyncio
import itertools
import re
import sys
from dataclasses import dataclass, field
from statistics import median

import numpy as np
from PIL import Image, ImageDraw

from benchmarks.callers import Camera, RtcCaller, by_webrtc
from benchmarks.clips import Clip, load_clips
from benchmarks.server import embedded_server
from duplex.media.audio import join
from duplex.speech.piper import SENTENCE_GAP_S

ROUNDS = 2
MOST_RATIO = 1.3
MOST_GAP_MS = 60

_SETTLE_S = 3.0
_STORY_TOKENS = 40
_PADDING = 1e-4  # a voice's own pauses are louder


@dataclass
class _Results:
    delays: list[float] = field(default_factory=list)
    first_tokens: list[float] = field(default_factory=list)
    waits: list[float] = field(default_factory=list)
    silences: list[float] = field(default_factory=list)


def _scene() -> Image.Image:
    image = Image.linear_gradient("L").resize((640, 480)).convert("RGB")
    ImageDraw.Draw(image).ellipse((170, 90, 470, 390), fill="red")
    return image


def _note_gaps(caller: RtcCaller, sounds: list[float], text: str, results: _Results) -> None:
    """A gap is a wait for a packet, or the silence that the server sends when a model falls behind."""
    times, packets = zip(
        *(each for each in caller.arrivals if sounds[0] <= each[0] <= sounds[-1]), strict=True
    )
    results.waits.append(np.diff(times).max() * 1000)
    heard = np.flatnonzero(np.abs(join(packet.samples for packet in packets)) > _PADDING)
    silences = np.sort(np.diff(heard))[::-1] / packets[0].rate
    silences[: len(re.findall(r"[.?!]\s", text))] -= SENTENCE_GAP_S  # put there on purpose
    results.silences.append(silences.max() * 1000)


async def _ask(caller: RtcCaller, clip: Clip, results: _Results) -> None:
    ended = await caller.say(clip)
    done = await caller.until("response.done", len(caller.of("response.done")) + 1)
    await asyncio.sleep(0.2)
    sounds, text = caller.sounds(since=ended), done["response"]["output"][0]["content"][0]["transcript"]
    stages = caller.of("duplex.response.timing")[-1]["stages_ms"]
    results.delays.append((sounds[0] - ended) * 1000)
    results.first_tokens.append(stages["detection"] + stages["recognition"] + stages["first_token"])
    _note_gaps(caller, sounds, text, results)
    print(f"{results.delays[-1]:.0f} ms: {text}", file=sys.stderr)


async def main() -> bool:
    quiz, story = [clip for clip in load_clips().values() if clip.answer], load_clips()["opener_00"]
    results = {key: _Results() for key in itertools.product(("question", "story"), ("off", "on"))}
    async with embedded_server() as address:
        for question, state in itertools.product(quiz * ROUNDS, ("off", "on")):
            async with by_webrtc(address, Camera(_scene()) if state == "on" else None) as caller:
                caller.send("session.update", session={"max_output_tokens": _STORY_TOKENS})
                await asyncio.sleep(_SETTLE_S)
                await _ask(caller, question, results["question", state])
                await _ask(caller, story, results["story", state])
    print("| Turn | Camera | First sound | First token | Longest wait for a packet | Longest silence |")
    print("|---|---|---|---|---|---|")
    for (turn, state), each in results.items():
        figures = (median(each.delays), median(each.first_tokens), max(each.waits), max(each.silences))
        print(f"| {turn} | {state} | {' | '.join(f'{ms:.0f}' for ms in figures)} |")
    cameras = {turn: each for (turn, state), each in results.items() if state == "on"}
    ratio = max(median(on.delays) / median(results[turn, "off"].delays) for turn, on in cameras.items())
    gap = max(max(on.waits + on.silences) for on in cameras.values())
    print(f"\nworse ratio {ratio:.2f} (target {MOST_RATIO}), longest gap {gap:.0f} ms (target {MOST_GAP_MS})")
    return ratio <= MOST_RATIO and gap <= MOST_GAP_MS


if __name__ == "__main__":
    sys.exit(not asyncio.run(main()))
