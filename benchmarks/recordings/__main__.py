"""python -m benchmarks.recordings KIND FOLDER..."""

import argparse
import asyncio
from pathlib import Path

from benchmarks.recordings import chart, live, turns, words
from benchmarks.recordings.judges import judges
from duplex.speech import DEFAULT_STT, Recognizer, recognizer_for

_KINDS = {
    "words": words.measure,
    "sounds": live.sounds,
    "dictation": live.dictation,
    "capacity": live.capacity,
}
_DELAYS_MS = (500, 600, 700, 800, 1000)
_DRAWN = ("default", "a fixed wait", "smart-turn", "language model", "default and smart-turn")


async def compare_judges(folder: Path, recognizer: Recognizer, options: argparse.Namespace) -> None:
    recordings = await turns.hear(folder, recognizer, options.language)
    print(f"{len(recordings)} turns, {sum(len(each.labelled) for each in recordings)} pauses")
    print(
        f"{'pauses cut into %, at a median delay in ms of':46}", *(f"{ms:5}" for ms in _DELAYS_MS), " as set"
    )
    curves = {
        name: await turns.curve(recordings, judge) for name, judge in judges(options.smart_turn).items()
    }
    for name, curve in curves.items():
        reached = (
            [point.cut_percent for point in curve.values() if point.delay_ms <= ms] for ms in _DELAYS_MS
        )
        cells = (f"{cuts[-1]:5.0f}" if cuts else "    -" for cuts in reached)
        print(f"{name:46}", *cells, f" {curve[1].cut_percent:.0f}% at {curve[1].delay_ms:.0f}")
    if options.chart:
        marks = {name: turns.Point(float(ms), float(percent)) for name, ms, percent in options.mark}
        chart.draw(
            options.chart, {name: list(curves[name].values()) for name in _DRAWN if name in curves}, marks
        )


async def main(options: argparse.Namespace) -> None:
    async with recognizer_for(options.stt) as recognizer:
        for folder in options.folders:
            print(folder)
            if options.kind == "turns":
                await compare_judges(folder, recognizer, options)
                continue
            for name, figure in (await _KINDS[options.kind](folder, recognizer, options.language)).items():
                print(f"{name:40} {figure:7.1f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description="Measures hearing on your recordings: see docs/performance.md."
    )
    parser.add_argument("kind", choices=["turns", *_KINDS])
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--stt", default=DEFAULT_STT)
    parser.add_argument("--language")
    parser.add_argument("--smart-turn", metavar="MODEL", help="turns: compare this smart-turn model too")
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="turns: draw the curves")
    parser.add_argument("--mark", nargs=3, action="append", default=[], metavar=("NAME", "MS", "PERCENT"))
    asyncio.run(main(parser.parse_args()))
