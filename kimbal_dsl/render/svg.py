"""Charts as inline SVG. Elements are built as a tree, so no text can become markup."""

from collections.abc import Sequence
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np
from markupsafe import Markup

from kimbal_dsl.core.text import one_line
from kimbal_dsl.render.chart import Axis, Chart, Series

HUES = 8
LETTER = 6.9
_MOST_MARKED = 40
# Shapes round the pen, so that series differ in a black-and-white print too.
_SHAPES = (
    "m-{r},0a{r},{r} 0 1,0 {d},0a{r},{r} 0 1,0 -{d},0",
    "m-{r},-{r}h{d}v{d}h-{d}z",
    "m0,-{e}l{e},{e}l-{e},{e}l-{e},-{e}z",
    "m0,-{e}l{e},{t}h-{f}z",
)
_CROSS = "m-{r},-{r}l{d},{d}m0,-{d}l-{d},{d}"


def canvas(width: float, height: float, label: str) -> Element:
    sizes = {"viewBox": f"0 0 {width:.0f} {height:.0f}", "width": f"{width:.0f}", "height": f"{height:.0f}"}
    return Element("svg", sizes | {"role": "img", "aria-label": one_line(label)})


def add(parent: Element, tag: str, style: str, text: str = "", **attributes: Any) -> None:
    written = {
        name.replace("_", "-"): f"{value:.1f}" if isinstance(value, float) else str(value)
        for name, value in attributes.items()
    }
    SubElement(parent, tag, {"class": style} | written).text = one_line(text)


def path(parent: Element, style: str, *strokes: Sequence[tuple[float, float]]) -> None:
    """Each stroke is the points of one line."""
    add(parent, "path", style, d="".join("M" + " ".join(f"{x:.1f},{y:.1f}" for x, y in s) for s in strokes))


def marks(parent: Element, style: str, x: Any, y: Any, radius: float, shape: str = _SHAPES[0]) -> None:
    sizes = {"r": radius, "d": 2 * radius, "e": 1.3 * radius, "f": 2.6 * radius, "t": 2.2 * radius}
    outline = shape.format(**{name: f"{size:.3g}" for name, size in sizes.items()})
    add(parent, "path", style, d="".join(f"M{a:.1f},{b:.1f}{outline}" for a, b in zip(x, y, strict=True)))


def markup(svg: Element) -> Markup:
    return Markup(tostring(svg, encoding="unicode"))


def chart_svg(chart: Chart, width: int, height: int) -> Markup:
    svg = canvas(width, height, chart.title)
    left = 26 + LETTER * max(len(text) for _, text in chart.y.ticks)
    right, top, bottom = width - 8 - LETTER / 2 * len(chart.x.ticks[-1][1]), 8.0, height - 40.0
    # A sweep's axis ends on its first and last values, whose marks need room.
    margin = 14 * any(series.low is not None for series in chart.series)

    def across(values: Any) -> Any:
        return left + margin + chart.x.share(values).clip(0, 1) * (right - left - 2 * margin)

    def up(values: Any) -> Any:
        return bottom - chart.y.share(values).clip(0, 1) * (bottom - top)

    for value, text in chart.y.ticks:
        path(svg, "rule", [(left, up(value)), (right, up(value))])
        add(svg, "text", "tick end", text, x=left - 6, y=up(value) + 4)
    for value, text in spaced_ticks(chart.x, right - left):
        path(svg, "axis", [(across(value), bottom), (across(value), bottom + 4)])
        add(svg, "text", "tick middle", text, x=across(value), y=bottom + 17)
    path(svg, "axis", [(left, bottom), (right, bottom)])
    label = chart.x.label + " (log scale)" * chart.x.log
    add(svg, "text", "label middle", _cut(label, width - left), x=(left + right) / 2, y=height - 5.0)
    turn = f"translate(11 {(top + bottom) / 2:.0f}) rotate(-90)"
    add(svg, "text", "label middle", _cut(chart.y.label, height - 40), transform=turn)
    barred = [series for series in chart.series if series.low is not None]
    for series in sorted(chart.series, key=lambda series: series.mark != "guide"):
        known = np.isfinite(series.x) & np.isfinite(series.y)
        x = across(series.x[known])
        if series.low is not None and series.high is not None:
            x = x + (barred.index(series) - (len(barred) - 1) / 2) * min(5, 20 / len(barred))
            bars = zip(x, up(series.low[known]), up(series.high[known]), strict=True)
            path(svg, f"bar h{series.hue % HUES}", *([(at, low), (at, high)] for at, low, high in bars))
        _draw(svg, series, x, up(series.y[known]), _is_marked(series))
    return markup(svg)


def spaced_ticks(axis: Axis, length: float) -> list[tuple[float, str]]:
    """As many of the ticks as have room side by side."""
    needed = LETTER * max(len(text) for _, text in axis.ticks) + 6
    kept = [axis.ticks[0]]
    for tick in axis.ticks[1:]:
        if (axis.share(tick[0]) - axis.share(kept[-1][0])) * length >= needed:
            kept.append(tick)
    return kept


def swatch_svg(series: Series) -> Markup:
    """The series' look, for a legend."""
    svg = canvas(24, 12, "")
    svg.attrib |= {"aria-hidden": "true"}
    if series.mark in ("line", "guide"):
        _draw(svg, series, [0, 24], [6, 6], False)
    if _is_marked(series):
        marks(svg, f"dot h{series.hue % HUES}", [12], [6], 3, _SHAPES[series.hue % len(_SHAPES)])
    elif series.mark not in ("line", "guide"):
        _draw(svg, series, [16], [6], False, radius=3.5)
    return markup(svg)


def _is_marked(series: Series) -> bool:
    level = len(series.x) == 2 and series.low is None and series.y[0] == series.y[1]
    return series.mark == "line" and len(series.x) <= _MOST_MARKED and not level


def _draw(svg: Element, series: Series, x: Any, y: Any, marked: bool, radius: float = 2.2) -> None:
    hue, shape = f"h{series.hue % HUES}", _SHAPES[series.hue % len(_SHAPES)]
    if not len(x):
        return
    match series.mark:
        case "guide":
            path(svg, "guide", list(zip(x, y, strict=True)))
        case "line":
            path(svg, f"line {hue}" + " dashed" * (series.hue // HUES % 2), list(zip(x, y, strict=True)))
            if marked:
                marks(svg, f"dot {hue}", x, y, 3, shape)
        case "removed":
            marks(svg, f"removed {hue}", x, y, radius + 0.4, _CROSS)
        case kind:
            marks(svg, f"{kind} {hue}", x, y, radius, shape)


def _cut(text: str, room: float) -> str:
    letters = int(room / LETTER * 1.15)
    return text if len(text) <= letters else f"{text[: letters - 1]}…"
