"""Standalone SVG figures for a manuscript: on white, and told apart in grey by dashes and markers.

Styles are presentation attributes, as word processors and drawing programs read little CSS.
"""

from dataclasses import replace
from xml.etree.ElementTree import Element, SubElement, fromstring, tostring

from kimbal_dsl.core.text import one_line
from kimbal_dsl.render.chart import Chart
from kimbal_dsl.render.column_widths import wrap_cell
from kimbal_dsl.render.svg import CHAR_WIDTH, add_element, chart_svg, new_svg, swatch_svg, xml_text

# In pixels.
_CHART_SIZE = (460, 380)
_MARGIN = 12
_LINE_HEIGHT = 17
_HANDLE_WIDTH = 36
_INK = "#111111"
# Each series' color and dashes, for the classes h0 to h7. Neighbors differ in lightness too.
_COLORS = ("#12467f", "#e07b1a", "#0b6b52", "#c86bb4", "#5c4a00", "#3fa4d8", "#4b2f9b", "#7d858f")
_DASHES = ("none", "7 3", "2 2", "9 2 2 2", "12 3", "4 2", "9 2 2 2 2 2", "1 3")
# Attributes by the classes of report.css. `{color}` and `{dashes}` are the series' own.
_STYLES = {
    "heavy": {"font-weight": "bold"},
    "middle": {"text-anchor": "middle"},
    "end": {"text-anchor": "end"},
    "rule": {"stroke": "#e4e4e4"},
    "axis": {"stroke": _INK},
    "ink": {"stroke": _INK},
    "guide": {"stroke": "#777777", "stroke-dasharray": "4 4"},
    "solid": {"stroke-dasharray": "none"},
    "line": {"stroke": "{color}", "stroke-width": "1.8", "stroke-dasharray": "{dashes}"},
    "dashed": {"stroke-width": "1"},
    "bar": {"stroke": "{color}"},
    "alike": {"stroke": "{color}", "stroke-width": "4", "stroke-linecap": "round"},
    "dot": {"fill": "{color}"},
    "points": {"fill": "{color}", "opacity": "0.62"},
    "synthetic": {"stroke": "{color}", "stroke-width": "0.9"},
    "removed": {"stroke": "{color}", "stroke-width": "1.3"},
}


def chart_figure(chart: Chart) -> str:
    """A chart with its legend below."""
    if sum(series.mark != "guide" for series in chart.series) == 1:  # A lone line needs no dashes.
        plain = (s if s.mark == "guide" else replace(s, color_index=0) for s in chart.series)
        chart = replace(chart, series=tuple(plain))
    drawing = fromstring(chart_svg(chart, *_CHART_SIZE))
    width, height = (float(drawing.attrib[name]) for name in ("width", "height"))
    x, y = 0.0, height + 6.0
    for series in chart.series:
        lines = wrap_cell(one_line(series.name), int((width - _HANDLE_WIDTH) / CHAR_WIDTH))
        length = _HANDLE_WIDTH + CHAR_WIDTH * max(map(len, lines), default=0)
        if x and x + length > width:
            x, y = 0.0, y + _LINE_HEIGHT
        handle = SubElement(drawing, "g", transform=f"translate({x:.1f} {y:.1f})")
        handle.extend(fromstring(swatch_svg(series)))
        for index, line in enumerate(lines):
            add_element(drawing, "text", "name", line, x=x + 30, y=y + 10 + index * _LINE_HEIGHT)
        x, y = (width, y + (len(lines) - 1) * _LINE_HEIGHT) if lines[1:] else (x + length + 10, y)
    drawing.set("height", f"{y + _LINE_HEIGHT if x else height:.0f}")
    return _standalone(drawing, chart.title, chart.caption)


def diagram_figure(inline_svg: str, title: str, caption: str) -> str:
    """A diagram that was drawn for the report."""
    return _standalone(fromstring(inline_svg), title, caption)


def _standalone(drawing: Element, title: str, caption: str) -> str:
    """The title and the caption are kept as metadata, since a manuscript sets its own."""
    width, height = (float(drawing.attrib[name]) + 2 * _MARGIN for name in ("width", "height"))
    svg = new_svg(width, height, title)
    font = {"font-family": "Helvetica, Arial, sans-serif", "font-size": "12.5"}
    svg.attrib |= {"xmlns": "http://www.w3.org/2000/svg"} | font
    SubElement(svg, "title").text = xml_text(title)
    SubElement(svg, "desc").text = xml_text(caption)
    SubElement(svg, "rect", width=f"{width:.0f}", height=f"{height:.0f}", fill="#ffffff")
    SubElement(svg, "g", transform=f"translate({_MARGIN} {_MARGIN})").extend(drawing)
    for element in svg.iter():
        if element.tag in ("path", "text"):
            _inline_styles(element)
    return tostring(svg, encoding="unicode") + "\n"


def _inline_styles(element: Element) -> None:
    classes = element.attrib.pop("class").split()
    hue = next((index for index in range(len(_COLORS)) if f"h{index}" in classes), None)
    series = {"color": _INK if hue is None else _COLORS[hue], "dashes": _DASHES[hue or 0]}
    element.attrib |= (
        {"fill": _INK} if element.tag == "text" else {"fill": "none", "stroke-linejoin": "round"}
    )
    for name in classes:
        element.attrib |= {key: value.format(**series) for key, value in _STYLES.get(name, {}).items()}
