"""Figures, their targets, and how they are written out."""

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

Figures = dict[str, float]
Columns = Mapping[str, Figures]

_PAIR = ("reply ms", "pauses cut into %")  # either can be bought with the other


@dataclass(frozen=True)
class Target:
    least: float = -math.inf
    most: float = math.inf
    of_peer: bool = False

    def met(self, value: float, peer: float = math.nan) -> bool:
        scale = peer if self.of_peer else 1
        return math.isfinite(value) and self.least <= value <= self.most * scale

    def __str__(self) -> str:
        bound = f"≥ {self.least:g}" if self.most == math.inf else f"≤ {self.most:g}"
        return f"{bound} × Pipecat" if self.of_peer else bound


def percent(outcomes: Iterable[object]) -> float:
    return 100 * fmean(map(bool, outcomes))


def written(figure: str, value: float) -> str:
    if not math.isfinite(value):
        return "never"
    return f"{value:.1f}" if "per reply" in figure or "MiB" in figure else f"{value:,.0f}"


def table(columns: Columns, targets: Mapping[str, Target]) -> str:
    """In Markdown, with the reply time and the cut-in rate together at the top."""
    names = dict.fromkeys(name for figures in columns.values() for name in figures)
    lines = [f"| | {' | '.join(columns)} | Target |", "|---" * (len(columns) + 2) + "|"]
    for name in sorted(names, key=lambda name: _PAIR.index(name) if name in _PAIR else len(_PAIR)):
        cells = (written(name, figures[name]) if name in figures else "" for figures in columns.values())
        lines.append(f"| {name} | {' | '.join(cells)} | {targets.get(name, '')} |")
    return "\n".join(lines)


def write_json(columns: Columns, path: Path) -> None:
    """What never happened is null."""
    plain = {
        column: {name: round(value, 2) if math.isfinite(value) else None for name, value in figures.items()}
        for column, figures in columns.items()
    }
    path.write_text(json.dumps(plain, indent=2) + "\n")
