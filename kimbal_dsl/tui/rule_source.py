"""A result's rules as table rows, and the search that narrows them."""

import re
from dataclasses import dataclass
from functools import partial
from typing import Self
from weakref import WeakValueDictionary

import numpy as np
from rich.text import Text

from kimbal_dsl.rules.table import RuleTable
from kimbal_dsl.store.folder import RunFolder
from kimbal_dsl.store.record import Result
from kimbal_dsl.tui.look import MUTED, SERIES, line
from kimbal_dsl.tui.widgets.table import Cell, Rows
from kimbal_dsl.views.rule_browser import RuleBrowser
from kimbal_dsl.views.rules import RULE_HEADER, rule_cells, rules_title
from kimbal_dsl.views.scorecard import Card, points_grid, scorecard

# With no spaces, which tells it from a condition on a column of that name.
_BOUND = re.compile(r"(?<!\S)(conf|confidence|lift|support|count)([<>]=?)(\d+\.?\d*|\.\d+)(%?)(?!\S)", re.I)
_TESTS = {">": np.greater, ">=": np.greater_equal, "<": np.less, "<=": np.less_equal}
_FIGURES = frozenset({0, *range(3, len(RULE_HEADER))})


@dataclass(frozen=True, eq=False)
class RuleSource:
    """`card` is there for a boosted model, whose rules then show their points."""

    result: Result
    browser: RuleBrowser
    title: str
    card: Card | None

    @classmethod
    def load(cls, folder: RunFolder, result: Result) -> "RuleSource":
        """Tables that show the same rules share one copy."""
        key = (folder.path, result.scores_key, result.status)
        if (source := _IN_USE.get(key)) is None:
            source = _IN_USE[key] = cls._read(folder, result)
        return source

    @classmethod
    def _read(cls, folder: RunFolder, result: Result) -> Self:
        browser = RuleBrowser(folder, result)
        rules = browser.rules
        if len(rules):
            rule_cells(rules, 0)  # Works out whole columns, which the screen's thread should not.
        card = None if rules.weight is None else scorecard(folder.model(result))
        return cls(result, browser, points_grid(card).title if card else rules_title(result, rules), card)

    def select(self, search: str, label: str, sorting: tuple[int, bool] | None) -> np.ndarray:
        """The positions of the rules that the search finds and that predict `label`, if one is given."""
        rules = self.browser.rules
        words = re.sub(r"^\s*and\b|\band\s*$", "", " ".join(_BOUND.sub("", search).split())).replace(
            "->", "→"
        )
        positions = rules.filter(classes=[label] if label else (), search=words)
        for name, test, number, percent in _BOUND.findall(search):
            figure = "confidence" if name.lower() == "conf" else name.lower()
            in_percent = percent or (figure in ("confidence", "support") and float(number) > 1)
            bound = float(f"{number}e-2" if in_percent else number)
            positions = positions[_TESTS[test](getattr(rules, figure)[positions], bound)]
        return self.browser.order(*sorting, positions) if sorting else positions

    def rows(self, positions: np.ndarray | None = None) -> Rows:
        if self.card:
            grid = points_grid(self.card)
            shown = grid.rows if positions is None else [grid.rows[at] for at in positions]
            last = (len(grid.header) - 1,)
            return Rows(grid.header, len(shown), lambda i: _styled(shown[i]), grid.figures, None, last, 1)
        rules = self.browser.rules
        count = len(rules if positions is None else positions)
        return Rows(RULE_HEADER, count, partial(_rule_row, rules, positions), _FIGURES, 1, (3, 4))


_IN_USE: WeakValueDictionary[object, RuleSource] = WeakValueDictionary()


def _styled(cells: tuple[str, ...]) -> list[Cell]:
    conditions: Text = line(cells[1])
    conditions.highlight_words([" and "], MUTED)
    return [line(cells[0], MUTED), conditions, *cells[2:]]


def _rule_row(rules: RuleTable, positions: np.ndarray | None, row: int) -> list[Cell]:
    at = row if positions is None else int(positions[row])
    cells = _styled(rule_cells(rules, at))
    cells[2] = line(str(cells[2]), SERIES[int(rules.label[at] == rules.schema.positive)])
    return cells
