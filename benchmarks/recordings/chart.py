"""The curves of cut-ins against delay, as SVG."""

from html import escape
from pathlib import Path

from benchmarks.recordings.turns import Point

_MS, _PERCENT = (300, 1200), 50
_COLORS = ("#0b6bcb", "#888888", "#c2410c", "#15803d", "#7e22ce")


def draw(file: Path, curves: dict[str, list[Point]], marks: dict[str, Point]) -> None:
    def at(point: Point) -> tuple[int, int]:
        across = (point.delay_ms - _MS[0]) / (_MS[1] - _MS[0])
        return round(50 + 560 * across), round(320 - 300 * min(point.cut_percent / _PERCENT, 1))

    def text(x: int, y: int, words: str, color: str = "#222") -> str:
        return f'<text x="{x}" y="{y}" fill="{color}">{escape(words)}</text>'

    parts = [text(230, 360, "Median delay of the reply, ms"), text(10, 12, "Pauses cut into")]
    for percent in range(0, _PERCENT, 10):
        _, y = at(Point(0, percent))
        parts += [f'<path d="M50 {y}H610" stroke="#ddd"/>', text(14, y + 4, f"{percent}%")]
    parts += [text(at(Point(ms, 0))[0] - 12, 338, str(ms)) for ms in range(_MS[0], _MS[1] + 1, 100)]
    for row, ((name, points), color) in enumerate(zip(curves.items(), _COLORS, strict=False)):
        shown = (at(each) for each in points if each.delay_ms <= _MS[1] and each.cut_percent <= _PERCENT)
        line = " ".join(f"{x},{y}" for x, y in shown)
        parts.append(f'<polyline points="{line}" fill="none" stroke="{color}" stroke-width="2"/>')
        parts.append(text(440, 34 + 18 * row, name, color))
    for name, point in marks.items():
        x, y = at(point)
        parts += [f'<circle cx="{x}" cy="{y}" r="5"/>', text(x + 8, y - 6, name)]
    header = '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 640 370" style="font:13px sans-serif">'
    file.write_text("\n".join([header, '<rect width="640" height="370" fill="#fff"/>', *parts, "</svg>\n"]))
