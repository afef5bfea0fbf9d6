"""Drawings with a row for each pipeline: intervals, and the critical-difference diagram."""

from math import ceil
from xml.etree.ElementTree import Element

import numpy as np
from markupsafe import Markup

from kimbal_dsl.core.text import one_line
from kimbal_dsl.render.chart import Axis
from kimbal_dsl.render.column_widths import wrap_cell
from kimbal_dsl.render.svg import LETTER, add, canvas, marks, markup, path, spaced_ticks
from kimbal_dsl.report.blocks import Intervals
from kimbal_dsl.views.ranks import RankDiagram

_WIDTH, _LINE = 800.0, 15.0


def _label(svg: Element, lines: list[str], side: str, x: float, middle: float) -> None:
    for at, line in enumerate(lines):
        add(svg, "text", f"name {side}", line, x=x, y=middle + 4 + (at - (len(lines) - 1) / 2) * _LINE)


def intervals_svg(block: Intervals) -> Markup:
    results = block.results
    names = [r.label for r in results] if len({r.label for r in results}) > 1 else [r.data for r in results]
    labels = [wrap_cell(one_line(name), 36) for name in names]
    left = 16 + LETTER * max(len(line) for lines in labels for line in lines)
    heights = np.array([len(lines) * _LINE + 10 for lines in labels])
    middles, bottom = 22 + heights.cumsum() - heights / 2, 22 + float(heights.sum())
    svg = canvas(_WIDTH, bottom + 22, "Means with 95% intervals")
    for lines, middle in zip(labels, middles, strict=True):
        _label(svg, lines, "start", 0.0, middle)
    room = (_WIDTH - left) / len(block.metrics)
    for place, metric in enumerate(block.metrics):
        estimates = (result.metrics.get(metric) for result in results)
        values = np.array([(e.mean, e.low, e.high) if e else (None,) * 3 for e in estimates], np.float64)
        axis, start, length = Axis.over(metric, values.ravel()), left + place * room + 22, room - 44
        add(svg, "text", "name middle heavy", metric, x=start + length / 2, y=12.0)
        for value, text in spaced_ticks(axis, length):
            x = start + float(axis.share(value)) * length
            path(svg, "rule", [(x, 22), (x, bottom)])
            add(svg, "text", "tick middle", text, x=x, y=bottom + 15)
        for (mean, low, high), y in zip(start + axis.share(values) * length, middles, strict=True):
            if np.isfinite(low + high):
                path(svg, "line h0", [(low, y), (high, y)])
            if np.isfinite(mean):
                marks(svg, "dot h0", [mean], [y], 4)
    return markup(svg)


def ranks_svg(diagram: RankDiagram) -> Markup:
    """The better half is named on the left and the rest on the right, as Demšar draws it."""
    count, half = len(diagram.ranks), ceil(len(diagram.ranks) / 2)
    labels = [wrap_cell(one_line(label), 28) for label in diagram.labels]
    side = 52 + LETTER * max(len(line) for lines in labels for line in lines)
    left, right, axis_y = side + 10, _WIDTH - side - 10, 58.0

    def across(rank: float) -> float:
        return left + (rank - 1) / (count - 1) * (right - left)

    row = max(map(len, labels)) * _LINE + 9
    first_y = axis_y + 24 + 9 * len(diagram.groups) + row / 4
    svg = canvas(_WIDTH, first_y + (half - 0.5) * row + 4, diagram.title)
    end = across(1 + min(diagram.critical_difference, count - 1))
    path(svg, "ink", [(left, 20), (end, 20)], [(left, 16), (left, 24)], [(end, 16), (end, 24)])
    beyond = ", longer than the axis" * (diagram.critical_difference > count - 1)
    add(
        svg,
        "text",
        "label start",
        f"critical difference {diagram.critical_difference:.2f}{beyond}",
        x=left,
        y=11.0,
    )
    path(svg, "ink", [(left, axis_y), (right, axis_y)])
    for tick in range(1, count + 1, ceil(count / 16)):
        path(svg, "ink", [(across(tick), axis_y - 5), (across(tick), axis_y)])
        add(svg, "text", "tick middle", str(tick), x=across(tick), y=axis_y - 10)
    for at, (rank, lines) in enumerate(zip(diagram.ranks, labels, strict=True)):
        y = first_y + (at if at < half else count - 1 - at) * row
        outward, edge = (-1, left - 10) if at < half else (1, right + 10)
        anchor = "end" if at < half else "start"
        path(svg, "axis", [(across(rank), axis_y), (across(rank), y), (edge, y)])
        marks(svg, "dot", [across(rank)], [axis_y], 2.5)
        add(svg, "text", f"tick {anchor}", f"{rank:.2f}", x=edge + 5 * outward, y=y + 4)
        _label(svg, lines, anchor, edge + 44 * outward, y)
    for at, (first, last) in enumerate(diagram.groups):
        y = axis_y + 14 + 9 * at
        path(svg, "alike h0", [(across(diagram.ranks[first]) - 4, y), (across(diagram.ranks[last]) + 4, y)])
    return markup(svg)
