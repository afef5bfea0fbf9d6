"""A chart as lines of text. Lines are braille dots; marks differ in shape, so that colour is never needed."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np
from rich.text import Text

from kimbal_dsl.render.chart import Axis, Chart, Series
from kimbal_dsl.tui.look import FAINT, MUTED, SERIES, line
from kimbal_dsl.views.ranks import RankDiagram

_BRAILLE = 0x2800
_DOTS = np.array([[0x01, 0x08], [0x02, 0x10], [0x04, 0x20], [0x40, 0x80]])
_KNOTS = "●▲■◆▼○△□"
_POINTS = {"points": "⠪•∘▪▫▵◇▿", "synthetic": "+", "removed": "×", "guide": "⠒", "line": _KNOTS}
_MOST_KNOTS = 16
_LEAST_WIDTH = 46
_ROOMY_HEIGHT = 14


def _glyph(series: Series) -> str:
    shapes = _POINTS[series.mark]
    return shapes[series.hue % len(shapes)]


def _ink(series: Series) -> str:
    if series.mark == "guide":
        return MUTED
    return "bold reverse " * (series.mark == "removed") + SERIES[series.hue % len(SERIES)]


def _steps(axis: Axis, values: np.ndarray | float, steps: int) -> np.ndarray:
    return np.rint(np.clip(np.nan_to_num(axis.share(values)), 0, 1) * (steps - 1)).astype(np.int64)


class _Canvas:
    """Each cell holds up to 2 × 4 dots, or one glyph, which covers them."""

    def __init__(self, chart: Chart, width: int, height: int) -> None:
        self._chart, self._width, self._height = chart, width, height
        self._dots = np.zeros((height, width), np.int64)
        self._shares = np.zeros((height, width))
        self._glyphs = np.full((height, width), "")
        self._inks = np.full((height, width), "", object)

    def across(self, values: np.ndarray | float) -> np.ndarray:
        return _steps(self._chart.x, values, 2 * self._width)

    def down(self, values: np.ndarray | float) -> np.ndarray:
        # The axis ends in the middle of a cell, where its ticks are.
        return 4 * self._height - 2 - _steps(self._chart.y, values, 4 * self._height - 2)

    def add(self, series: Series, *, alone: bool) -> None:
        known = np.isfinite(series.x) & np.isfinite(series.y)
        x, y, ink = self.across(series.x[known]), self.down(series.y[known]), _ink(series)
        if not len(x):
            return
        if series.mark in ("line", "guide"):
            self._join(x, y, ink, 4 if series.mark == "guide" else 1)
        if series.low is not None and series.high is not None:
            for at, low, high in zip(
                x, self.down(series.low[known]), self.down(series.high[known]), strict=True
            ):
                self._join(np.array([at, at]), np.array([low, high]), ink, 2)
        if series.mark == "line" and len(x) > _MOST_KNOTS:
            knots = np.array([len(x) * (2 + series.hue % 7) // 10] * (not alone), np.int64)
            x, y = x[knots], y[knots]
        if series.mark in ("points", "synthetic"):
            x, y = self._claim(x, y)
        if series.mark == "points" and series.hue == 0:  # The largest class needs the finest marks.
            self._dot(x, y, ink)
        elif series.mark != "guide":
            self._glyphs[y // 4, x // 2], self._inks[y // 4, x // 2] = _glyph(series), ink

    def _claim(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A cell goes to the group with the largest share of its points there, so none buries the others."""
        shares = np.zeros_like(self._shares)
        np.add.at(shares, (y // 4, x // 2), 1 / len(x))
        won = shares > self._shares
        self._shares[won], self._glyphs[won], self._dots[won] = shares[won], "", 0
        kept = won[y // 4, x // 2]
        return x[kept], y[kept]

    def _join(self, x: np.ndarray, y: np.ndarray, ink: str, every: int) -> None:
        way = np.append(0, np.maximum(np.abs(np.diff(x)), np.abs(np.diff(y))).cumsum())
        x, y = (np.rint(np.interp(np.arange(0, way[-1] + 1, every), way, v)).astype(np.int64) for v in (x, y))
        self._dot(x, y, ink)

    def _dot(self, x: np.ndarray, y: np.ndarray, ink: str) -> None:
        np.bitwise_or.at(self._dots, (y // 4, x // 2), _DOTS[y % 4, x % 2])
        free = self._glyphs[y // 4, x // 2] == ""
        self._inks[y[free] // 4, x[free] // 2] = ink

    def rows(self) -> Iterator[Text]:
        for dots, glyphs, inks in zip(self._dots.tolist(), self._glyphs.tolist(), self._inks, strict=True):
            cells = (g or (chr(_BRAILLE + d) if d else " ") for d, g in zip(dots, glyphs, strict=True))
            runs = groupby(zip(inks, cells, strict=True), key=lambda cell: cell[0])
            yield Text.assemble(*(("".join(cell for _, cell in run), ink) for ink, run in runs))


def _packed(entries: list[Text], width: int) -> list[Text]:
    rows: list[Text] = []
    for entry in entries:
        if rows and rows[-1].cell_len + 2 + entry.cell_len <= width:
            rows[-1] = Text.assemble(rows[-1], "  ", entry)
        else:
            rows.append(entry)
    return rows


def draw(chart: Chart, width: int, height: int) -> list[Text]:
    """At most `height` lines. The legend stands beside the plot where that leaves it room, else below."""
    alone = sum(series.mark == "line" for series in chart.series) == 1
    legend = [
        Text.assemble(
            ("⠤" if alone and s.mark == "line" and len(s.x) > _MOST_KNOTS else _glyph(s), _ink(s)),
            " ",
            line(s.name),
        )
        for s in chart.series
    ]
    side = max((entry.cell_len + 2 for entry in legend), default=0)
    beside = width - side >= _LEAST_WIDTH and len(legend) <= height - 3
    below = [] if beside else _packed(legend, width)[: max(height // 3, 1)]
    roomy = height - len(below) >= _ROOMY_HEIGHT
    margin = max((len(text) for _, text in chart.y.ticks), default=0)
    columns, rows = width - side * beside - margin - 2, height - len(below) - 3 - roomy
    if columns < 8 or rows < 2:
        return [line("No room for the plot: press z, then v.", MUTED)]

    canvas = _Canvas(chart, columns, rows)
    for series in sorted(chart.series, key=lambda series: series.mark != "guide"):
        canvas.add(series, alone=alone)
    heights = _height_ticks(chart.y, canvas, rows)
    x_label = line(f"{chart.x.label} →", MUTED)
    lines = [Text.assemble(line(f"↑ {chart.y.label}", MUTED), *(() if roomy else ("   ", x_label)))]
    for at, row in enumerate(canvas.rows()):
        edge = (f"{heights.get(at, ''):>{margin}} ", MUTED), ("┤" if at in heights else "│", FAINT)
        lines.append(Text.assemble(*edge, row, *(("  ", legend[at]) if beside and at < len(legend) else ())))
    lines += _ruler([(int(canvas.across(v)) // 2, text) for v, text in chart.x.ticks], margin + 2, columns)
    x_label.align("center", columns)
    return [*lines, *[Text(" " * (margin + 2)) + x_label] * roomy, *below]


def _height_ticks(axis: Axis, canvas: _Canvas, rows: int) -> dict[int, str]:
    """By row. Ticks on neighbouring rows would look unevenly spaced, so some are skipped."""
    gaps = max(len(axis.ticks) - 1, 1)
    stride = next((step for step in range(1, gaps) if (rows - 1) * step >= 2 * gaps), gaps)
    return {int(canvas.down(value)) // 4: text for value, text in axis.ticks[::stride]}


def _ruler(ticks: list[tuple[int, str]], indent: int, width: int) -> list[Text]:
    rule, words = ["─"] * width, ""
    for at, text in ticks:
        start = max(min(indent + at - len(text) // 2, indent + width - len(text)), 0)
        if not words or start > len(words):
            rule[at], words = "┬", words.ljust(start) + text
    return [line(" " * (indent - 1) + "└" + "".join(rule), FAINT), line(words, MUTED)]


def draw_ranks(diagram: RankDiagram, width: int = 20) -> Text:
    """A row for each pipeline, with an upright bar through those that cannot be told apart."""
    lines = [line(diagram.title, "bold")]
    for at, (label, rank) in enumerate(zip(diagram.labels, diagram.ranks, strict=True)):
        spot = round((rank - 1) / (len(diagram.ranks) - 1) * (width - 1))
        bars = ("╻" if at == a else "╹" if at == b else "┃" if a < at < b else " " for a, b in diagram.groups)
        scale = ("─" * spot, FAINT), ("●", SERIES[0]), ("─" * (width - 1 - spot), FAINT)
        lines.append(Text.assemble(*scale, f" {rank:.2f} ", ("".join(bars), SERIES[1]), " ", line(label)))
    return Text("\n").join([*lines, line(diagram.caption, MUTED)])
