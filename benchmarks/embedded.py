"""End of speech to first sound with the embedded models: `duplex serve` against a plain pipeline.

The baseline waits for 500 ms of silence, then runs Whisper base, the same chat model and the same voice
through their stock libraries, and generates only the first sentence. The two take turns.
"""

import asyncio
import base64
import resource
import sys
import time
from collections.abc import Callable
from statistics import median

import numpy as np

from benchmarks.clips import Clip, load_clips, words
from benchmarks.server import embedded_server
from duplex import Audio
from duplex.client import RATE, RealtimeClient

ROUNDS = 3
BASELINE_SILENCE_MS = 500.0
MOST_RATIO = 0.40
MOST_GIB = 6.0
STAGES = ("silence", "recognition", "generation", "synthesis", "other", "total")

_CHUNK = RATE // 50
_AUDIBLE = 300
_PATIENCE_S = 60

Result = tuple[dict[str, float], str]  # milliseconds by stage, and the answer


async def _speak(client: RealtimeClient, clip: Clip, began: float) -> None:
    """A microphone: half a second of quiet, the clip, and quiet again, in real time."""
    samples = np.random.default_rng(0).normal(0, 5e-4, _PATIENCE_S * RATE).astype(np.float32)
    samples[RATE // 2 : RATE // 2 + len(clip.audio.samples)] += clip.audio.samples
    for end in range(_CHUNK, len(samples), _CHUNK):
        await asyncio.sleep(began + end / RATE - time.monotonic())
        await client.send_audio(Audio(samples[end - _CHUNK : end], RATE))


async def _ask_duplex(url: str, clip: Clip) -> Result:
    async with RealtimeClient(f"{url}?duplex=1") as client, asyncio.timeout(_PATIENCE_S):
        began, first_sound, server = time.monotonic(), None, {}
        microphone = asyncio.create_task(_speak(client, clip, began))
        async for event in client:
            if event["type"] == "duplex.response.timing":
                server = event["stages_ms"]
            elif event["type"] == "response.output_audio.delta" and first_sound is None:
                pcm = np.frombuffer(base64.b64decode(event["delta"]), "<i2")
                if len(loud := np.flatnonzero(np.abs(pcm) > _AUDIBLE)):
                    first_sound = time.monotonic() + loud[0] / RATE
            elif event["type"] == "response.output_audio_transcript.done":
                break
        microphone.cancel()
    assert first_sound, "the reply was silent"
    stages = {
        "silence": server["detection"] + server["hold"],
        "recognition": server["recognition"],
        "generation": server["first_token"] + server["first_clause"],
        "synthesis": server["synthesis"],
    }
    total = (first_sound - began - 0.5 - clip.voiced[1]) * 1000
    return stages | {"other": total - sum(stages.values()), "total": total}, event["transcript"]


def _load_baseline() -> Callable[[Clip], Result]:
    from benchmarks.stock import StockChat, StockWhisper, load_stock_voice

    whisper, chat, voice = StockWhisper(), StockChat(), load_stock_voice()

    def ask(clip: Clip) -> Result:
        laps = [time.monotonic()]
        question = whisper.transcribe(clip.audio)
        laps.append(time.monotonic())
        answer = chat.first_sentence(question)
        laps.append(time.monotonic())
        next(iter(voice.synthesize(answer)))
        laps.append(time.monotonic())
        times = [BASELINE_SILENCE_MS, *(np.diff(laps) * 1000), 0.0]
        return dict(zip(STAGES, [*times, sum(times)], strict=True)), answer

    return ask


async def main() -> bool:
    quiz = [clip for clip in load_clips().values() if clip.kind == "quiz"] * ROUNDS
    results: dict[str, list[Result]] = {"Duplex": [], "Baseline": []}
    async with embedded_server() as url:
        ask_baseline = _load_baseline()  # after the fork, or it would count in the server's peak memory
        ask_baseline(quiz[0])
        for clip in quiz:
            results["Baseline"].append(ask_baseline(clip))
            results["Duplex"].append(await _ask_duplex(url, clip))

    print(f"| Median ms of {len(quiz)} | {' | '.join(STAGES)} | right |\n{'|---' * (len(STAGES) + 2)}|")
    for name, answers in results.items():
        medians = " | ".join(f"{median(times[stage] for times, _ in answers):.0f}" for stage in STAGES)
        right = sum(clip.answer in words(answer) for clip, (_, answer) in zip(quiz, answers, strict=True))
        print(f"| {name} | {medians} | {right} |")
    ours, theirs = (median(times["total"] for times, _ in answers) for answers in results.values())
    units_per_gib = 2**30 if sys.platform == "darwin" else 2**20
    peak_gib = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / units_per_gib
    print(f"\nratio {ours / theirs:.2f} (target {MOST_RATIO:.2f})")
    print(f"peak memory {peak_gib:.2f} GiB (target {MOST_GIB:g})")
    return ours / theirs <= MOST_RATIO and peak_gib < MOST_GIB


if __name__ == "__main__":
    sys.exit(not asyncio.run(main()))
