"""SVG diagrams with a row for each pipeline: the forest plot and the critical-difference diagram."""

from collections.abc import Mapping, Sequence
from math import ceil
from xml.etree.ElementTree import Element

import numpy as np
from markupsafe import Markup

from kimbal_dsl.core.text import one_line
from kimbal_dsl.render.chart import Axis, RankDiagram
from kimbal_dsl.render.column_widths import wrap_cell
from kimbal_dsl.render.svg import (
    CHAR_WIDTH,
    add_element,
    add_markers,
    add_path,
    new_svg,
    thin_ticks,
    to_markup,
)

# In pixels.
_WIDTH = 800.0
_LINE_HEIGHT = 15.0


def _add_label(svg: Element, lines: list[str], anchor: str, x: float, center_y: float) -> None:
    """Append a label of several lines, centered vertically on `center_y`."""
    for index, line in enumerate(lines):
        add_element(
            svg,
            "text",
            f"name {anchor}",
            line,
            x=x,
            y=center_y + 4 + (index - (len(lines) - 1) / 2) * _LINE_HEIGHT,
        )


def forest_plot_svg(names: Sequence[str], estimates: Mapping[str, np.ndarray]) -> Markup:
    """Forest plot: a row for each name and a panel for each metric.

    Each array in `estimates` has shape (n_names, 3): mean, low and high, or NaN where missing.
    """
    labels = [wrap_cell(one_line(name), 36) for name in names]
    left = 16 + CHAR_WIDTH * max(len(line) for lines in labels for line in lines)
    heights = np.array([len(lines) * _LINE_HEIGHT + 10 for lines in labels])
    centers, bottom = 22 + heights.cumsum() - heights / 2, 22 + float(heights.sum())
    svg = new_svg(_WIDTH, bottom + 22, "Means with 95% intervals")
    for lines, center in zip(labels, centers, strict=True):
        _add_label(svg, lines, "start", 0.0, center)
    panel_width = (_WIDTH - left) / len(estimates)
    for panel, (metric, values) in enumerate(estimates.items()):
        axis, start, length = (
            Axis.from_values(metric, values.ravel()),
            left + panel * panel_width + 22,
            panel_width - 44,
        )
        add_element(svg, "text", "name middle heavy", metric, x=start + length / 2, y=12.0)
        for value, text in thin_ticks(axis, length):
            x = start + float(axis.normalize(value)) * length
            add_path(svg, "rule", [(x, 22), (x, bottom)])
            add_element(svg, "text", "tick middle", text, x=x, y=bottom + 15)
        for (mean, low, high), y in zip(start + axis.normalize(values) * length, centers, strict=True):
            if np.isfinite(low + high):
                add_path(svg, "line h0", [(low, y), (high, y)])
            if np.isfinite(mean):
                add_markers(svg, "dot h0", [mean], [y], 4)
    return to_markup(svg)


def rank_diagram_svg(diagram: RankDiagram) -> Markup:
    """Critical-difference diagram (Demšar): the better half is named on the left, the rest on the right."""
    count, half = len(diagram.ranks), ceil(len(diagram.ranks) / 2)
    labels = [wrap_cell(one_line(label), 28) for label in diagram.labels]
    label_width = 52 + CHAR_WIDTH * max(len(line) for lines in labels for line in lines)
    left, right, axis_y = label_width + 10, _WIDTH - label_width - 10, 58.0

    def to_x(rank: float) -> float:
        return left + (rank - 1) / (count - 1) * (right - left)

    row_height = max(map(len, labels)) * _LINE_HEIGHT + 9
    first_y = axis_y + 24 + 9 * len(diagram.groups) + row_height / 4
    svg = new_svg(_WIDTH, first_y + (half - 0.5) * row_height + 4, diagram.title)
    end = to_x(1 + min(diagram.critical_difference, count - 1))
    add_path(svg, "ink", [(left, 20), (end, 20)], [(left, 16), (left, 24)], [(end, 16), (end, 24)])
    remark = ", longer than the axis" if diagram.critical_difference > count - 1 else ""
    add_element(
        svg,
        "text",
        "label start",
        f"critical difference {diagram.critical_difference:.2f}{remark}",
        x=left,
        y=11.0,
    )
    add_path(svg, "ink", [(left, axis_y), (right, axis_y)])
    add_element(svg, "text", "label end", "mean rank", x=left - 14, y=axis_y - 10)
    for tick in range(1, count + 1, ceil(count / 16)):
        add_path(svg, "ink", [(to_x(tick), axis_y - 5), (to_x(tick), axis_y)])
        add_element(svg, "text", "tick middle", str(tick), x=to_x(tick), y=axis_y - 10)
    for index, (rank, lines) in enumerate(zip(diagram.ranks, labels, strict=True)):
        y = first_y + (index if index < half else count - 1 - index) * row_height
        outward, edge = (-1, left - 10) if index < half else (1, right + 10)
        anchor = "end" if index < half else "start"
        add_path(svg, "axis", [(to_x(rank), axis_y), (to_x(rank), y), (edge, y)])
        add_markers(svg, "dot", [to_x(rank)], [axis_y], 2.5)
        add_element(svg, "text", f"tick {anchor}", f"{rank:.2f}", x=edge + 5 * outward, y=y + 4)
        _add_label(svg, lines, anchor, edge + 44 * outward, y)
    for index, (first, last) in enumerate(diagram.groups):
        y = axis_y + 14 + 9 * index
        add_path(svg, "alike h0", [(to_x(diagram.ranks[first]) - 4, y), (to_x(diagram.ranks[last]) + 4, y)])
    return to_markup(svg)
