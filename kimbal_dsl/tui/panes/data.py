"""The chosen pipeline's data: its classes before and after resampling, its rows, and any links."""

from functools import partial

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Horizontal

from kimbal_dsl.core.grid import Grid
from kimbal_dsl.core.text import pluralize
from kimbal_dsl.profiling.report import DataReport
from kimbal_dsl.render.chart import Chart
from kimbal_dsl.render.styles import MUTED, SERIES_COLORS, styled_line, text_bar
from kimbal_dsl.store.class_summaries import read_class_summary
from kimbal_dsl.store.folder import RunFolder
from kimbal_dsl.store.record import Result, RunRecord
from kimbal_dsl.tui.job import Job
from kimbal_dsl.tui.panes.graph_views import graph_views
from kimbal_dsl.tui.panes.switcher_pane import SwitcherPane
from kimbal_dsl.tui.widgets.blocks import Block
from kimbal_dsl.tui.widgets.nodes import NodeList
from kimbal_dsl.tui.widgets.table import Cell, LineTable, RowSource
from kimbal_dsl.tui.widgets.view_switcher import View, ViewSwitcher
from kimbal_dsl.views.class_summary import class_summary_grid, with_one_label_column
from kimbal_dsl.views.classes import resampling_grid
from kimbal_dsl.views.scatter import scatter_chart
from kimbal_dsl.views.structure import structure_notes

_BAR_WIDTH = 14


class DataPane(SwitcherPane):
    """The dashboard's Data tab."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._counts = LineTable(id="classes")

    def compose(self) -> ComposeResult:
        yield self._counts
        yield Horizontal(first := ViewSwitcher(NodeList()), ViewSwitcher(NodeList(), beside=first))

    def show(self, record: RunRecord, index: int) -> None:
        result = record.results[index]
        report = record.datasets[result.dataset].report
        grid = resampling_grid(result)
        counts = [result.final.before, result.final.after] if grid and result.final else [report.classes]
        self._counts.show(_class_rows(counts))
        self._counts.set_title(grid.title if grid else f"{result.data}: rows in each class")
        cache_key = (result.model_key, result.final is not None)
        views = {
            "rows": View(partial(_scatter, self.job.folder, result), cache_key),
            "columns": View(partial(_column_blocks, report), result.dataset),
            "by class": View(partial(_class_summary_blocks, self.job.folder, result), result.dataset),
        }
        if report.graph and not any(column.used for column in report.columns):
            views = {}
        self.set_class(not report.graph, "-single")
        self._counts.display = bool(grid or not report.graph)
        self.set_views(graph_views(self.job.folder, result, report) | views if report.graph else views)

    def focus_content(self) -> None:
        self.query_one(ViewSwitcher).focus_content()


def _class_rows(counts: list[dict[str, int]]) -> RowSource:
    """The table of class counts, for one count or for before and after; largest first, as in the scatter."""
    names = sorted(counts[0], key=lambda name: -counts[0][name])
    largest = max(max(by_class.values(), default=0) for by_class in counts) or 1
    totals = [sum(by_class.values()) or 1 for by_class in counts]

    def cells(index: int) -> list[Cell]:
        color = SERIES_COLORS[index % len(SERIES_COLORS)]
        row: list[Cell] = [styled_line(names[index], color)]
        for by_class, total in zip(counts, totals, strict=True):
            rows = by_class.get(names[index], 0)
            row += [
                f"{rows:,}",
                Text.assemble(text_bar(rows / largest, _BAR_WIDTH, color), (f" {rows / total:6.1%}", MUTED)),
            ]
        return row

    header = ("class", "before", "", "after", "") if counts[1:] else ("class", "rows", "")
    return RowSource(header, len(names), cells, frozenset(range(1, len(header))))


def _scatter(folder: RunFolder, result: Result) -> Chart | list[Block]:
    return scatter_chart(folder, result) or [styled_line("The data has no columns to plot.", MUTED)]


def _class_summary_blocks(folder: RunFolder, result: Result) -> list[Block]:
    grid = class_summary_grid(read_class_summary(folder, result))
    return [with_one_label_column(grid) if grid else "The data has no columns."]


def _column_blocks(report: DataReport) -> list[Block]:
    """The table of the data's columns, then the notes on reading it."""
    rows = tuple(
        (column.name, column.kind, f"{column.missing:,}", "yes" if column.used else f"no: {column.reason}")
        for column in report.columns
    )
    title = f"{pluralize(report.rows, 'row')}, {pluralize(len(report.columns), 'column')}"
    grid = Grid(("column", "kind", "missing", "used"), rows, frozenset({2}), title)
    return [grid, *report.notes, *structure_notes(report)]
