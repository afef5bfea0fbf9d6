"""The chosen pipeline's model; for the rule at the cursor, its statistics and the rows that it covers."""

from dataclasses import replace
from functools import partial
from typing import ClassVar

import numpy as np
from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container
from textual.widgets import Input

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.grid import Grid
from kimbal_dsl.core.text import pluralize
from kimbal_dsl.render.styles import styled_line
from kimbal_dsl.store.record import RunRecord
from kimbal_dsl.tui.background import BackgroundWorker
from kimbal_dsl.tui.job import Job
from kimbal_dsl.tui.panes.switcher_pane import SwitcherPane
from kimbal_dsl.tui.rule_source import RuleSource
from kimbal_dsl.tui.widgets.blocks import Block
from kimbal_dsl.tui.widgets.rule_list import RuleList
from kimbal_dsl.tui.widgets.search import SearchBox
from kimbal_dsl.tui.widgets.table import LineTable, RowSource
from kimbal_dsl.tui.widgets.view_switcher import View, ViewSwitcher
from kimbal_dsl.views.rule_browser import CoveredRows, RuleBrowser

# With fewer lines, a view switcher shows a table only when maximized.
_MIN_SWITCHER_HEIGHT = 9
_MAX_COLUMNS = 50
# The lines that borders, titles and headers take.
_LIST_OVERHEAD = 3
_DETAILS_OVERHEAD = 4


