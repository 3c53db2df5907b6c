"""Duplex's turn-taking on new sentences and voices, with the real recognizer and the other two stand-ins."""

import argparse
import asyncio
import functools
import sys
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.calls import rooms, trials
from benchmarks.calls.arguments import parse
from benchmarks.calls.bench import warm_bench
from benchmarks.calls.phone import Line, Phone, dial
from benchmarks.calls.report import Columns, Figures, Target, percent, table, write_json
from benchmarks.calls.trials import Outcome
from benchmarks.clips import SETS, Clip, clips_of
from benchmarks.server import DUPLEX_SERVE

TARGETS = {
    "acknowledgments survived %": Target(least=80),
    "interruptions obeyed %": Target(least=95),
    "pauses cut into %": Target(most=15),
    "requests answered %": Target(least=90),  # an agent that never speaks cuts into no pause
    "echo ignored %": Target(least=95),
}
NOISE_UNDER_DB = 15
ECHO_DELAYS_S, ECHO_LEVELS_DB, ECHO_DRIFTS = (0.05, 0.4), (-6, -25), (100e-6, 500e-6)
LINES: dict[str, Callable[[Clip], Line]] = {
    "clean": lambda _: Line(),
    "g711": lambda _: Line("pcmu"),
    "noise": lambda clip: Line(noise=rooms.fan_noise(clip, NOISE_UNDER_DB)),
}
CONDITIONS = (*LINES, "echo")

_STAGGER_S = 1.3


@dataclass(frozen=True)
class Trial:
    name: str
    clip: Clip
    line: Line
    run: Callable[[Phone, Clip], Awaitable[Outcome]]


def _spoken_trials(folder: Path, kinds: list[str], condition: str) -> list[Trial]:
    """The kinds are spread evenly, so that each meets the same load."""
    groups = [clips_of(kind, folder) for kind in kinds]
    places = {clip: number / len(group) for group in groups for number, clip in enumerate(group)}
    return [
        Trial(clip.path.stem, clip, LINES[condition](clip), trials.BY_KIND[clip.kind])
        for clip in sorted(places, key=places.__getitem__)
    ]


def _echo_trials(folder: Path, narration: Clip) -> Iterator[Trial]:
    """A room for each interruption. Delay, level and drift each cover their range, in no common order."""
    clips, random = clips_of("interruption", folder), np.random.default_rng(0)
    delays, levels, drifts = (
        random.permutation(np.linspace(least, most, len(clips)))
        for least, most in (ECHO_DELAYS_S, ECHO_LEVELS_DB, ECHO_DRIFTS)
    )
    for number, clip in enumerate(clips):
        delay, level, drift = delays[number], levels[number], drifts[number] * (-1) ** number
        name = f"{clip.path.stem} ({level:.0f} dB, {delay * 1000:.0f} ms, {drift * 1e6:+.0f} ppm)"
        line = Line(echo=rooms.reverberant(delay, level, drift, seed=number))
        yield Trial(name, clip, line, functools.partial(trials.echo, narration=narration))


async def _run(address: str, planned: list[Trial], calls: int) -> dict[str, Outcome]:
    async def keep_calling(delay: float) -> None:
        await asyncio.sleep(delay)
        for trial in waiting:
            async with dial(address, trial.line) as phone:
                outcomes[trial.name] = await trial.run(phone, trial.clip)

    waiting = iter(planned)
    outcomes: dict[str, Outcome] = {}
    async with asyncio.TaskGroup() as group:
        for number in range(calls):
            group.create_task(keep_calling(number * _STAGGER_S))
    return outcomes


def summarize(outcomes: dict[str, Outcome]) -> tuple[Figures, dict[str, list[str]]]:
    """The figures, and for each the trials that count against it."""
    checks, times, failed = defaultdict(list), defaultdict(list), defaultdict(list)
    for name, outcome in sorted(outcomes.items()):
        for figure, happened in outcome.checks.items():
            checks[figure].append(happened)
            if not TARGETS[figure].met(100 * happened):
                failed[figure].append(name)
        for figure, ms in outcome.times.items():
            times[figure].append(ms)
    figures = {figure: percent(each) for figure, each in checks.items()}
    return figures | {figure: median(each) for figure, each in times.items()}, failed


async def measure(options: argparse.Namespace, extra: list[str]) -> Columns:
    def command(models: str) -> tuple[str, ...]:
        # The language is the one that the default voice would have set.
        return (*DUPLEX_SERVE, "--llm", models, "--tts", models, "--language", "en", *extra)

    folder, columns = SETS[options.set], {}
    async with warm_bench(command) as bench:
        for condition in options.conditions:
            bench.models.narration = narration = clips_of("agent", folder)[0] if condition == "echo" else None
            planned = (
                _echo_trials(folder, narration)
                if narration
                else _spoken_trials(folder, options.kinds, condition)
            )
            columns[condition], failed = summarize(
                await _run(bench.server.address, list(planned), options.calls)
            )
            for figure, names in failed.items():
                print(f"{condition}, against {figure.removesuffix(' %')}: {', '.join(names)}", flush=True)
    return columns


def main() -> bool:
    parser = argparse.ArgumentParser("python -m benchmarks.calls.unseen", description=__doc__)
    parser.add_argument("--set", choices=SETS, default="tuning", help="default: tuning")
    parser.add_argument(
        "--conditions", nargs="+", choices=CONDITIONS, default=CONDITIONS, help="default: all"
    )
    parser.add_argument(
        "--kinds",
        nargs="+",
        choices=trials.BY_KIND,
        default=list(trials.BY_KIND),
        help="default: all; echo has its own",
    )
    parser.add_argument("--calls", type=int, choices=(1, 2, 3), default=3, help="at once (default: 3)")
    options, extra = parse(parser)
    columns = asyncio.run(measure(options, extra))
    print(f"\n{table(columns, TARGETS)}")
    if options.json:
        write_json(columns, options.json)
    missed = [
        f"{condition}, {name}"
        for condition, figures in columns.items()
        for name, value in figures.items()
        if name in TARGETS and not TARGETS[name].met(value)
    ]
    print(f"\nmissed: {'; '.join(missed)}" if missed else "\nall targets met")
    return not missed


if __name__ == "__main__":
    sys.exit(not main())
