"""Scores with their intervals, the comparison's verdict, and plots of the chosen pipeline."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from rich.cells import cell_len
from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.widgets import Static

from kimbal_dsl.core.grid import Grid
from kimbal_dsl.render.chart import Chart
from kimbal_dsl.store.folder import RunFolder
from kimbal_dsl.store.record import Compared, Result, RunRecord
from kimbal_dsl.tui.background import Errand
from kimbal_dsl.tui.drawing import draw_ranks
from kimbal_dsl.tui.job import Job
from kimbal_dsl.tui.look import ACCENT, BAD, MUTED, fault, line, prose
from kimbal_dsl.tui.panes.decked import DeckedPane
from kimbal_dsl.tui.widgets.deck import Deck, View
from kimbal_dsl.tui.widgets.sheet import Block
from kimbal_dsl.tui.widgets.table import Cell, LineTable, Rows
from kimbal_dsl.views.classes import class_scores_grid, confusion_grid
from kimbal_dsl.views.curves import curve_charts, has_curves
from kimbal_dsl.views.ranks import rank_diagram
from kimbal_dsl.views.results import comparison_grid, scores_grid, scores_order
from kimbal_dsl.views.scores import single_grid
from kimbal_dsl.views.sweeps import sweep_charts

_MOST_CLASSES_IN_MATRIX = 20
_MATRIX_WIDTH = 54
_FRAME, _GAP, _ROOM_FOR_NAME = 3, 2, 20


class ResultsPane(DeckedPane):
    """The table holds the experiment of the chosen result, as others may have other metrics."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._table, self._verdict = LineTable(id="results", sortable=True, picks=True), Static(id="verdict")
        self._shown: tuple[RunRecord, int] | None = None
        self._places: list[int] = []
        self._planning = Errand(
            self, lambda error: self.offer({"error": View(lambda: [fault(error)], 0)}), outdated=True
        )

    def compose(self) -> ComposeResult:
        yield self._table
        yield self._verdict
        yield Horizontal(first := Deck(), Deck(beside=first))

    def show(self, record: RunRecord, at: int) -> None:
        self._shown, result = (record, at), record.results[at]
        places = [place for place, r in enumerate(record.results) if r.experiment == result.experiment]
        grid = scores_grid(record, places)
        if grid.header != self._table.rows.header:
            self._table.sorting = None
        self._places = scores_order(record, places, *self._table.sorting or (0, False))
        order, alike = self._places, len({record.results[place].data for place in places}) == 1
        whole, grid = grid, _fitted(grid, self.app.size.width, alike)
        rows = dict(zip(places, grid.rows, strict=True))
        self._table.show(
            Rows(
                grid.header,
                len(order),
                lambda i: _cells(grid, rows[order[i]]),
                grid.figures,
                None,
                (1,) * alike,
            ),
            order.index(at),
        )
        self._table.title(grid.title)
        others = len(record.results) - len(places)
        self._table.border_subtitle = (
            line(f"[ ] reach {others:,} more, of other experiments") if others else None
        )
        comparisons = [c for c in record.comparisons if c.experiment == result.experiment]
        verdict = prose(result.error, BAD) if result.error else self._verdict_of(comparisons, grid)
        self._verdict.display = bool(verdict)
        self._verdict.update(verdict)
        self._planning.ask(
            partial(self._views, record, places, result, comparisons, grid != whole), self.offer
        )

    def on_resize(self) -> None:
        if self._shown:
            self.show(*self._shown)

    def _verdict_of(self, comparisons: list[Compared], grid: Grid) -> Text:
        """On the metric that the table is sorted by, else the first."""
        metric = grid.header[(self._table.sorting or (0,))[0]]
        fitting = [compared for compared in comparisons if compared.metric == metric] or comparisons
        return prose(fitting[0].verdict.sentence, ACCENT) if fitting else Text()

    def _views(
        self, record: RunRecord, places: list[int], result: Result, comparisons: list[Compared], cut: bool
    ) -> dict[str, View]:
        views = {}
        same_data = [place for place in places if record.results[place].data == result.data]
        for chart in sweep_charts(record, same_data):
            views[f"{chart.y.label} by {chart.x.label}"] = View(
                partial(replace, chart), (record, result.data)
            )
        if comparisons:
            views["comparison"] = View(partial(_comparison_blocks, comparisons), comparisons)
        views["confusion"] = View(partial(_confusion_blocks, result), result)
        if result.folds:
            for which, name in enumerate(("ROC", "precision-recall")):
                version = (result.scores_key, has_curves(result))
                views[name] = View(partial(_curve, self.job.folder, result, which), version)
        if cut:
            views["intervals"] = View(lambda: [single_grid(result)], result)
        return views

    @on(LineTable.Moved)
    def _moved(self) -> None:
        self.post_message(self.Picked(self._places[self._table.cursor]))

    @on(LineTable.Sorted)
    def _sorted(self) -> None:
        if self._shown:
            self.show(*self._shown)
            self.post_message(self.Picked(self._places[0]))

    @on(LineTable.Chosen)
    def _chosen(self) -> None:
        self.query_one(Deck).enter()


