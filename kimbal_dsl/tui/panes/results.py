"""Scores with their intervals, the comparison's verdict, and plots of the chosen pipeline."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import ClassVar

from rich.cells import cell_len
from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.widgets import Static

from kimbal_dsl.core.grid import Grid
from kimbal_dsl.render.chart import Chart
from kimbal_dsl.render.column_widths import GAP
from kimbal_dsl.render.styles import ACCENT, BAD, MUTED, styled_error, styled_line, styled_prose
from kimbal_dsl.render.text_chart import draw_rank_diagram
from kimbal_dsl.store.folder import RunFolder
from kimbal_dsl.store.record import ComparisonRecord, Result, RunRecord
from kimbal_dsl.tui.background import BackgroundWorker
from kimbal_dsl.tui.job import Job
from kimbal_dsl.tui.panes.risk_views import CUTOFF_VIEW, risk_views
from kimbal_dsl.tui.panes.switcher_pane import SwitcherPane
from kimbal_dsl.tui.screens.dialogs import CostDialog
from kimbal_dsl.tui.widgets.blocks import Block
from kimbal_dsl.tui.widgets.cutoff import CutoffPanel
from kimbal_dsl.tui.widgets.table import Cell, LineTable, RowSource
from kimbal_dsl.tui.widgets.view_switcher import View, ViewSwitcher
from kimbal_dsl.views.classes import class_scores_grid, confusion_grid
from kimbal_dsl.views.curves import curve_charts, has_curves
from kimbal_dsl.views.ranks import rank_diagram
from kimbal_dsl.views.results import comparison_grid, scores_grid, scores_order
from kimbal_dsl.views.scores import single_result_grid
from kimbal_dsl.views.subgroups import subgroup_grids
from kimbal_dsl.views.sweeps import sweep_charts
from kimbal_dsl.views.verdicts import result_warnings, verdict_sentences

_MAX_MATRIX_CLASSES = 20
# Widths are in cells. A confusion matrix with a wider header numbers its columns.
_MAX_MATRIX_WIDTH = 54
# The table's borders and cursor mark.
_FRAME_WIDTH = 3
# A text column may be cut to this before any interval is dropped.
_MIN_NAME_WIDTH = 20


class ResultsPane(SwitcherPane):
    """The scores of the selected result's experiment only, as others may have other metrics."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("plus,equals_sign", "move_cutoff(1)", "Cut-off", key_display="+ -"),
        Binding("minus", "move_cutoff(-1)", show=False),
        Binding("greater_than_sign", "move_cutoff(10)", show=False),
        Binding("less_than_sign", "move_cutoff(-10)", show=False),
        Binding("b", "cutoff_for_cost", show=False),
        Binding("0", "own_cutoff", show=False),
        Binding("dollar_sign", "ask_cost", show=False),
    ]

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._table = LineTable(id="results", sortable=True, always_show_cursor=True)
        self._verdict = Static(id="verdict")
        self._shown: tuple[RunRecord, int] | None = None
        self._row_order: list[int] = []
        self._views_worker = BackgroundWorker(
            self,
            lambda error: self.set_views({"error": View(lambda: [styled_error(error)], 0)}),
            deliver_stale=True,
        )

    def compose(self) -> ComposeResult:
        yield self._table
        yield self._verdict
        yield Horizontal(first := ViewSwitcher(CutoffPanel()), ViewSwitcher(CutoffPanel(), beside=first))

    def show(self, record: RunRecord, selected: int) -> None:
        self._shown = (record, selected)
        result = record.results[selected]
        indices = [
            index for index, other in enumerate(record.results) if other.experiment == result.experiment
        ]
        grid = scores_grid(record, indices)
        if grid.header != self._table.rows.header:
            self._table.sorting = None
        self._row_order = scores_order(record, indices, *self._table.sorting or (0, False))
        order = self._row_order
        single_dataset = len({record.results[index].data for index in indices}) == 1
        full_grid, grid = grid, _drop_intervals(grid, self.app.size.width, single_dataset)
        rows = dict(zip(indices, grid.rows, strict=True))
        self._table.show(
            RowSource(
                grid.header,
                len(order),
                lambda row: _style_scores(grid, rows[order[row]]),
                grid.numeric_columns,
                None,
                (1,) if single_dataset else (),  # The data column.
            ),
            order.index(selected),
        )
        self._table.set_title(grid.title)
        n_others = len(record.results) - len(indices)
        self._table.border_subtitle = (
            styled_line(f"[ ] reach {n_others:,} more, of other experiments") if n_others else None
        )
        comparisons = [
            compared for compared in record.comparisons if compared.experiment == result.experiment
        ]
        verdict = styled_prose(result.error, BAD) if result.error else self._verdict_text(comparisons, grid)
        if warnings := result_warnings(result):
            verdict = Text("\n").join(filter(None, [styled_prose(" ".join(warnings), BAD), verdict]))
        self._verdict.display = bool(verdict)
        self._verdict.update(verdict)
        self._views_worker.submit(
            partial(self._build_views, record, indices, result, comparisons, grid != full_grid),
            self.set_views,
        )

    def on_resize(self) -> None:
        if self._shown:
            self.show(*self._shown)

    def _verdict_text(self, comparisons: list[ComparisonRecord], grid: Grid) -> Text:
        """The significance test's verdict on the metric that the table is sorted by, else on the first."""
        metric = grid.header[(self._table.sorting or (0,))[0]]
        matching = [compared for compared in comparisons if compared.metric == metric] or comparisons
        return styled_prose(matching[0].verdict.sentence, ACCENT) if matching else Text()

    def _build_views(
        self,
        record: RunRecord,
        indices: list[int],
        result: Result,
        comparisons: list[ComparisonRecord],
        intervals_dropped: bool,
    ) -> dict[str, View]:
        """One result's plots and tables, by name. Intervals dropped from the table get a view."""
        views = {}
        same_data = [index for index in indices if record.results[index].data == result.data]
        for chart in sweep_charts(record, same_data):
            views[f"{chart.y.label} by {chart.x.label}"] = View(
                partial(replace, chart), (record, result.data)
            )
        if comparisons:
            views["comparison"] = View(partial(_comparison_blocks, comparisons), comparisons)
        if result.subgroups:
            views["subgroups"] = View(lambda: [*subgroup_grids(record, result)], result)
        views["confusion"] = View(partial(_confusion_blocks, result), result)
        if result.folds:
            for chart_index, name in enumerate(("ROC", "precision-recall")):
                version = (result.scores_key, has_curves(result))
                views[name] = View(partial(_curve_chart, self.job.folder, result, chart_index), version)
        if sentences := verdict_sentences(record, [record.results[index] for index in same_data]):
            views["verdicts"] = View(lambda: [styled_prose("\n\n".join(sentences))], sentences)
        if result.folds:
            views |= risk_views(self.job.folder, result)
        if intervals_dropped:
            views["intervals"] = View(lambda: [single_result_grid(result)], result)
        return views

    def _open_cutoff_panel(self) -> CutoffPanel | None:
        """The panel that shows a cut-off. If none does, this opens that view, and gives None."""
        switchers = [switcher for switcher in self.query(ViewSwitcher) if switcher.display]
        if isinstance(self.screen.maximized, ViewSwitcher):
            switchers = [self.screen.maximized]
        switcher = next((s for s in switchers if s.active == CUTOFF_VIEW), switchers[0])
        panel = switcher.query_one(CutoffPanel)
        if switcher.active == CUTOFF_VIEW and self.screen.maximized in (None, switcher):
            return panel if panel.display else None
        switcher.activate(CUTOFF_VIEW)
        if self.screen.maximized not in (None, switcher):
            self.maximize_switcher(switcher)
        return None

    def action_move_cutoff(self, steps: int) -> None:
        if (panel := self._open_cutoff_panel()) and panel.view:
            panel.show(panel.view.moved(steps))

    def action_cutoff_for_cost(self) -> None:
        if (panel := self._open_cutoff_panel()) and panel.view:
            panel.show(replace(panel.view, chosen=panel.view.cost_ratio))

    def action_own_cutoff(self) -> None:
        if (panel := self._open_cutoff_panel()) and panel.view:
            panel.show(replace(panel.view, chosen=None))

    def action_ask_cost(self) -> None:
        def apply(ratio: float | None) -> None:
            if ratio is not None:
                for each in self.query(CutoffPanel):
                    each.set_cost_ratio(ratio)

        if (panel := self._open_cutoff_panel()) and panel.view:
            self.app.push_screen(CostDialog(panel.view.cost_ratio), apply)

    @on(LineTable.CursorMoved)
    def _select_cursor_row(self) -> None:
        self.post_message(self.ResultSelected(self._row_order[self._table.cursor]))

    @on(LineTable.SortChanged)
    def _sort_rows(self) -> None:
        if self._shown:
            self.show(*self._shown)
            self.post_message(self.ResultSelected(self._row_order[0]))

    @on(LineTable.RowActivated)
    def _focus_views(self) -> None:
        self.query_one(ViewSwitcher).focus_content()


