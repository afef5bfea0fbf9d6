"""The metric space of a table: min-max scaling, and a Euclidean-overlap distance that skips NaN.

The squared distance between two rows adds, over the columns that both have, the squared difference of
min-max scaled numbers and 1 for each unequal category. The sum is then scaled up to the whole number of
columns, or a row with many missing cells would be everybody's neighbor. Constant columns are left out of
that scaling. Rows that share no column are as far apart as rows can be.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kimbal_dsl.core.kernel import kernel
from kimbal_dsl.methods.neighbors.kernels import KDTree, build_kd_tree, build_single_leaf
from kimbal_dsl.table import Table

# The kinds of column, in the order that they have in `Points`.
_COMPLETE = 0
_INCOMPLETE = 1
_CATEGORICAL = 2
_CONSTANT = 3  # Left out.


@dataclass(frozen=True, eq=False)
class Points:
    """Scaled rows, with their columns reordered so that each kind is searched by its own loop.

    The first `n_numeric` columns are numbers, of which the first `n_complete` have no NaN; the rest
    are categories. Only points that come from one MetricSpace can be compared.
    """

    values: np.ndarray
    n_complete: int
    n_numeric: int

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: np.ndarray) -> "Points":
        """The points at these positions."""
        return self.with_values(self.values.take(rows, 0))

    def with_values(self, values: np.ndarray) -> "Points":
        """Other points of the same space, such as cluster centers."""
        return Points(values, self.n_complete, self.n_numeric)

    @cached_property
    def kd_tree(self) -> KDTree:
        return build_kd_tree(self.values, self.n_complete)

    @cached_property
    def single_leaf(self) -> KDTree:
        return build_single_leaf(self.values, self.n_complete)


class MetricSpace:
    """A min-max scaler fitted on one table, which gives that table's rows as `Points`."""

    def __init__(self, table: Table) -> None:
        self._X = np.require(table.X, np.float64, ["C", "W"])
        categorical = table.schema.categorical
        low, high = np.full(len(categorical), np.inf), np.full(len(categorical), -np.inf)
        n_missing = np.zeros(len(categorical))
        _column_statistics(self._X, low, high, n_missing)
        low, high = low / 2, high / 2  # Halves, so that no difference overflows.
        self._low = np.where(categorical, 0.0, low)
        self._span = np.where(categorical | (high <= low), 0.5, high - low)
        self._kinds = np.where(categorical, _CATEGORICAL, np.where(n_missing > 0, _INCOMPLETE, _COMPLETE))
        if n_missing.any() and (high > low).any():
            self._kinds[high <= low] = _CONSTANT

    def scaled(self, rows: np.ndarray | None = None) -> np.ndarray:
        """The table's rows, or only those at these positions, with each number between 0 and 1."""
        rows = np.arange(len(self._X)) if rows is None else np.ascontiguousarray(rows, np.int64)
        values = np.empty((len(rows), len(self._low)))
        _min_max_scale(self._X, rows, self._low, self._span, values)
        return values

    def points(self, rows: np.ndarray | None = None) -> Points:
        """The scaled rows, with their columns ordered by kind for the neighbor search."""
        values = self.scaled(rows)
        n_complete, n_incomplete, n_categorical, _ = np.bincount(self._kinds, minlength=4).tolist()
        if n_complete < len(self._kinds):
            columns = self._kinds.argsort(kind="stable")[: n_complete + n_incomplete + n_categorical]
            values = values.take(columns, 1)
        return Points(values, n_complete, n_complete + n_incomplete)


@kernel(allocates=False)
def _column_statistics(X: np.ndarray, low: np.ndarray, high: np.ndarray, n_missing: np.ndarray) -> None:
    """Update each column's minimum, maximum and count of NaN, in one pass."""
    for row in range(len(X)):
        for j in range(len(low)):
            value = X[row, j]
            low[j] = value if value < low[j] else low[j]
            high[j] = value if value > high[j] else high[j]
            n_missing[j] += 0.0 if value == value else 1.0


@kernel(allocates=False)
def _min_max_scale(
    X: np.ndarray, rows: np.ndarray, low: np.ndarray, span: np.ndarray, values: np.ndarray
) -> None:
    """Write the scaled `X[rows]` to `values`. `low` and `span` are halved, against overflow."""
    for i in range(len(rows)):
        row = rows[i]
        for j in range(len(low)):
            values[i, j] = (X[row, j] / 2 - low[j]) / span[j]
