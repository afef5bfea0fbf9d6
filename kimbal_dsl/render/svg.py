"""Charts as inline SVG. Elements are built as a tree, so no text can become markup."""

from collections.abc import Sequence
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np
from markupsafe import Markup

from kimbal_dsl.core.text import one_line
from kimbal_dsl.render.chart import Axis, Chart, Series

# The length of the color cycle: the classes h0 to h7 of report.css.
_N_COLORS = 8
# The estimated width of one character of a label, in pixels.
CHAR_WIDTH = 6.9
# From one line of annotations to the next, in pixels.
_LINE_HEIGHT = 16
# A line with more points than this is drawn without markers.
_MAX_MARKERS = 40
# Circle, square, diamond and triangle, as paths around the current point: series differ without color too.
_MARKER_SHAPES = (
    "m-{r},0a{r},{r} 0 1,0 {d},0a{r},{r} 0 1,0 -{d},0",
    "m-{r},-{r}h{d}v{d}h-{d}z",
    "m0,-{e}l{e},{e}l-{e},{e}l-{e},-{e}z",
    "m0,-{e}l{e},{t}h-{f}z",
)
_CROSS = "m-{r},-{r}l{d},{d}m0,-{d}l-{d},{d}"


def xml_text(text: str) -> str:
    """One printable line, without the two noncharacters that XML forbids."""
    return one_line(text).replace("\ufffe", "\ufffd").replace("\uffff", "\ufffd")


def new_svg(width: float, height: float, label: str) -> Element:
    """An empty `<svg>` element, with a label for screen readers."""
    sizes = {"viewBox": f"0 0 {width:.0f} {height:.0f}", "width": f"{width:.0f}", "height": f"{height:.0f}"}
    return Element("svg", sizes | {"role": "img", "aria-label": xml_text(label)})


def add_element(parent: Element, tag: str, css_class: str, text: str = "", **attributes: Any) -> None:
    """Append an element. Underscores in attribute names become hyphens."""
    formatted = {
        name.replace("_", "-"): f"{value:.1f}" if isinstance(value, float) else str(value)
        for name, value in attributes.items()
    }
    SubElement(parent, tag, {"class": css_class} | formatted).text = xml_text(text)


def add_path(parent: Element, css_class: str, *polylines: Sequence[tuple[float, float]]) -> None:
    """Append a path made of polylines, each a sequence of (x, y) points."""
    add_element(
        parent,
        "path",
        css_class,
        d="".join("M" + " ".join(f"{x:.1f},{y:.1f}" for x, y in line) for line in polylines),
    )


def add_markers(
    parent: Element, css_class: str, x: Any, y: Any, radius: float, shape: str = _MARKER_SHAPES[0]
) -> None:
    """Append one path with a marker at each (x, y)."""
    sizes = {"r": radius, "d": 2 * radius, "e": 1.3 * radius, "f": 2.6 * radius, "t": 2.2 * radius}
    outline = shape.format(**{name: f"{size:.3g}" for name, size in sizes.items()})
    add_element(
        parent, "path", css_class, d="".join(f"M{a:.1f},{b:.1f}{outline}" for a, b in zip(x, y, strict=True))
    )


def to_markup(svg: Element) -> Markup:
    """Serialize the tree, marked as safe to put in HTML."""
    return Markup(tostring(svg, encoding="unicode"))