def _drop_intervals(grid: Grid, width: int, single_dataset: bool) -> Grid:
    """Drop intervals, from the last metric back, until every mean fits in `width`."""
    columns = [list(cells) for cells in zip(*grid.rows, strict=True)]

    def column_width(column: int) -> int:
        widest = max(cell_len(grid.header[column]) + 1, *map(cell_len, columns[column]))
        return GAP + (widest if column in grid.numeric_columns else min(widest, _MIN_NAME_WIDTH))

    for metric in sorted(grid.numeric_columns - {0}, reverse=True):
        if (
            _FRAME_WIDTH
            + sum(column_width(column) for column in range(len(columns)) if column != 1 or not single_dataset)
            > width
        ):
            columns[metric] = [cell.partition(" ")[0] for cell in columns[metric]]
    shown = replace(grid, rows=tuple(zip(*columns, strict=True)))
    if shown != grid and not any("[" in cell for metric in grid.numeric_columns for cell in columns[metric]):
        return replace(shown, title=grid.title.replace("mean [95% interval]", "means; `v` reaches intervals"))
    return shown


def _style_scores(grid: Grid, row: Sequence[str]) -> list[Cell]:
    """Style a row of scores: each mean bold, and its interval muted."""
    cells: list[Cell] = [styled_line(row[0], MUTED), *row[1:]]
    for column in grid.numeric_columns - {0}:
        mean, space, interval = row[column].partition(" ")
        cells[column] = styled_line(mean, "bold") + styled_line(space + interval, MUTED)
    return cells


