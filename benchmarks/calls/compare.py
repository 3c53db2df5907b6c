"""Duplex against Pipecat, one after the other in each scenario, behind the same stand-in models."""

import argparse
import asyncio
import sys

from benchmarks.calls import chart
from benchmarks.calls.arguments import output_path, parse
from benchmarks.calls.bench import Command, warm_bench
from benchmarks.calls.peer import pipecat_command
from benchmarks.calls.report import Columns, Figures, Target, table, write_json
from benchmarks.calls.scenarios import SCENARIOS
from benchmarks.server import DUPLEX_SERVE

TARGETS = {
    "reply ms": Target(most=0.70, of_peer=True),
    "replies after 1 s or more %": Target(most=10),
    "pauses cut into %": Target(most=10),
    "whole request sent %": Target(least=100),
    "reply after a pause ms": Target(most=700),
    "time to silence ms": Target(most=0.65, of_peer=True),
    "interruptions obeyed %": Target(least=100),
    "history error words": Target(most=1),
    "acknowledgments survived %": Target(least=85),
    "noises survived %": Target(least=100),
    "gap at an acknowledgment ms": Target(most=900),
    "echo ignored %": Target(least=100),
    "interruptions obeyed under echo %": Target(least=100),
    "CPU ms per call-second, 8 calls": Target(most=0.25, of_peer=True),
    "MiB per call, 8 calls": Target(most=0.15, of_peer=True),
    "unbroken audio %, 8 calls": Target(least=99),
    "reply ms, 40 calls": Target(most=700),
    "unbroken audio %, 40 calls": Target(least=98),
}


async def measure(scenarios: list[str], commands: dict[str, Command]) -> Columns:
    columns: dict[str, Figures] = {name: {} for name in commands}
    for scenario in scenarios:
        for name, command in commands.items():
            async with warm_bench(command) as bench:
                figures = await SCENARIOS[scenario](bench)
            print(table({f"{name}, {scenario}": figures}, {}), end="\n\n", file=sys.stderr)
            columns[name] |= figures
    return columns


def main() -> bool:
    parser = argparse.ArgumentParser("python -m benchmarks.calls.compare", description=__doc__)
    parser.add_argument(
        "scenarios", nargs="*", metavar="SCENARIO", help=f"{', '.join(SCENARIOS)} (default: all)"
    )
    parser.add_argument("--chart", type=output_path, metavar="PATH", help="draw an SVG there")
    options, extra = parse(parser)
    scenarios = options.scenarios or list(SCENARIOS)
    if unknown := set(scenarios) - set(SCENARIOS):
        parser.error(f"no scenario is named {', '.join(sorted(unknown))}")
    if options.chart and not {"latency", "pause"} <= set(scenarios):
        parser.error("the chart shows reply time beside the cut-in rate, so it needs latency and pause")

    commands: dict[str, Command] = {
        "Duplex": lambda models: (*DUPLEX_SERVE, "--stt", models, "--llm", models, "--tts", models, *extra),
        "Pipecat": pipecat_command(),
    }
    columns = asyncio.run(measure(scenarios, commands))
    print(table(columns, TARGETS))
    if options.json:
        write_json(columns, options.json)
    if options.chart:
        options.chart.write_text(chart.draw(columns))
    ours, peer = columns.values()
    missed = [name for name in ours if name in TARGETS and not TARGETS[name].met(ours[name], peer[name])]
    print(f"\nmissed: {'; '.join(missed)}" if missed else "\nall targets met")
    return not missed


if __name__ == "__main__":
    sys.exit(not main())
