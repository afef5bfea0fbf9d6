"""Each fold's top rules and test rows, kept to give the final fit's rules held-out metrics."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from kimbal_dsl.core.serialization import require, require_array, stored
from kimbal_dsl.rules.conditions import Conditions
from kimbal_dsl.rules.table import RuleTable, offsets_from_lengths
from kimbal_dsl.table import Schema, Table

# How many of the final rules get held-out metrics. A fold keeps twice as many, so that slipping a few ranks
# does not lose one.
MAX_EVALUATED_RULES = 500


def top_rules_per_class(rules: RuleTable, n_rules: int) -> np.ndarray:
    """Positions of each class's top-ranked rules: an equal share of `n_rules`, but at least a 25th of it."""
    per_class = max(n_rules // len(rules.totals), n_rules // 25)
    top = [np.flatnonzero(rules.label == label)[:per_class] for label in range(len(rules.totals))]
    return np.sort(np.concatenate(top))


@dataclass(frozen=True, eq=False)
class FoldRules:
    """A fold's top rules, laid out as in a RuleTable, on the columns of the data as it was read."""

    conditions: Conditions
    starts: np.ndarray
    items: np.ndarray
    label: np.ndarray


def extract_fold_rules(rules: RuleTable, schema: Schema) -> FoldRules | None:
    """Extract a fold's top rules, or None if they are on columns that the fold made and no other fit has."""
    if len(rules) > 2 * MAX_EVALUATED_RULES:
        rules = rules.take(top_rules_per_class(rules, 2 * MAX_EVALUATED_RULES))
    conditions, starts, items = rules.compact_conditions()
    if rules.schema is not schema:
        column_index = {column: index for index, column in enumerate(schema.columns)}
        if not all(column in column_index for column in rules.schema.columns):
            return None
        positions = np.array([column_index[column] for column in rules.schema.columns], np.int32)
        conditions = replace(conditions, column=positions[conditions.column])
    return FoldRules(conditions, starts, items, rules.label)


@stored("tested-rules")
@dataclass(frozen=True, eq=False)
class CrossValidatedRules:
    """Every fold's rules and test rows, concatenated.

    `bounds` (n_folds + 1, 3) says where each fold's conditions, rules and rows begin. `runs` is the number of
    repeats, and `test` holds the rows of a separate test file.
    """

    conditions: Conditions
    starts: np.ndarray
    items: np.ndarray
    label: np.ndarray
    rows: np.ndarray
    bounds: np.ndarray
    runs: int
    test: Table | None

    @classmethod
    def of(cls, folds: Sequence[tuple[FoldRules, np.ndarray]], runs: int, test: Table | None) -> Self:
        """Concatenate each fold's (rules, test rows)."""
        sizes = [(0, 0, 0), *((len(fold.conditions), len(fold.label), len(rows)) for fold, rows in folds)]
        return cls(
            Conditions.concatenate([fold.conditions for fold, _ in folds]),
            offsets_from_lengths(np.concatenate([np.diff(fold.starts) for fold, _ in folds])),
            np.concatenate([fold.items for fold, _ in folds]),
            np.concatenate([fold.label for fold, _ in folds]),
            np.concatenate([rows for _, rows in folds]),
            np.cumsum(sizes, 0, np.int64),
            runs,
            test,
        )

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def fold(self, index: int) -> tuple[FoldRules, np.ndarray]:
        """One fold's rules and test rows."""
        (condition, rule, row), (condition_end, rule_end, row_end) = self.bounds[index : index + 2]
        starts = self.starts[rule : rule_end + 1]
        conditions = self.conditions.take(np.arange(condition, condition_end))
        items = self.items[starts[0] : starts[-1]]
        return FoldRules(conditions, starts - starts[0], items, self.label[rule:rule_end]), self.rows[
            row:row_end
        ]

    def check(self) -> None:
        require(isinstance(self.conditions, Conditions) and isinstance(self.test, Table | None), "fold rules")
        require(isinstance(self.runs, int) and self.runs > 0, "runs")
        for numbers in (self.items, self.label, self.rows):
            require_array(numbers, np.int32, (None,), "fold rules")
            require((numbers >= 0).all(), "fold rules")
        require_array(self.starts, np.int64, (len(self.label) + 1,), "rule bounds")
        require_array(self.bounds, np.int64, (None, 3), "fold bounds")
        sizes = len(self.conditions), len(self.label), len(self.rows)
        for bounds, last in ((self.starts, len(self.items)), (self.bounds, sizes)):
            rising = (bounds[1:] >= bounds[:-1]).all()
            require(rising and not bounds[0].any() and (bounds[-1] == last).all(), "bounds")
        n_conditions = np.repeat(np.diff(self.bounds[:, 0]), np.diff(self.starts[self.bounds[:, 1]]))
        require((self.items < n_conditions).all(), "rule conditions")