def chart_svg(chart: Chart, width: int, height: int) -> Markup:
    """Draw a chart in `width` by `height` pixels, under any annotations. The legend is drawn apart."""
    headroom = _LINE_HEIGHT * len(chart.annotations)
    height += headroom
    svg = new_svg(width, height, chart.title)
    left = 26 + CHAR_WIDTH * max(len(text) for _, text in chart.y.ticks)
    right, top, bottom = width - 8 - CHAR_WIDTH / 2 * len(chart.x.ticks[-1][1]), 8.0 + headroom, height - 40.0
    with_error_bars = [series for series in chart.series if series.low is not None]
    # A sweep's axis ends on its first and last values, whose marks need room.
    ends = (chart.x.low, chart.x.high)
    margin = 14 if any(np.isin(series.x, ends).any() for series in with_error_bars) else 0

    def to_x(values: Any) -> Any:
        return left + margin + chart.x.normalize(values).clip(0, 1) * (right - left - 2 * margin)

    def to_y(values: Any) -> Any:
        return bottom - chart.y.normalize(values).clip(0, 1) * (bottom - top)

    for value, text in chart.y.ticks:
        add_path(svg, "rule", [(left, to_y(value)), (right, to_y(value))])
        add_element(svg, "text", "tick end", text, x=left - 6, y=to_y(value) + 4)
    for value, text in thin_ticks(chart.x, right - left):
        add_path(svg, "axis", [(to_x(value), bottom), (to_x(value), bottom + 4)])
        add_element(svg, "text", "tick middle", text, x=to_x(value), y=bottom + 17)
    add_path(svg, "axis", [(left, bottom), (right, bottom)])
    label = f"{chart.x.label} (log scale)" if chart.x.log else chart.x.label
    add_element(
        svg, "text", "label middle", _truncate(label, width - left), x=(left + right) / 2, y=height - 5.0
    )
    rotation = f"translate(11 {(top + bottom) / 2:.0f}) rotate(-90)"
    add_element(svg, "text", "label middle", _truncate(chart.y.label, height - 40), transform=rotation)
    for series in sorted(chart.series, key=lambda series: series.mark != "guide"):
        finite = np.isfinite(series.x) & np.isfinite(series.y)
        x = to_x(series.x[finite])
        if series.low is not None and series.high is not None:
            x = x + (with_error_bars.index(series) - (len(with_error_bars) - 1) / 2) * min(
                5, 20 / len(with_error_bars)
            )
            bars = zip(x, to_y(series.low[finite]), to_y(series.high[finite]), strict=True)
            add_path(
                svg,
                f"bar {_color_class(series)}",
                *([(bar_x, low), (bar_x, high)] for bar_x, low, high in bars),
            )
        _draw_series(svg, series, x, to_y(series.y[finite]), _has_markers(series))
    for line, text in enumerate(chart.annotations):
        add_element(svg, "text", "name", text, x=left, y=11.0 + _LINE_HEIGHT * line)
    return to_markup(svg)


def thin_ticks(axis: Axis, length: float) -> list[tuple[float, str]]:
    """The ticks whose labels do not overlap on an axis `length` pixels long."""
    min_spacing = CHAR_WIDTH * max(len(text) for _, text in axis.ticks) + 6
    kept = [axis.ticks[0]]
    for tick in axis.ticks[1:]:
        if (axis.normalize(tick[0]) - axis.normalize(kept[-1][0])) * length >= min_spacing:
            kept.append(tick)
    return kept


def swatch_svg(series: Series) -> Markup:
    """Draw a series' legend handle."""
    svg = new_svg(24, 12, "")
    svg.attrib |= {"aria-hidden": "true"}
    if series.mark in ("line", "guide"):
        _draw_series(svg, series, [0, 24], [6, 6], False)
    if _has_markers(series):
        add_markers(svg, f"dot {_color_class(series)}", [12], [6], 3, _marker_shape(series))
    elif series.mark not in ("line", "guide"):
        _draw_series(svg, series, [16], [6], False, radius=3.5)
    return to_markup(svg)


def _color_class(series: Series) -> str:
    return f"h{series.color_index % _N_COLORS}"


def _marker_shape(series: Series) -> str:
    return _MARKER_SHAPES[series.color_index % len(_MARKER_SHAPES)]


def _has_markers(series: Series) -> bool:
    """Whether a line gets markers: it has few points, and is not a horizontal reference line."""
    horizontal = len(series.x) == 2 and series.low is None and series.y[0] == series.y[1]
    return series.mark == "line" and len(series.x) <= _MAX_MARKERS and not horizontal


def _draw_series(
    svg: Element, series: Series, x: Any, y: Any, with_markers: bool, radius: float = 2.2
) -> None:
    """Draw a series at pixel coordinates `x` and `y`."""
    color, shape = _color_class(series), _marker_shape(series)
    if not len(x):
        return
    match series.mark:
        case "guide":
            add_path(svg, "guide solid" if series.color_index else "guide", list(zip(x, y, strict=True)))
        case "line":
            # Tells a second round of the color cycle from the first.
            dashed = series.color_index // _N_COLORS % 2
            add_path(svg, f"line {color} dashed" if dashed else f"line {color}", list(zip(x, y, strict=True)))
            if with_markers:
                add_markers(svg, f"dot {color}", x, y, 3, shape)
        case "removed":
            add_markers(svg, f"removed {color}", x, y, radius + 0.4, _CROSS)
        case kind:
            add_markers(svg, f"{kind} {color}", x, y, radius, shape)


def _truncate(text: str, width: float) -> str:
    """Cut text, with an ellipsis, to about `width` pixels."""
    max_chars = int(width / CHAR_WIDTH * 1.15)
    return text if len(text) <= max_chars else f"{text[: max_chars - 1]}…"