def _comparison_blocks(comparisons: list[ComparisonRecord]) -> list[Block]:
    blocks: list[Block] = []
    for compared in comparisons:
        diagram = rank_diagram(compared)
        blocks += [
            comparison_grid(compared),
            draw_rank_diagram(diagram) if diagram else None,
        ]
    return blocks


def _confusion_blocks(result: Result) -> list[Block]:
    if not result.confusion:
        reason = "No fold has a score." if result.folds else "The spec has no `eval`, so nothing is scored."
        return [styled_prose(reason, MUTED)]
    matrix = confusion_grid(result) if len(result.classes) <= _MAX_MATRIX_CLASSES else None
    return [matrix and _compact_matrix(matrix), class_scores_grid(result)]


def _compact_matrix(matrix: Grid) -> Grid:
    """Make a confusion matrix's diagonal bold, and number its columns if the class names are too wide."""
    matrix = replace(matrix, bold_cells=frozenset((index, index + 1) for index in range(len(matrix.rows))))
    if len("  ".join(matrix.header)) <= _MAX_MATRIX_WIDTH:
        return matrix
    numbers = [str(index + 1) for index in range(len(matrix.rows))]
    rows = tuple((f"{number} {row[0]}", *row[1:]) for number, row in zip(numbers, matrix.rows, strict=True))
    return replace(matrix, header=(matrix.header[0], *numbers), rows=rows)


def _curve_chart(folder: RunFolder, result: Result, chart_index: int) -> Chart | list[Block]:
    """The ROC (0) or precision-recall (1) chart, or a line that says why there is none."""
    if charts := curve_charts(folder, [result]):
        return charts[chart_index]
    unfinished = result.is_open
    return [
        styled_line("Curves are drawn when its last fold ends." if unfinished else "It has no curve.", MUTED)
    ]