class RulesPane(SwitcherPane):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("slash", "search", "Search"),
        Binding("f", "next_class", "Class"),
        Binding("escape", "back", "Back"),
    ]

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._list = RuleList(job.folder, sortable=True)
        self._search = SearchBox(self._list, "words, joined by `and`   -> class   conf>90%   lift>2")
        self._covered = LineTable(id="covered")
        self._filter_worker, self._rows_worker = (
            BackgroundWorker(self, self._list.fail),
            BackgroundWorker(self, self._show_rows_error),
        )
        self._positions: np.ndarray | None = None
        self._label = ""

    def compose(self) -> ComposeResult:
        yield self._search
        yield self._list
        yield Container(ViewSwitcher(), self._covered, id="details")

    def show(self, record: RunRecord, index: int) -> None:
        self._list.open(record.results[index])

    def on_mount(self) -> None:
        self.watch(self.screen, "maximized", self._update_details, init=False)

    def on_resize(self) -> None:
        self._update_details()

    @on(RuleList.Opened)
    def _reset_for_source(self) -> None:
        source, self._positions = self._list.source, None
        self.set_class(bool(source and source.display.table), "-card")
        self.query_one("#details").display = source is not None
        self.refresh_bindings()
        browser = source.browser if source else None
        self._covered.styles.display = None if browser else "none"
        if browser is None:
            self.remove_class("-rows")
        elif self._label not in browser.rules.schema.classes:
            self._label = ""
        if browser and (self._search.value or self._label):
            self._apply_filters()
        else:
            self._update_details()

    @on(Input.Changed)
    @on(LineTable.SortChanged)
    def _apply_filters(self) -> None:
        if (source := self._list.source) and source.browser:
            self._list.border_subtitle = "working…"
            work = partial(source.select, self._search.value, self._label, self._list.sorting)
            self._filter_worker.submit(work, partial(self._show_selection, source))

    def _show_selection(self, source: RuleSource, positions: np.ndarray) -> None:
        if self._list.source is None or source.result.model_key != self._list.source.result.model_key:
            return
        assert source.browser is not None
        self._positions, is_filtered = positions, bool(self._search.value or self._label)
        found = f"{len(positions):,} of {len(source.browser.rules):,}"
        if self._label:
            found += f", for {self._label}"
        self._list.border_subtitle = styled_line(found) if is_filtered else None
        self._list.show(source.rows(positions), 0)
        self.refresh_bindings()
        self._update_details()

    @on(LineTable.CursorMoved, "#rules")
    def _update_details(self) -> None:
        source, row = self._list.source, self._list.cursor
        if source is None:
            return
        views, display, browser = {}, source.display, source.browser
        if display.details:
            compact = bool(display.compact_details) and not self._details_fit(source)
            blocks: list[Block] = list(display.compact_details if compact else display.details)
            views[display.details_name] = View(blocks.copy, (source, compact))
        if browser and row < min(self._list.rows.count, len(browser.rules)):
            index = row if self._positions is None else int(self._positions[row])
            views["rule"] = View(partial(_statistics_blocks, browser, index), (source, index))
            self._rows_worker.submit(partial(browser.covered_rows, index), partial(self._show_rows, index))
        else:
            if browser or not views:
                views["rule"] = View(list, None)
            self._rows_worker.submit(str, self._show_no_rows)
        self.set_views(views)

    def _details_fit(self, source: RuleSource) -> bool:
        """Whether the tables of the model's details have room under its list."""
        list_height = source.rows().count + _LIST_OVERHEAD
        room = max(self.size.height - list_height, self.size.height // 4)
        grids = [block for block in source.display.details if isinstance(block, Grid)]
        needed = sum(len(grid.rows) + _DETAILS_OVERHEAD for grid in grids)
        return self.screen.maximized is not None or room >= needed

    def _show_rows(self, index: int, rows: CoveredRows) -> None:
        self._covered.placeholder = "None of the rows as they were read."
        self._covered.set_title(f"Rule {index + 1:,} covers {pluralize(len(rows), 'row')} of the data")
        header = rows.header[:_MAX_COLUMNS]
        whole = frozenset(range(len(header)))  # Nothing is cut: the table scrolls sideways.
        self._covered.show(RowSource(header, len(rows), lambda row: rows.cells(row)[: len(header)], whole), 0)

    def _show_no_rows(self, why: str) -> None:
        self._covered.placeholder = why
        self._covered.set_title("Rows")
        self._covered.show(RowSource())

    def _show_rows_error(self, error: KimbalError) -> None:
        self._show_no_rows(f"✗ {error}")

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        source = self._list.source
        if action == "back":
            return self.has_class("-rows") or bool(self._search.value or self._label)
        if action == "view":
            return bool(source and source.display.details)
        if action in ("search", "next_class"):
            return bool(source and source.browser) and not self.has_class("-rows")
        return source is not None

    def action_view(self, step: int) -> None:
        """Show the next view; or maximize the switcher, where the model's table leaves it little room."""
        switcher = self.query_one(ViewSwitcher)
        if switcher.outer_size.height < _MIN_SWITCHER_HEIGHT:
            self.maximize_switcher(switcher)
        else:
            super().action_view(step)

    def action_search(self) -> None:
        self._search.activate()

    def action_next_class(self) -> None:
        """Filter by the next class. The positive one comes first."""
        if (source := self._list.source) and source.browser:
            schema = source.browser.rules.schema
            cycle = ["", *sorted(schema.classes, key=lambda name: name != schema.classes[schema.positive])]
            self._label = cycle[(cycle.index(self._label) + 1) % len(cycle)]
            self._apply_filters()

    @on(LineTable.RowActivated, "#rules")
    def _open_rows(self) -> None:
        if self._list.source is None or self._list.source.browser is None:
            return
        self.screen.minimize()
        self.add_class("-rows")
        self.query_one(ViewSwitcher).activate("rule")
        self._covered.focus()

    def action_back(self) -> None:
        """Close the covered rows or, if they are closed, clear the filters."""
        if self.has_class("-rows"):
            self.remove_class("-rows")
            self.query_one(ViewSwitcher).activate("")
            self._list.focus()
        else:
            self._label = ""
            self._search.action_clear_query()
            self._apply_filters()

    def focus_content(self) -> None:
        (self._covered if self.has_class("-rows") else self._list).focus()


def _statistics_blocks(browser: RuleBrowser, index: int) -> list[Block]:
    """A small box shows only the first few, so the statistics from held-out rows follow the confidence."""
    grid = browser.statistics_grid(index)
    rows = sorted(grid.rows, key=lambda row: row[0] not in ("confidence", "held out", "found"))
    return [replace(grid, header=("",) * len(grid.header), rows=tuple(rows))]
