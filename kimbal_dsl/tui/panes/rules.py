"""Every rule of the chosen pipeline; for the one at the cursor, its figures and the rows that it covers."""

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
from kimbal_dsl.core.text import counted
from kimbal_dsl.store.record import RunRecord
from kimbal_dsl.tui.background import Errand
from kimbal_dsl.tui.job import Job
from kimbal_dsl.tui.look import line
from kimbal_dsl.tui.panes.decked import DeckedPane
from kimbal_dsl.tui.rule_source import RuleSource
from kimbal_dsl.tui.widgets.deck import Deck, View
from kimbal_dsl.tui.widgets.rule_list import RuleList
from kimbal_dsl.tui.widgets.search import Search
from kimbal_dsl.tui.widgets.sheet import Block
from kimbal_dsl.tui.widgets.table import LineTable, Rows
from kimbal_dsl.views.rule_browser import CoveredRows, RuleBrowser
from kimbal_dsl.views.scorecard import risk_strip, scorecard_blocks

_LEAST_DECK_HEIGHT = 9
_MOST_COLUMNS = 50
# The lines that borders, titles and headers take.
_AROUND_RULES, _AROUND_BANDS = 3, 4


class RulesPane(DeckedPane):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("slash", "search", "Search"),
        Binding("f", "next_class", "Class"),
        Binding("escape", "unwind", "Back"),
    ]

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._list = RuleList(job.folder, sortable=True)
        self._search = Search(self._list, "words, joined by `and`   -> class   conf>90%   lift>2")
        self._covered = LineTable(id="covered")
        self._narrowing, self._covering = Errand(self, self._list.fail), Errand(self, self._not_covered)
        self._positions: np.ndarray | None = None
        self._label = ""

    def compose(self) -> ComposeResult:
        yield self._search
        yield self._list
        yield Container(Deck(), self._covered, id="details")

    def show(self, record: RunRecord, at: int) -> None:
        self._list.open(record.results[at])

    def on_mount(self) -> None:
        self.watch(self.screen, "maximized", self._detail, init=False)

    def on_resize(self) -> None:
        self._detail()

    @on(RuleList.Opened)
    def _opened(self) -> None:
        source, self._positions = self._list.source, None
        self.set_class(bool(source and source.card), "-card")
        self.query_one("#details").display = source is not None
        self.refresh_bindings()
        if source is None:
            self.remove_class("-rows")
        elif self._label not in source.browser.rules.schema.classes:
            self._label = ""
        if self._search.value or self._label:
            self._select()
        else:
            self._detail()

    @on(Input.Changed)
    @on(LineTable.Sorted)
    def _select(self) -> None:
        if source := self._list.source:
            self._list.border_subtitle = "working…"
            work = partial(source.select, self._search.value, self._label, self._list.sorting)
            self._narrowing.ask(work, partial(self._selected, source))

    def _selected(self, source: RuleSource, positions: np.ndarray) -> None:
        if self._list.source is None or source.result.model_key != self._list.source.result.model_key:
            return
        self._positions, narrowed = positions, bool(self._search.value or self._label)
        found = f"{len(positions):,} of {len(source.browser.rules):,}" + f", for {self._label}" * bool(
            self._label
        )
        self._list.border_subtitle = line(found) if narrowed else None
        self._list.show(source.rows(positions), 0)
        self.refresh_bindings()
        self._detail()

    @on(LineTable.Moved, "#rules")
    def _detail(self) -> None:
        source, row = self._list.source, self._list.cursor
        if source is None:
            return
        views = {}
        if card := source.card:
            left = max(self.size.height - len(card.rules) - _AROUND_RULES, self.size.height // 4)
            short = (
                bool(card.bands) and self.screen.maximized is None and left < len(card.bands) + _AROUND_BANDS
            )
            blocks = [risk_strip(card)] if short else scorecard_blocks(card)[1:]
            views["risk"] = View(blocks.copy, (source, short))
        if row < min(self._list.rows.count, len(source.browser.rules)):
            at = row if self._positions is None else int(self._positions[row])
            views["rule"] = View(partial(_figures, source.browser, at), (source, at))
            self._covering.ask(partial(source.browser.covered, at), partial(self._show_rows, at))
        else:
            views["rule"] = View(list, None)
            self._covering.ask(str, self._show_no_rows)
        self.offer(views)

    def _show_rows(self, at: int, rows: CoveredRows) -> None:
        self._covered.empty = "None of the rows as they were read."
        self._covered.title(f"Rule {at + 1:,} covers {counted(len(rows), 'row')} of the data")
        header = rows.header[:_MOST_COLUMNS]
        whole = frozenset(range(len(header)))  # Nothing is cut: the table scrolls sideways.
        self._covered.show(Rows(header, len(rows), lambda row: rows.cells(row)[: len(header)], whole), 0)

    def _show_no_rows(self, why: str) -> None:
        self._covered.empty = why
        self._covered.title("Rows")
        self._covered.show(Rows())

    def _not_covered(self, error: KimbalError) -> None:
        self._show_no_rows(f"✗ {error}")

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        source = self._list.source
        if action == "unwind":
            return self.has_class("-rows") or bool(self._search.value or self._label)
        if action == "view":
            return bool(source and source.card)
        return source is not None and not (action in ("search", "next_class") and self.has_class("-rows"))

    def action_view(self, way: int) -> None:
        """A scorecard can leave so little room that the whole table of risks shows only when enlarged."""
        deck = self.query_one(Deck)
        if deck.outer_size.height < _LEAST_DECK_HEIGHT:
            self.enlarge(deck)
        else:
            super().action_view(way)

    def action_search(self) -> None:
        self._search.begin()

    def action_next_class(self) -> None:
        """The class of interest comes first."""
        if source := self._list.source:
            schema = source.browser.rules.schema
            cycle = ["", *sorted(schema.classes, key=lambda name: name != schema.classes[schema.positive])]
            self._label = cycle[(cycle.index(self._label) + 1) % len(cycle)]
            self._select()

    @on(LineTable.Chosen, "#rules")
    def _open_rows(self) -> None:
        self.screen.minimize()
        self.add_class("-rows")
        self.query_one(Deck).pick("rule")
        self._covered.focus()

    def action_unwind(self) -> None:
        if self.has_class("-rows"):
            self.remove_class("-rows")
            self.query_one(Deck).pick("")
            self._list.focus()
        else:
            self._label = ""
            self._search.action_drop()
            self._select()

    def enter(self) -> None:
        (self._covered if self.has_class("-rows") else self._list).focus()


def _figures(browser: RuleBrowser, at: int) -> list[Block]:
    """A small box shows only the first few, so the figures from held-out rows follow the confidence."""
    grid = browser.figures(at)
    rows = sorted(grid.rows, key=lambda row: row[0] not in ("confidence", "held out", "found"))
    return [replace(grid, header=("",) * len(grid.header), rows=tuple(rows))]
