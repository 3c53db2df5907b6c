"""The comparison as an SVG of paired bars. It has no background, and suits a light or a dark page."""

import math
from collections.abc import Iterator

from benchmarks.calls.report import Columns, written

# A title, the figure and its unit. A row is drawn only whole, so reply time is never without its price.
ROWS = (
    (("Reply time", "reply ms", " ms"), ("Pauses cut into", "pauses cut into %", "%")),
    (
        ("Time to silence when interrupted", "time to silence ms", " ms"),
        ("Acknowledgments survived", "acknowledgments survived %", "%"),
    ),
    (
        ("CPU per call-second, 8 calls", "CPU ms per call-second, 8 calls", " ms"),
        ("Memory per call, 8 calls", "MiB per call, 8 calls", " MiB"),
    ),
)

_INK = "#767d87"
_COLORS = ("#2f81f7", "#9198a1")
_PANEL_WIDTH, _PANEL_HEIGHT = 340, 92
_LABEL_WIDTH, _LONGEST_BAR, _BAR_PITCH = 62, 190, 24


def draw(columns: Columns) -> str:
    rows = [row for row in ROWS if all(name in each for _, name, _ in row for each in columns.values())]
    width, height = 2 * _PANEL_WIDTH, len(rows) * _PANEL_HEIGHT
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="system-ui, sans-serif" font-size="13" fill="{_INK}">',
        f"<title>{' against '.join(columns)}</title>",
    ]
    for down, row in enumerate(rows):
        for across, panel in enumerate(row):
            place = f"translate({across * _PANEL_WIDTH + 4} {down * _PANEL_HEIGHT})"
            lines += [f'<g transform="{place}">', *_panel(columns, *panel), "</g>"]
    return "\n".join([*lines, "</svg>\n"])


def _panel(columns: Columns, title: str, figure: str, unit: str) -> Iterator[str]:
    values = {name: figures[figure] for name, figures in columns.items()}
    full = 100 if unit == "%" else max([1, *filter(math.isfinite, values.values())])
    yield f'<text y="20" font-size="14" font-weight="600">{title}</text>'
    for number, (name, value) in enumerate(values.items()):
        top, length = 31 + number * _BAR_PITCH, max(1, round(_LONGEST_BAR * min(value / full, 1)))
        label = written(figure, value) + (unit if math.isfinite(value) else "")
        yield f'<text y="{top + 13}">{name}</text>'
        color = _COLORS[number]
        yield f'<rect x="{_LABEL_WIDTH}" y="{top}" width="{length}" height="17" rx="2" fill="{color}"/>'
        yield f'<text x="{_LABEL_WIDTH + length + 6}" y="{top + 13}">{label}</text>'