def _fitted(grid: Grid, width: int, one_data: bool) -> Grid:
    """Where room is short, the intervals go from the last metric back, so that every mean shows."""
    columns = [list(cells) for cells in zip(*grid.rows, strict=True)]

    def room(at: int) -> int:
        most = max(cell_len(grid.header[at]) + 1, *map(cell_len, columns[at]))
        return _GAP + (most if at in grid.figures else min(most, _ROOM_FOR_NAME))

    for metric in sorted(grid.figures - {0}, reverse=True):
        if _FRAME + sum(room(at) for at in range(len(columns)) if at != 1 or not one_data) > width:
            columns[metric] = [cell.partition(" ")[0] for cell in columns[metric]]
    return replace(grid, rows=tuple(zip(*columns, strict=True)))


def _cells(grid: Grid, row: Sequence[str]) -> list[Cell]:
    """The mean stands out from its interval."""
    cells: list[Cell] = [line(row[0], MUTED), *row[1:]]
    for at in grid.figures - {0}:
        mean, space, interval = row[at].partition(" ")
        cells[at] = line(mean, "bold") + line(space + interval, MUTED)
    return cells


def _comparison_blocks(comparisons: list[Compared]) -> list[Block]:
    blocks: list[Block] = []
    for compared in comparisons:
        diagram = rank_diagram(compared)
        blocks += [
            comparison_grid(compared),
            draw_ranks(diagram) if diagram else None,
        ]
    return blocks


def _confusion_blocks(result: Result) -> list[Block]:
    if not result.confusion:
        why = "No fold has a score." if result.folds else "The spec has no `eval`, so nothing is scored."
        return [prose(why, MUTED)]
    matrix = confusion_grid(result) if len(result.classes) <= _MOST_CLASSES_IN_MATRIX else None
    return [matrix and _narrowed(matrix), class_scores_grid(result)]


def _narrowed(matrix: Grid) -> Grid:
    """Columns go by number where the classes' names would not fit over them."""
    matrix = replace(matrix, strong=frozenset((at, at + 1) for at in range(len(matrix.rows))))
    if len("  ".join(matrix.header)) <= _MATRIX_WIDTH:
        return matrix
    numbers = [str(at + 1) for at in range(len(matrix.rows))]
    rows = tuple((f"{n} {row[0]}", *row[1:]) for n, row in zip(numbers, matrix.rows, strict=True))
    return replace(matrix, header=(matrix.header[0], *numbers), rows=rows)


def _curve(folder: RunFolder, result: Result, which: int) -> Chart | list[Block]:
    if charts := curve_charts(folder, [result]):
        return charts[which]
    going = result.status in ("waiting", "running")
    return [line("Curves are drawn when its last fold ends." if going else "It has no curve.", MUTED)]
