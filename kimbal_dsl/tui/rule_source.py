"""A result's model as table rows, and the search that filters its rules."""

import re
from dataclasses import dataclass, replace
from functools import partial
from typing import Self
from weakref import WeakValueDictionary

import numpy as np
from rich.text import Text

from kimbal_dsl.core.grid import Grid
from kimbal_dsl.methods.display import Display
from kimbal_dsl.render.styles import MUTED, SERIES_COLORS, styled_line
from kimbal_dsl.rules.table import RuleTable
from kimbal_dsl.store.folder import RunFolder
from kimbal_dsl.store.record import Result
from kimbal_dsl.tui.widgets.table import Cell, RowSource
from kimbal_dsl.views.model import ModelView
from kimbal_dsl.views.rule_browser import RuleBrowser
from kimbal_dsl.views.rules import RULE_HEADER, RULE_NUMERIC_COLUMNS, rule_cells

# A bound such as `lift>2`. It has no spaces, which tells it from a condition on a column of that name.
_BOUND = re.compile(r"(?<!\S)(conf|confidence|lift|support|count)([<>]=?)(\d+\.?\d*|\.\d+)(%?)(?!\S)", re.I)
_MAX_DECIDING_RULES = 12
_COMPARISONS = {">": np.greater, ">=": np.greater_equal, "<": np.less, "<=": np.less_equal}


@dataclass(frozen=True, eq=False)
class RuleSource:
    """`browser` is None for a model without rules. A `display.table` takes the place of the list of rules.

    `deciding` has the rules that decide the most rows, where the model is such a list.
    """

    result: Result
    browser: RuleBrowser | None
    title: str
    display: Display
    deciding: Grid | None = None

    @classmethod
    def load(cls, folder: RunFolder, result: Result) -> "RuleSource | None":
        """None if the model shows nothing. Tables that show the same one share one copy."""
        key = (folder.path, result.scores_key, result.status)
        if (source := _IN_USE.get(key)) is None and (source := cls._read(folder, result)) is not None:
            _IN_USE[key] = source
        return source

    @classmethod
    def _read(cls, folder: RunFolder, result: Result) -> Self | None:
        view = ModelView.load(folder, result)
        if not view.is_readable:
            return None
        if view.rules:
            rule_cells(view.rules, 0)  # Works out whole columns, which the screen's thread should not.
        browser = None if view.rules is None else RuleBrowser(folder, result, view)
        table = view.display.table
        title = table.title if table else view.rules_title or "Model"
        is_list = table is None and view.decided is not None
        deciding = view.first_rules_grid(view.first_rules(_MAX_DECIDING_RULES)) if is_list else None
        return cls(result, browser, title, view.display, deciding)

    def select(self, search: str, label: str, sorting: tuple[int, bool] | None) -> np.ndarray:
        """The positions of the rules that the search finds and that predict `label`, if one is given."""
        assert self.browser is not None
        rules = self.browser.rules
        words = re.sub(r"^\s*and\b|\band\s*$", "", " ".join(_BOUND.sub("", search).split())).replace(
            "->", "→"
        )
        positions = rules.filter(classes=[label] if label else (), search=words)
        for name, test, number, percent in _BOUND.findall(search):
            statistic = "confidence" if name.lower() == "conf" else name.lower()
            in_percent = percent or (statistic in ("confidence", "support") and float(number) > 1)
            bound = float(f"{number}e-2" if in_percent else number)
            positions = positions[_COMPARISONS[test](getattr(rules, statistic)[positions], bound)]
        return self.browser.sort_positions(*sorting, positions) if sorting else positions

    def first_rows(self) -> RowSource:
        """What a glance at the run shows: the rules that decide the most rows, or else all the rows."""
        if (grid := self.deciding) is None:
            return self.rows()
        rows, spare = grid.rows, tuple(map(RULE_HEADER.index, ("support", "lift", "count")))
        return RowSource(
            grid.header, len(rows), lambda i: _style_row(rows[i]), grid.numeric_columns, 1, spare
        )

    def rows(self, positions: np.ndarray | None = None) -> RowSource:
        """The rules at these positions, or all the rows."""
        if grid := self.display.table:
            shown = grid.rows if positions is None else tuple(grid.rows[i] for i in positions)
            if grid.is_grouped:
                return _grouped_rows(grid, positions)
            if grid.header[:2] != RULE_HEADER[:2]:
                return RowSource.from_grid(replace(grid, rows=shown))
            last = tuple(range(len(grid.header) - 1, 2, -1))
            return RowSource(
                grid.header, len(shown), lambda i: _style_row(shown[i]), grid.numeric_columns, None, last, 1
            )
        if self.browser is None:
            return RowSource()
        rules = self.browser.rules
        count = len(rules if positions is None else positions)
        return RowSource(
            RULE_HEADER, count, partial(_rule_row, rules, positions), RULE_NUMERIC_COLUMNS, 1, (3, 4)
        )


_IN_USE: WeakValueDictionary[object, RuleSource] = WeakValueDictionary()


def _grouped_rows(grid: Grid, positions: np.ndarray | None) -> RowSource:
    """A selection of rows names the group on each, as a group's first row may be left out."""
    rows = grid.rows
    if positions is not None:
        firsts = np.maximum.accumulate([i if row[0] else 0 for i, row in enumerate(rows)])
        rows = tuple((rows[firsts[i]][0], *rows[i][1:]) for i in positions)
    return RowSource.from_grid(replace(grid, rows=rows))


def _style_row(cells: tuple[str, ...]) -> list[Cell]:
    """A rule's row, with its number and each `and` muted."""
    conditions: Text = styled_line(cells[1])
    conditions.highlight_words([" and "], MUTED)
    return [styled_line(cells[0], MUTED), conditions, *cells[2:]]


def _rule_row(rules: RuleTable, positions: np.ndarray | None, row: int) -> list[Cell]:
    i = row if positions is None else int(positions[row])
    cells = _style_row(rule_cells(rules, i))
    cells[2] = styled_line(str(cells[2]), SERIES_COLORS[int(rules.label[i] == rules.schema.positive)])
    return cells
