"""Rows placed in the space where distances are measured.

The squared distance between two rows adds, over the columns that both have, the squared difference of
min-max scaled numbers and 1 for each unequal category. The sum is then scaled up to the whole number of
columns, or a row with many missing cells would be everybody's neighbour. Rows that share no column are as
far apart as rows can be.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from kimbal_dsl.data.table import Table
from kimbal_dsl.methods.space.search import Boxes, build_boxes


@dataclass(frozen=True, eq=False)
class Points:
    """Scaled rows, with their columns reordered so that each kind is searched by its own loop.

    The first `numeric` columns are numbers, of which the first `complete` have no missing cell; the rest
    are categories. Only points that descend from one call of `of` can be compared.
    """

    cells: np.ndarray
    complete: int
    numeric: int

    @classmethod
    def of(cls, table: Table) -> Self:
        X, categorical = table.X, table.schema.categorical
        low, high = X.min(0, initial=np.inf), X.max(0, initial=-np.inf)
        gaps = np.isnan(low)
        if gaps.any():
            low, high = np.fmin.reduce(X), np.fmax.reduce(X)
        low, high = low / 2, high / 2  # Halves, so that no difference overflows.
        cells = X / 2
        cells -= np.where(categorical, 0.0, low)
        cells /= np.where(categorical | ~(high > low), 0.5, high - low)
        kind = np.where(categorical, 2, gaps)
        if kind.any():
            cells = cells.take(kind.argsort(kind="stable"), 1)
        return cls(cells, int(np.count_nonzero(kind == 0)), int(np.count_nonzero(kind < 2)))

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
