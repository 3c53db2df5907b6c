"""The engine in process beside a server, with the same model: python -m benchmarks.chat_speed URL [MODEL]

They take turns. Each prompt is a known beginning, as a call's is, and then a new part that must be read.
"""

import asyncio
import random
import sys
import time
from statistics import median

from duplex import Engine, Message, Request, Sampling
from duplex.engines import HttpEngine
from duplex.engines.torch.engine import TorchEngine
from duplex.models import DEFAULT_LLM

ROUNDS, TOKENS = 5, 48
_KNOWN_WORDS = {"a bare call": 20, "a call with tools": 900}
_NEW_WORDS = 48  # each is a token
_WORDS = ("river", "stone", "light", "house", "green", "winter", "music", "paper", "road", "bird", "glass")


def _words(count: int, seed: int) -> str:
    return " ".join(random.Random(seed).choices(_WORDS, k=count))


async def _time(engine: Engine, known: int, seed: int) -> tuple[float, float]:
    """Milliseconds to the first token, and tokens a second after it."""
    question = f"{_words(_NEW_WORDS, seed)}. Write a long story with those words."
    messages = [Message("system", _words(known, 0)), Message("user", question)]
    began, times, tokens = time.monotonic(), [], 0
    async for delta in engine(Request(messages, Sampling(temperature=0, max_tokens=TOKENS), affinity="call")):
        times += [time.monotonic()] * bool(delta.text)
        tokens = delta.usage.output_tokens if delta.usage else tokens
    return (times[0] - began) * 1000, (tokens - 1) / (times[-1] - times[0])


async def main(url: str, model: str = DEFAULT_LLM) -> None:
    async with TorchEngine(model) as ours, HttpEngine(url) as theirs:
        print("| Prompt | Engine | First token, ms | Tokens a second |\n|---|---|---|---|")
        for prompt, known in _KNOWN_WORDS.items():
            results: dict[Engine, list[tuple[float, float]]] = {ours: [], theirs: []}
            for seed in range(1, ROUNDS + 2):
                for engine, laps in results.items():
                    laps.append(await _time(engine, known, seed))
            for name, (_, *laps) in zip(("in process", "server"), results.values(), strict=True):
                first, rate = map(median, zip(*laps, strict=True))
                print(f"| {prompt} | {name} | {first:.0f} | {rate:.1f} |", flush=True)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
