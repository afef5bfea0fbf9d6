"""A graph's nodes, and the neighbours of the one at the cursor."""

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
from kimbal_dsl.tui.background import Errand
from kimbal_dsl.tui.look import MUTED, fault, line
from kimbal_dsl.tui.widgets.search import Search
from kimbal_dsl.tui.widgets.table import LineTable, Rows
from kimbal_dsl.views.linked import NodeBrowser


class Nodes(Widget):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("slash", "search", "Search")]

    def __init__(self) -> None:
        super().__init__()
        self._table, self._around = LineTable(id="nodes", picks=True), LineTable(id="neighbours")
        self._search, self._why = Search(self._table, "part of a node's id"), Static(id="why")
        self._finding, self._visiting = Errand(self, self._failed), Errand(self, self._failed)
        self._browser: NodeBrowser | None = None
        self._positions = np.arange(0)
        self._table.empty, self._around.empty = "No node's id holds that.", "None."

    def compose(self) -> ComposeResult:
        yield from (self._search, self._table, self._why, self._around)

    def show(self, browser: NodeBrowser) -> None:
        self._browser = browser
        self._find()

    def _failed(self, error: KimbalError) -> None:
        self._why.update(fault(error))

    @on(Input.Changed)
    def _find(self) -> None:
        if (browser := self._browser) is not None:
            self._finding.ask(partial(browser.find, self._search.value), partial(self._list, browser))

    def _list(self, browser: NodeBrowser, positions: np.ndarray, cursor: int = 0) -> None:
        self._positions = positions
        # The reason has a line of its own.
        rows = Rows(
            browser.header[:-1], len(positions), lambda i: browser.cells(positions[i])[:-1], browser.figures
        )
        self._table.show(rows, cursor)
        self._visit()

    @on(LineTable.Moved, "#nodes")
    def _visit(self) -> None:
        if self._browser is None or not len(self._positions):
            self._why.update("")
            self._visiting.ask(lambda: Grid((), ()), self._show_neighbours)
            return
        at = int(self._positions[self._table.cursor])
        why = self._browser.cells(at)[-1]
        self._why.update(line(f"why: {why}", MUTED) if why else "")
        self._visiting.ask(partial(self._browser.neighbours, at), self._show_neighbours)

    def _show_neighbours(self, grid: Grid) -> None:
        self._around.title(grid.title)
        self._around.show(Rows.of(grid), 0)

    @on(LineTable.Chosen, "#nodes")
    def _to_neighbours(self) -> None:
        self._around.focus()

    @on(LineTable.Chosen, "#neighbours")
    def _follow(self) -> None:
        """Go to the neighbour, among all nodes."""
        if (browser := self._browser) is None:
            return
        name = str(self._around.rows.cells(self._around.cursor)[0])
        with self._search.prevent(Input.Changed):
            self._search.action_drop()
        self._finding.ask(
            lambda: next(int(at) for at in browser.find(name) if browser.cells(at)[0] == name),
            partial(self._list, browser, np.arange(len(browser))),
        )

    def action_search(self) -> None:
        self._search.begin()
