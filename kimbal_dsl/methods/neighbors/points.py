"""Rows placed in the space where distances are measured.

The squared distance between two rows adds, over the columns that both have, the squared difference of
min-max scaled numbers and 1 for each unequal category. The sum is then scaled up to the whole number of
columns, or a row with many missing cells would be everybody's neighbour. Constant columns are left out of
that scaling. Rows that share no column are as far apart as rows can be.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kimbal_dsl.core.kernel import kernel
from kimbal_dsl.methods.neighbors.kernels import Boxes, build_boxes
from kimbal_dsl.table import Table


@dataclass(frozen=True, eq=False)
class Points:
    """Scaled rows, with their columns reordered so that each kind is searched by its own loop.

    The first `numeric` columns are numbers, of which the first `complete` have no missing cell; the rest
    are categories. Only points that come from one Space can be compared.
    """

    cells: np.ndarray
    complete: int
    numeric: int

    def __len__(self) -> int:
        return len(self.cells)

    def take(self, rows: np.ndarray) -> "Points":
        """The points at these positions."""
        return self.at(self.cells.take(rows, 0))

    def at(self, cells: np.ndarray) -> "Points":
        """Other points of the same space, such as the centres of clusters."""
        return Points(cells, self.complete, self.numeric)

    @cached_property
    def boxes(self) -> Boxes:
        return build_boxes(self.cells)


class Space:
    """The scales of one table's columns."""

    def __init__(self, table: Table) -> None:
        self._X = np.require(table.X, np.float64, ["C", "W"])
        categorical = table.schema.categorical
        low, high = np.full(len(categorical), np.inf), np.full(len(categorical), -np.inf)
        gaps = np.zeros(len(categorical))
        _survey(self._X, low, high, gaps)
        low, high = low / 2, high / 2  # Halves, so that no difference overflows.
        self._low = np.where(categorical, 0.0, low)
        self._span = np.where(categorical | (high <= low), 0.5, high - low)
        self._kinds = np.where(categorical, 2, gaps > 0)
        if gaps.any() and (high > low).any():
            self._kinds[high <= low] = 3

    def scaled(self, rows: np.ndarray | None = None) -> np.ndarray:
        """The table's rows, or only those at these positions, with each number between 0 and 1."""
        rows = np.arange(len(self._X)) if rows is None else np.ascontiguousarray(rows, np.int64)
        cells = np.empty((len(rows), len(self._low)))
        _scale(self._X, rows, self._low, self._span, cells)
        return cells

    def points(self, rows: np.ndarray | None = None) -> Points:
        """The same rows, ready to be searched."""
        cells = self.scaled(rows)
        complete, gappy, named, _ = np.bincount(self._kinds, minlength=4).tolist()
        if complete < len(self._kinds):
            cells = cells.take(self._kinds.argsort(kind="stable")[: complete + gappy + named], 1)
        return Points(cells, complete, complete + gappy)


@kernel
def _survey(X: np.ndarray, low: np.ndarray, high: np.ndarray, gaps: np.ndarray) -> None:
    for row in range(len(X)):
        for j in range(len(low)):
            value = X[row, j]
            low[j] = value if value < low[j] else low[j]
            high[j] = value if value > high[j] else high[j]
            gaps[j] += 0.0 if value == value else 1.0


@kernel
def _scale(X: np.ndarray, rows: np.ndarray, low: np.ndarray, span: np.ndarray, cells: np.ndarray) -> None:
    for i in range(len(rows)):
        row = rows[i]
        for j in range(len(low)):
            cells[i, j] = (X[row, j] / 2 - low[j]) / span[j]
