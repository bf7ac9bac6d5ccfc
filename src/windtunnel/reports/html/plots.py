"""Plots, as inline SVG that takes its colours from the page.

An x is a percentage and a y is in pixels, so a plot fits any width and its text keeps its size.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from windtunnel.reports.html.markup import Content, Html, tag

Point = tuple[float, float]
Format = Callable[[float], str]

TOP, FLOOR = 8, 176  # of a line plot
ROW = 50  # of an interval plot
_DASHES = (None, "6 4", "2 3", "9 3 2 3")  # so that lines differ by more than colour


def percent(share: float) -> str:
    return f"{share * 100:.4g}%"


def number(value: float) -> str:
    return f"{value:,.10g}"


@dataclass(frozen=True)
class Line:
    name: str
    points: Sequence[Point]
    band: Sequence[tuple[float, float, float]] = ()  # x, low, high


@dataclass(frozen=True)
class _Axis:
    low: float
    high: float
    start: float
    end: float

    def at(self, value: float) -> float:
        share = (value - self.low) / ((self.high - self.low) or 1)
        return round(self.start + min(1, max(0, share)) * (self.end - self.start), 1)

    def ticks(self, least_step: float = 0) -> list[float]:
        rough = max((self.high - self.low) / 5, least_step) or 1
        unit = 10 ** math.floor(math.log10(rough))
        step = next(unit * each for each in (1, 2, 5, 10) if unit * each >= rough * 0.999)
        first, last = math.ceil(self.low / step - 1e-9), math.floor(self.high / step + 1e-9)
        return [each * step for each in range(first, last + 1)]


def _svg(label: str, width: float, height: float, *parts: Content, kind: str) -> Html:
    box = {"viewBox": f"0 0 {width} {height}", "preserveAspectRatio": "none"}
    return tag(
        "svg", *parts, **box, role="img", aria_label=label, aria_hidden=not label and "true", class_=kind
    )


def _figure(label: str, height: float, parts: Content, keys: list[Html], kind: str) -> Html:
    plot = tag("svg", parts, height=height, role="img", aria_label=label)
    return tag("figure", plot, tag("figcaption", keys) if keys else None, class_=f"plot {kind}")


def _key(name: str, **style: object) -> Html:
    return tag("span", _svg("", 24, 8, tag("polyline", points="0,4 24,4", **style), kind="key"), name)


def _text(words: Content, x: float, y: float, anchor: str = "middle", **more: object) -> Html:
    return tag("text", words, x=f"{x}%", y=y, text_anchor=anchor, **more)


def _rule(start: Point, end: Point, kind: str) -> Html:
    return tag("line", x1=f"{start[0]}%", y1=start[1], x2=f"{end[0]}%", y2=end[1], class_=kind)


def line_plot(
    label: str,
    lines: Sequence[Line],
    *,
    x_title: str = "",
    x_format: Format = number,
    y_format: Format = number,
    y_range: Point | None = None,
    levels: Sequence[tuple[float, str]] = (),
    events: Sequence[tuple[float, str]] = (),
) -> Html:
    """`label` says in words what it shows. `levels` are named horizontal rules, `events` vertical ones."""
    xs = [x for line in lines for x, _ in line.points] or [0]
    ys = [y for line in lines for _, y in line.points] + [y for line in lines for *_, y in line.band]
    across = _Axis(min(xs), max(xs), 0, 100)
    up = _Axis(*(y_range or (min([0, *ys]), max(ys, default=0) * 1.05 or 1)), FLOOR, TOP)

    def path(points: Sequence[Point]) -> str:
        return " ".join(f"{across.at(x)},{up.at(y)}" for x, y in points)

    parts = [_text(x_title, 50, FLOOR + 36)]
    for y in up.ticks():
        parts.append(_rule((0, up.at(y)), (100, up.at(y)), "gridline"))
        parts.append(_text(y_format(y), 0, up.at(y) + 4, "end", dx=-8))
    whole = all(float(x).is_integer() for x in xs)
    parts += [_text(x_format(x), across.at(x), FLOOR + 18) for x in across.ticks(whole)]
    shapes, keys = [], []
    for index, line in enumerate(lines):
        outline = [(x, low) for x, low, _ in line.band] + [(x, high) for x, _, high in reversed(line.band)]
        style = {"class_": f"line series{index % 4}", "stroke_dasharray": _DASHES[index % 4]}
        shapes.append(tag("polygon", points=path(outline), class_=f"band series{index % 4}"))
        shapes.append(tag("polyline", points=path([*line.points, *line.points[-1:]]), **style))
        keys.append(_key(line.name, **style))
    parts.append(tag("svg", shapes, height=FLOOR, viewBox=f"0 0 100 {FLOOR}", preserveAspectRatio="none"))
    for y, name in levels:
        parts.append(_rule((0, up.at(y)), (100, up.at(y)), "level"))
        keys.append(_key(name, class_="level"))
    for x, name in events:
        at = across.at(x)
        anchor, shift = ("end", -5) if at > 50 else ("start", 5)
        parts.append(_rule((at, TOP), (at, FLOOR), "level"))
        parts.append(_text(name, at, TOP + 10, anchor, dx=shift, class_="strong"))
    return _figure(label, FLOOR + 42, parts, keys if len(keys) > 1 else [], "lines")


def interval_plot(
    label: str,
    rows: Sequence[tuple[str, float, float, float]],
    *,
    x_range: Point | None = None,
    x_format: Format = percent,
    level: tuple[float, str] | None = None,
    level_rows: int | None = None,
) -> Html:
    """A row for each (name, low, estimate, high). The level crosses the first `level_rows`, or all."""
    marks = [value for _, *values in rows for value in values] + ([level[0]] if level else [])
    margin = (max(marks) - min(marks)) * 0.15 or 0.01
    across = _Axis(*(x_range or (max(0, min(marks) - margin), max(marks) + margin)), 0, 100)
    parts = [_text(x_format(x), across.at(x), ROW * len(rows) + 12) for x in across.ticks()]
    for index, (name, low, estimate, high) in enumerate(rows):
        y, start, end = ROW * index + 32, across.at(low), across.at(high)

        def upright(x: float, reach: float, kind: str, y: float = y) -> Html:
            return _rule((x, y - reach), (x, y + reach), kind)

        words = tag("tspan", name, class_="strong"), f" {x_format(low)} to {x_format(high)}"
        parts += [_text(words, 0, y - 18, "start"), _rule((0, y), (100, y), "gridline")]
        parts += [upright(across.at(x), 10, "gridline") for x in across.ticks()]
        parts += [upright(x, 6, "line series0") for x in (start, end)]
        parts.append(_rule((start, y), (end, y), "line series0"))
        parts.append(tag("circle", cx=f"{across.at(estimate)}%", cy=y, r=5, class_="dot series0"))
        if level and index < (level_rows or len(rows)):
            parts.append(upright(across.at(level[0]), 13, "level"))
    keys = [_key(level[1], class_="level")] if level else []
    return _figure(label, ROW * len(rows) + 20, parts, keys, "intervals")


def bar(label: str, parts: Sequence[tuple[float, str]]) -> Html:
    """One bar, for a table's cell: (share of the width, tone) for each part. Give the numbers beside it."""
    shapes, x = [], 0.0
    for share, tone in parts:
        if share > 0:
            width = max(1.0, round(share * 200, 1))
            shapes.append(tag("rect", x=round(x, 1), width=width, height=12, class_=tone))
            x += width
    return _svg(label, 200, 12, tag("rect", width=200, height=12, class_="track"), shapes, kind="bar")
