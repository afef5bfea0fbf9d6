"""A result's rules to sort and look into. No step builds an object for each rule."""

from functools import cached_property

import numpy as np

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.grid import Grid
from kimbal_dsl.rules.conditions import value_text
from kimbal_dsl.store.folder import RunFolder
from kimbal_dsl.store.record import Result
from kimbal_dsl.store.stored_data import StoredData
from kimbal_dsl.table import Column
from kimbal_dsl.views.model import ModelView
from kimbal_dsl.views.rules import RULE_HEADER


class CoveredRows:
    """Rows of the data as it was read, with the columns that the rule tests first."""

    def __init__(self, data: StoredData, positions: np.ndarray, tested: list[str]) -> None:
        self._data, self.positions = data, positions
        schema = data.table.schema
        self._order = sorted(range(len(schema.columns)), key=lambda i: schema.columns[i].name not in tested)
        self.header = ("row", schema.target, *(schema.columns[i].name for i in self._order))
        is_text = [bool(column.categories or column.order) for column in schema.columns]
        self.numeric_columns = frozenset(
            [0, *(position for position, i in enumerate(self._order, 2) if not is_text[i])]
        )

    def __len__(self) -> int:
        return len(self.positions)

    def cells(self, i: int) -> tuple[str, ...]:
        table, row = self._data.table, self.positions[i]
        return (
            str(self._data.row_numbers[row]),
            table.schema.classes[table.y[row]] if table.y[row] >= 0 else "",
            *(_cell_text(table.schema.columns[column], table.X[row, column]) for column in self._order),
        )


def _cell_text(column: Column, cell: float) -> str:
    """As `value_text`, without the last digits of a number, which arithmetic may have disturbed."""
    is_number = column.categories is None and column.order is None and not column.is_date
    return f"{cell:.15g}" if is_number and not np.isnan(cell) else value_text(column, cell)


class RuleBrowser:
    """`rules.filter(...)` gives the positions that `order` takes. Pass `view` if it is loaded already."""

    def __init__(self, folder: RunFolder, result: Result, view: ModelView | None = None) -> None:
        self._folder, self._result = folder, result
        self._view = view or ModelView.load(folder, result)
        rules = self._view.rules
        if rules is None:
            raise KimbalError(f"`{result.pipeline}` has no rules", "use `mine` or `fit tree`")
        self.rules = rules

    def sort_positions(
        self, column: int, descending: bool = False, positions: np.ndarray | None = None
    ) -> np.ndarray:
        """The positions, or all, sorted on a column of RULE_HEADER; conditions go by their number."""
        rules = self.rules
        positions = np.arange(len(rules)) if positions is None else positions
        match RULE_HEADER[column]:
            case "#":
                key = positions
            case "conditions":
                key = rules.length[positions]
            case "class":
                key = np.argsort(np.argsort(rules.schema.classes))[rules.label[positions]]
            case statistic:
                key = getattr(rules, statistic)[positions]
        return positions[np.argsort(-key if descending else key, kind="stable")]

    @cached_property
    def _data(self) -> StoredData:
        data = self._folder.data(self._result)
        if data.table.schema.columns != self._view.pipeline.schema.columns:
            raise KimbalError(f"the data in `{self._folder.path}` is not its model's", "run the spec again")
        return data

    @cached_property
    def _transformed_X(self) -> np.ndarray:
        return self._view.pipeline.transform(self._data.table.X)

    def covered_rows(self, i: int) -> CoveredRows:
        """The rows of the data, before any resampling, that rule i matches."""
        rules = self.rules
        tested = [rules.schema.columns[column].name for column in rules.conditions.column[rules.items_of(i)]]
        return CoveredRows(self._data, np.flatnonzero(rules.covers(i, self._transformed_X)), tested)

    def statistics_grid(self, i: int) -> Grid:
        """Rule i's statistics, each with what it means."""
        rules = self.rules
        label = rules.label[i]
        name, resampled = rules.schema.classes[label], self._view.counts_resampled_rows
        noun = "resampled rows" if resampled else "rows"
        count, covered, class_rows = int(rules.count[i]), int(rules.covered[i]), int(rules.totals[label])
        meaning = f"{count:,} of the {covered:,} matching {noun} are {name}"
        if abs(rules.confidence[i] - count / max(covered, 1)) > 1e-6:
            meaning += ", with the classes weighted equally"
        rows = [
            ("confidence", f"{rules.confidence[i]:.1%}", meaning),
            ("support", f"{rules.support[i]:.1%}", f"{count:,} of all {rules.totals.sum():,} {noun}"),
            (
                "recall",
                f"{count / max(class_rows, 1):.1%}",
                f"{count:,} of the {class_rows:,} {noun} that are {name}",
            ),
            ("lift", f"{rules.lift[i]:.2f}", f"times as common as {name} is among all {noun}"),
        ]
        if rules.weight is not None:
            rows.append(("weight", f"{rules.weight[i]:+.3g}", "what a match adds to the vote"))
        if resampled:
            y = self._data.table.y[self.covered_rows(i).positions]
            right, matched = int((y == label).sum()), int((y >= 0).sum())
            share = f"{right / matched:.1%}" if matched else "–"
            rows.append(("as read", share, f"{right:,} of the {matched:,} matching original rows are {name}"))
        note = ""
        if held_out := self._view.held_out:
            found, tested, confidence = held_out.cells(i)
            if confidence:
                rows.append(("held out", confidence, f"of {tested} matching test rows in a run are {name}"))
            if found:
                rows.append(("found", found, "of the folds found this rule too"))
            note = " ".join(held_out.notes)
        return Grid(("figure", "value", "meaning"), tuple(rows), frozenset({1}), rules.text(i), note)
