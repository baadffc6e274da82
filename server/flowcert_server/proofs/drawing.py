"""A rule's plot as SVG. It is small and on the way to a hover, where matplotlib is too slow."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape

from flowcert.reports import INK
from flowcert_language.soundness.plot import Plot

WIDTH, HEIGHT = 370, 152
LEFT, RIGHT, TOP, BOTTOM = 44, 230, 8, 134
UPPER, LOWER, ESCAPE = "#d98a1f", "#3b8eea", "#e5484d"
DASHES = ("none", "6 3", "2 3", "8 3 2 3")
MOST_LINES = 8
LONGEST_LABEL = 8


@dataclass(frozen=True)
class Axis:
    """From the values between `low` and `high` to the pixels between `start` and `end`."""

    low: float
    high: float
    start: float
    end: float

    @classmethod
    def around(cls, values: Sequence[float], start: float, end: float) -> "Axis":
        room = 0.06 * (max(values) - min(values)) or max(0.5, abs(values[0]) / 2)
        return cls(min(values) - room, max(values) + room, start, end)

    def __call__(self, value: float) -> float:
        share = (value - self.low) / (self.high - self.low)
        return round(self.start + share * (self.end - self.start), 1)

    def ticks(self) -> list[float]:
        rough = (self.high - self.low) / 6
        unit = 10.0 ** math.floor(math.log10(rough))
        step = next(unit * size for size in (1, 2, 5, 10) if unit * size >= rough)
        return [
            i * step for i in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        ]


def draw(plot: Plot, operator: str) -> str | None:
    """None if the numbers are too large or too small to draw."""
    lines = plot.lines[:MOST_LINES]
    xs = [*plot.xs, *(plot.escape or ())[:1]]
    ys = [*plot.truth, *(y for line in lines for y in line.ys), *(plot.escape or ())[1:]]
    if not all(value == 0 or 1e-100 < abs(value) < 1e100 for value in xs + ys):
        return None
    x, y = Axis.around(xs, LEFT, RIGHT), Axis.around(ys, BOTTOM, TOP)

    def points(values: Sequence[float]) -> list[str]:
        return [f"{x(a)},{y(b)}" for a, b in zip(plot.xs, values, strict=True)]

    curves = [(operator, plot.truth, f'stroke="{INK}" stroke-width="3.5"')]
    for is_upper, colour, side in ((True, UPPER, "upper"), (False, LOWER, "lower")):
        own = [line for line in lines if line.is_upper == is_upper]
        for line, dashes in zip(own[::-1], DASHES * 2, strict=False):
            style = f'stroke="{colour}" stroke-width="1.6" stroke-dasharray="{dashes}"'
            curves.append((f"{line.label[:LONGEST_LABEL]} ({side})", line.ys, style))
    parts = list(_grid(x, y))
    if band := _band(plot):
        outline = " ".join(points(band[0]) + points(band[1])[::-1])
        parts.append(f'<polygon points="{outline}" fill="{LOWER}" opacity="0.16"/>')
    for row, (label, values, style) in enumerate(curves):
        parts.append(f'<polyline points="{" ".join(points(values))}" fill="none" {style}/>')
        parts.append(f'<path d="M{RIGHT + 14} {_row(row)}h20" {style}/>')
        parts.append(_text(RIGHT + 40, _row(row), label, "start"))
    if plot.escape:
        places = (x(plot.escape[0]), y(plot.escape[1])), (RIGHT + 24, _row(len(curves)))
        parts += (f'<circle cx="{a}" cy="{b}" r="4.5" fill="{ESCAPE}"/>' for a, b in places)
        parts.append(_text(RIGHT + 40, _row(len(curves)), "escapes", "start"))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{HEIGHT}" '
        f'viewBox="0 0 {WIDTH} {HEIGHT}" font-family="sans-serif" font-size="11" fill="{INK}">'
        f"{''.join(parts)}</svg>"
    )


def _band(plot: Plot) -> tuple[list[float], list[float]] | None:
    """What all the bounds allow. It has no height where they cross."""
    lowers = [line.ys for line in plot.lines if not line.is_upper]
    uppers = [line.ys for line in plot.lines if line.is_upper]
    if not lowers or not uppers:
        return None
    floor = [max(each) for each in zip(*lowers, strict=True)]
    return floor, [max(low, min(each)) for low, *each in zip(floor, *uppers, strict=True)]


def _grid(x: Axis, y: Axis) -> Iterator[str]:
    def rule(path: str, tick: float) -> str:
        return f'<path d="{path}" stroke="{INK}" opacity="{0.18 if tick else 0.55}"/>'

    for tick in x.ticks():
        yield rule(f"M{x(tick)} {TOP}V{BOTTOM}", tick)
        yield _text(x(tick), BOTTOM + 11, f"{tick:g}", "middle")
    for tick in y.ticks():
        yield rule(f"M{LEFT} {y(tick)}H{RIGHT}", tick)
        yield _text(LEFT - 5, y(tick), f"{tick:g}", "end")
    yield _text(RIGHT + 14, BOTTOM + 11, "prev", "start")


def _row(number: int) -> int:
    return TOP + 4 + 13 * number


def _text(x: float, y: float, text: str, anchor: str) -> str:
    return f'<text x="{x}" y="{y + 4}" text-anchor="{anchor}">{escape(text)}</text>'
