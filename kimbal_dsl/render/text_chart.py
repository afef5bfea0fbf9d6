"""Charts as lines of text. Lines are braille dots; markers differ in shape, so color is never needed."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np
from rich.text import Text

from kimbal_dsl.render.chart import Axis, Chart, RankDiagram, Series
from kimbal_dsl.render.styles import FAINT, MUTED, SERIES_COLORS, styled_line

_BRAILLE_BLANK = 0x2800
# The bit of each dot in a braille character, by row and column.
_BRAILLE_BITS = np.array([[0x01, 0x08], [0x02, 0x10], [0x04, 0x20], [0x40, 0x80]])
_LINE_MARKERS = "●▲■◆▼○△□"
_MARKERS = {"points": "⠪•∘▪▫▵◇▿", "synthetic": "+", "removed": "×", "guide": "⠒─", "line": _LINE_MARKERS}
# A line with more points than this gets at most one marker.
_MAX_MARKERS = 16
# The legend stands beside the plot only if that leaves the plot this many cells.
_MIN_PLOT_WIDTH = 46
# From this many lines, the x label gets a line of its own.
_TALL_HEIGHT = 14


def _marker(series: Series) -> str:
    shapes = _MARKERS[series.mark]
    return shapes[series.color_index % len(shapes)]


def _series_style(series: Series) -> str:
    if series.mark == "guide":
        return MUTED
    color = SERIES_COLORS[series.color_index % len(SERIES_COLORS)]
    return f"bold reverse {color}" if series.mark == "removed" else color


def _quantize(axis: Axis, values: np.ndarray | float, n_steps: int) -> np.ndarray:
    """Quantize values to integer positions from 0 to `n_steps` - 1 along the axis."""
    return np.rint(np.clip(np.nan_to_num(axis.normalize(values)), 0, 1) * (n_steps - 1)).astype(np.int64)


class _Canvas:
    """A braille raster. Each cell holds up to 2 × 4 dots, or one marker, which covers them."""

    def __init__(self, chart: Chart, width: int, height: int) -> None:
        self._chart, self._width, self._height = chart, width, height
        self._dots = np.zeros((height, width), np.int64)
        self._density = np.zeros((height, width))
        self._glyphs = np.full((height, width), "")
        self._styles = np.full((height, width), "", object)

    def to_x(self, values: np.ndarray | float) -> np.ndarray:
        """Data coordinates to dot columns."""
        return _quantize(self._chart.x, values, 2 * self._width)

    def to_y(self, values: np.ndarray | float) -> np.ndarray:
        """Data coordinates to dot rows, counted from the top."""
        # The axis ends in the middle of a cell, where its ticks are.
        return 4 * self._height - 2 - _quantize(self._chart.y, values, 4 * self._height - 2)

    def draw_series(self, series: Series, *, single_line: bool) -> None:
        """Draw a series. `single_line` says that the chart has only one line."""
        finite = np.isfinite(series.x) & np.isfinite(series.y)
        x, y, style = self.to_x(series.x[finite]), self.to_y(series.y[finite]), _series_style(series)
        if not len(x):
            return
        if series.mark in ("line", "guide"):
            self._draw_polyline(x, y, style, 4 if series.mark == "guide" and not series.color_index else 1)
        if series.low is not None and series.high is not None:
            for bar_x, low, high in zip(
                x, self.to_y(series.low[finite]), self.to_y(series.high[finite]), strict=True
            ):
                self._draw_polyline(np.array([bar_x, bar_x]), np.array([low, high]), style, 2)
        if series.mark == "line" and len(x) > _MAX_MARKERS:
            # One marker tells it from other lines, at a place that differs from theirs.
            marked = np.array([] if single_line else [len(x) * (2 + series.color_index % 7) // 10], np.int64)
            x, y = x[marked], y[marked]
        if series.mark in ("points", "synthetic"):
            x, y = self._keep_densest(x, y)
        if series.mark == "points" and series.color_index == 0:  # The largest class needs the finest marks.
            self._set_dots(x, y, style)
        elif series.mark != "guide":
            self._glyphs[y // 4, x // 2], self._styles[y // 4, x // 2] = _marker(series), style

    def _keep_densest(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Keep the points in cells where this series is the densest so far, so none buries the others."""
        density = np.zeros_like(self._density)
        np.add.at(density, (y // 4, x // 2), 1 / len(x))
        densest = density > self._density
        self._density[densest], self._glyphs[densest], self._dots[densest] = density[densest], "", 0
        kept = densest[y // 4, x // 2]
        return x[kept], y[kept]

    def _draw_polyline(self, x: np.ndarray, y: np.ndarray, style: str, spacing: int) -> None:
        """Draw a polyline through dot coordinates, setting one dot in `spacing`."""
        distance = np.append(0, np.maximum(np.abs(np.diff(x)), np.abs(np.diff(y))).cumsum())
        x, y = (
            np.rint(np.interp(np.arange(0, distance[-1] + 1, spacing), distance, values)).astype(np.int64)
            for values in (x, y)
        )
        self._set_dots(x, y, style)

    def _set_dots(self, x: np.ndarray, y: np.ndarray, style: str) -> None:
        np.bitwise_or.at(self._dots, (y // 4, x // 2), _BRAILLE_BITS[y % 4, x % 2])
        free = self._glyphs[y // 4, x // 2] == ""
        self._styles[y[free] // 4, x[free] // 2] = style

    def rows(self) -> Iterator[Text]:
        """The raster as styled lines, top first."""
        for dots, glyphs, styles in zip(
            self._dots.tolist(), self._glyphs.tolist(), self._styles, strict=True
        ):
            cells = (
                glyph or (chr(_BRAILLE_BLANK + bits) if bits else " ")
                for bits, glyph in zip(dots, glyphs, strict=True)
            )
            runs = groupby(zip(styles, cells, strict=True), key=lambda cell: cell[0])
            yield Text.assemble(*(("".join(cell for _, cell in run), style) for style, run in runs))


def _legend_entry(series: Series, single_line: bool) -> Text:
    unmarked = single_line and series.mark == "line" and len(series.x) > _MAX_MARKERS
    return Text.assemble(
        ("⠤" if unmarked else _marker(series), _series_style(series)), " ", styled_line(series.name)
    )


def _flow(entries: list[Text], width: int) -> list[Text]:
    """Flow legend entries into lines of at most `width` cells."""
    lines: list[Text] = []
    for entry in entries:
        if lines and lines[-1].cell_len + 2 + entry.cell_len <= width:
            lines[-1] = Text.assemble(lines[-1], "  ", entry)
        else:
            lines.append(entry)
    return lines


def draw_chart(chart: Chart, width: int, height: int) -> list[Text]:
    """Draw a chart in at most `height` lines, with the legend beside the plot if it fits, else below."""
    single_line = sum(series.mark == "line" for series in chart.series) == 1
    legend = [_legend_entry(series, single_line) for series in chart.series]
    legend += map(styled_line, chart.annotations)
    legend_width = max((entry.cell_len + 2 for entry in legend), default=0)
    legend_beside = width - legend_width >= _MIN_PLOT_WIDTH and len(legend) <= height - 3
    legend_below = [] if legend_beside else _flow(legend, width)[: max(height // 3, 1)]
    tall = height - len(legend_below) >= _TALL_HEIGHT
    margin = max((len(text) for _, text in chart.y.ticks), default=0)
    columns = width - margin - 2 - (legend_width if legend_beside else 0)
    rows = height - len(legend_below) - (4 if tall else 3)
    if columns < 8 or rows < 2:
        return [styled_line("No room for the plot: press z, then v.", MUTED)]

    canvas = _Canvas(chart, columns, rows)
    for series in sorted(chart.series, key=lambda series: series.mark != "guide"):
        canvas.draw_series(series, single_line=single_line)
    y_ticks = _y_tick_labels(chart.y, canvas, rows)
    x_label = styled_line(f"{chart.x.label} →", MUTED)
    lines = [Text.assemble(styled_line(f"↑ {chart.y.label}", MUTED), *(() if tall else ("   ", x_label)))]
    for index, row in enumerate(canvas.rows()):
        edge = (f"{y_ticks.get(index, ''):>{margin}} ", MUTED), ("┤" if index in y_ticks else "│", FAINT)
        lines.append(
            Text.assemble(
                *edge, row, *(("  ", legend[index]) if legend_beside and index < len(legend) else ())
            )
        )
    lines += _x_axis_lines(
        [(int(canvas.to_x(value)) // 2, text) for value, text in chart.x.ticks], margin + 2, columns
    )
    if tall:
        x_label.align("center", columns)
        lines.append(Text(" " * (margin + 2)) + x_label)
    return lines + legend_below


def _y_tick_labels(axis: Axis, canvas: _Canvas, rows: int) -> dict[int, str]:
    """The y tick labels by row. Ticks on neighboring rows would look uneven, so some are skipped."""
    gaps = max(len(axis.ticks) - 1, 1)
    stride = next((step for step in range(1, gaps) if (rows - 1) * step >= 2 * gaps), gaps)
    return {int(canvas.to_y(value)) // 4: text for value, text in axis.ticks[::stride]}


def _x_axis_lines(ticks: list[tuple[int, str]], indent: int, width: int) -> list[Text]:
    """The x axis and its tick labels, as two lines. A label that would overlap is skipped."""
    axis_line, labels = ["─"] * width, ""
    for column, text in ticks:
        start = max(min(indent + column - len(text) // 2, indent + width - len(text)), 0)
        if not labels or start > len(labels):
            axis_line[column], labels = "┬", labels.ljust(start) + text
    return [styled_line(" " * (indent - 1) + "└" + "".join(axis_line), FAINT), styled_line(labels, MUTED)]


def draw_rank_diagram(diagram: RankDiagram, width: int = 20) -> Text:
    """Critical-difference diagram: a row for each pipeline, with a bar through those that are tied."""
    lines = [styled_line(diagram.title, "bold")]
    for row, (label, rank) in enumerate(zip(diagram.labels, diagram.ranks, strict=True)):
        position = round((rank - 1) / (len(diagram.ranks) - 1) * (width - 1))
        bars = (_group_bar(row, first, last) for first, last in diagram.groups)
        scale = ("─" * position, FAINT), ("●", SERIES_COLORS[0]), ("─" * (width - 1 - position), FAINT)
        lines.append(
            Text.assemble(*scale, f" {rank:.2f} ", ("".join(bars), SERIES_COLORS[1]), " ", styled_line(label))
        )
    return Text("\n").join([*lines, styled_line(diagram.caption, MUTED)])


def _group_bar(row: int, first: int, last: int) -> str:
    """This row's piece of a vertical bar from row `first` to row `last`."""
    if row == first:
        return "╻"
    if row == last:
        return "╹"
    return "┃" if first < row < last else " "
