"""How soon each voice in process makes its first sound, and how long it takes for a second of speech."""

import argparse
import asyncio
import statistics
import time
from dataclasses import dataclass, field

from duplex.speech import DEFAULT_TTS, KokoroSynthesizer, PiperSynthesizer, Synthesizer, Voice
from duplex.speech.clauses import ClauseSplitter
from duplex.speech.kokoro import KOKORO

_REPLIES = (
    "Sure, I can help with that. What day would you like to travel?",
    "The capital of Australia is Canberra.",
    "Of course. Your table is booked for this evening, and we will hold it for a quarter of an hour.",
    "I can see a person in a blue coat, standing by the door.",
    "That depends on the weather, but the morning train is usually quicker.",
    "Good morning! How can I help you today?",
)


@dataclass
class _Times:
    first_sounds: list[float] = field(default_factory=list)
    work: float = 0.0
    speech: float = 0.0

    async def add(self, synthesizer: Synthesizer, reply: str) -> None:
        splitter, began, arrivals = ClauseSplitter(), time.perf_counter(), []
        for clause in splitter.feed(reply) + splitter.flush():
            async for audio in synthesizer.synthesize(clause.strip(), Voice()):
                arrivals.append(time.perf_counter() - began)
                self.speech += audio.seconds
        self.first_sounds.append(arrivals[0])
        self.work += arrivals[-1]


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kokoro", default=KOKORO, help="a hub id or a folder")
    parser.add_argument("--voice", default="af_heart", help="a Kokoro voice's name or .bin file")
    parser.add_argument("--variants", nargs="+", default=["model", "model_quantized"])
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    synthesizers: dict[str, Synthesizer] = {"Piper": PiperSynthesizer(DEFAULT_TTS)} | {
        f"Kokoro, `{variant}`": KokoroSynthesizer(options.kokoro, voice=options.voice, variant=variant)
        for variant in options.variants
    }
    times = {name: _Times() for name in synthesizers}
    for synthesizer in synthesizers.values():
        await synthesizer.start()
        await _Times().add(synthesizer, "Ready.")
    for reply in _REPLIES * options.rounds:  # in turns, so that a busy moment slows all alike
        for name, synthesizer in synthesizers.items():
            await times[name].add(synthesizer, reply)
    print("| Voice | First sound, median | Slowest | Real-time factor |\n|---|---|---|---|")
    for name, each in times.items():
        median, slowest = (1000 * pick(each.first_sounds) for pick in (statistics.median, max))
        print(f"| {name} | {median:,.0f} ms | {slowest:,.0f} ms | {each.work / each.speech:.2f} |")


if __name__ == "__main__":
    asyncio.run(main())
