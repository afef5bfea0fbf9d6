"""A searchable list of a graph's nodes, with the neighbors of the one at the cursor."""

from functools import partial
from typing import ClassVar

import numpy as np
from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widget import Widget
from textual.widgets import Input, Static

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.grid import Grid
from kimbal_dsl.render.styles import MUTED, styled_error, styled_line
from kimbal_dsl.tui.background import BackgroundWorker
from kimbal_dsl.tui.widgets.search import SearchBox
from kimbal_dsl.tui.widgets.table import LineTable, RowSource
from kimbal_dsl.views.graphs import NodeBrowser


class NodeList(Widget):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("slash", "search", "Search")]

    def __init__(self) -> None:
        super().__init__(classes="node-list")
        self._table = LineTable(id="nodes", always_show_cursor=True)
        self._neighbor_table = LineTable(id="neighbors")
        self._search = SearchBox(self._table, "part of a node's id")
        self._reason = Static(id="reason")
        self._search_worker = BackgroundWorker(self, self._show_error)
        self._neighbor_worker = BackgroundWorker(self, self._show_error)
        self._browser: NodeBrowser | None = None
        self._positions = np.arange(0)
        self._table.placeholder, self._neighbor_table.placeholder = "No node's id holds that.", "None."

    def compose(self) -> ComposeResult:
        yield from (self._search, self._table, self._reason, self._neighbor_table)

    def show(self, browser: NodeBrowser) -> None:
        self._browser = browser
        self._run_search()

    def _show_error(self, error: KimbalError) -> None:
        self._reason.update(styled_error(error))

    @on(Input.Changed)
    def _run_search(self) -> None:
        if (browser := self._browser) is not None:
            self._search_worker.submit(
                partial(browser.find, self._search.value), partial(self._show_nodes, browser)
            )

    def _show_nodes(self, browser: NodeBrowser, positions: np.ndarray, cursor: int = 0) -> None:
        self._positions = positions
        # The reason has a line of its own.
        rows = RowSource(
            browser.header[:-1],
            len(positions),
            lambda row: browser.cells(positions[row])[:-1],
            browser.numeric_columns,
        )
        self._table.show(rows, cursor)
        self._show_current_node()

    @on(LineTable.CursorMoved, "#nodes")
    def _show_current_node(self) -> None:
        """Show the reason for the prediction of the node at the cursor, and load its neighbors."""
        if self._browser is None or not len(self._positions):
            self._reason.update("")
            self._neighbor_worker.submit(lambda: Grid((), ()), self._show_neighbors)
            return
        node = int(self._positions[self._table.cursor])
        reason = self._browser.cells(node)[-1]
        self._reason.update(styled_line(f"why: {reason}", MUTED) if reason else "")
        self._neighbor_worker.submit(partial(self._browser.neighbors_grid, node), self._show_neighbors)

    def _show_neighbors(self, grid: Grid) -> None:
        self._neighbor_table.set_title(grid.title)
        self._neighbor_table.show(RowSource.from_grid(grid), 0)

    @on(LineTable.RowActivated, "#nodes")
    def _focus_neighbors(self) -> None:
        self._neighbor_table.focus()

    @on(LineTable.RowActivated, "#neighbors")
    def _jump_to_neighbor(self) -> None:
        """Clear the search, and move the cursor to the activated neighbor."""
        if (browser := self._browser) is None:
            return
        name = str(self._neighbor_table.rows.cells(self._neighbor_table.cursor)[0])
        with self._search.prevent(Input.Changed):
            self._search.action_clear_query()
        self._search_worker.submit(
            lambda: next(int(node) for node in browser.find(name) if browser.cells(node)[0] == name),
            partial(self._show_nodes, browser, np.arange(len(browser))),
        )

    def action_search(self) -> None:
        self._search.activate()
