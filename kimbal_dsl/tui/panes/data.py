"""The chosen pipeline's data: its classes before and after resampling, its rows, and any links."""

from functools import partial

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Horizontal

from kimbal_dsl.core.grid import Grid
from kimbal_dsl.core.text import counted
from kimbal_dsl.profiling.report import DataReport
from kimbal_dsl.render.chart import Chart
from kimbal_dsl.store.folder import RunFolder
from kimbal_dsl.store.record import Result, RunRecord
from kimbal_dsl.tui.job import Job
from kimbal_dsl.tui.look import MUTED, SERIES, bar, line
from kimbal_dsl.tui.panes.decked import DeckedPane
from kimbal_dsl.tui.panes.linked import linked_views
from kimbal_dsl.tui.widgets.deck import Deck, View
from kimbal_dsl.tui.widgets.nodes import Nodes
from kimbal_dsl.tui.widgets.sheet import Block
from kimbal_dsl.tui.widgets.table import Cell, LineTable, Rows
from kimbal_dsl.views.classes import resampling_grid
from kimbal_dsl.views.scatter import scatter_chart

_BAR_WIDTH = 14


class DataPane(DeckedPane):
    """The dashboard's Data tab."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._counts = LineTable(id="classes")

    def compose(self) -> ComposeResult:
        yield self._counts
        yield Horizontal(first := Deck(Nodes()), Deck(Nodes(), beside=first))

    def show(self, record: RunRecord, index: int) -> None:
        result = record.results[index]
        report = record.datasets[result.dataset].report
        grid = resampling_grid(result)
        counts = [result.final.before, result.final.after] if grid and result.final else [report.classes]
        self._counts.show(_class_rows(counts))
        self._counts.title(grid.title if grid else f"{result.data}: rows in each class")
        cache_key = (result.model_key, result.final is not None)
        views = {
            "rows": View(partial(_scatter, self.job.folder, result), cache_key),
            "columns": View(partial(_column_blocks, report), result.dataset),
        }
        if report.graph and not any(column.used for column in report.columns):
            views = {}
        self.set_class(not report.graph, "-single")
        self._counts.display = bool(grid or not report.graph)
        self.offer(linked_views(self.job.folder, result, report) | views if report.graph else views)

    def enter(self) -> None:
        self.query_one(Deck).enter()


def _class_rows(counts: list[dict[str, int]]) -> Rows:
    """The table of class counts, for one count or for before and after; largest first, as in the scatter."""
    names = sorted(counts[0], key=lambda name: -counts[0][name])
    largest = max(max(by_class.values(), default=0) for by_class in counts) or 1
    totals = [sum(by_class.values()) or 1 for by_class in counts]

    def cells(index: int) -> list[Cell]:
        color = SERIES[index % len(SERIES)]
        row: list[Cell] = [line(names[index], color)]
        for by_class, total in zip(counts, totals, strict=True):
            rows = by_class.get(names[index], 0)
            row += [
                f"{rows:,}",
                Text.assemble(bar(rows / largest, _BAR_WIDTH, color), (f" {rows / total:6.1%}", MUTED)),
            ]
        return row

    header = ("class", "before", "", "after", "") if counts[1:] else ("class", "rows", "")
    return Rows(header, len(names), cells, frozenset(range(1, len(header))))


def _scatter(folder: RunFolder, result: Result) -> Chart | list[Block]:
    return scatter_chart(folder, result) or [line("The data has no columns to plot.", MUTED)]


def _column_blocks(report: DataReport) -> list[Block]:
    """The table of the data's columns, then the notes on reading it."""
    rows = tuple(
        (column.name, column.kind, f"{column.missing:,}", "yes" if column.used else f"no: {column.reason}")
        for column in report.columns
    )
    title = f"{counted(report.rows, 'row')}, {counted(len(report.columns), 'column')}"
    grid = Grid(("column", "kind", "missing", "used"), rows, frozenset({2}), title)
    return [grid, *report.notes]
