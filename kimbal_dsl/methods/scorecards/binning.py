"""A table's cells as the small codes that the search works on, and its tests back as conditions."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from kimbal_dsl.methods.preprocessing.cut_points import short_cut
from kimbal_dsl.methods.preprocessing.items import VALUES, Items
from kimbal_dsl.rules.conditions import ABOVE, AT_MOST, BETWEEN, EQUAL, MISSING, NOT_EQUAL
from kimbal_dsl.rules.table import starts_of
from kimbal_dsl.table import Table

_BINS, _MOST_VALUES = 32, 1000


@dataclass(frozen=True, eq=False)
class Coding:
    """Each column's rising `points`: thresholds where it is `ordered`, else the values that may be named.

    Code 0 is a missing cell. Code i is the bin that ends at point i - 1, or that value itself. The last
    code is the top bin, or any other value.
    """

    points: list[np.ndarray]
    ordered: np.ndarray

    @classmethod
    def of(cls, given: Table | Items, sample: np.ndarray) -> Self:
        """The thresholds of `discretize` if it ran, else quantiles of the rows in `sample`."""
        if isinstance(given, Items):
            table, cuts = given.table, given.points
            ordered = ~table.schema.categorical & (given.style != VALUES)
        else:
            table, cuts, ordered = given, None, ~given.schema.categorical
        points = []
        for column, cells in enumerate(np.sort(table.X[sample].T)):
            known = cells[: cells.searchsorted(np.nan)]
            if not ordered[column]:
                values, counts = np.unique(known, return_counts=True)
                points.append(np.sort(values[np.argsort(-counts, kind="stable")[:_MOST_VALUES]]))
            else:
                points.append(_quantiles(known) if cuts is None else np.asarray(cuts[column]))
        return cls(points, ordered)

    def take(self, columns: np.ndarray) -> Self:
        return type(self)([self.points[at] for at in columns], self.ordered[columns])

    @cached_property
    def starts(self) -> np.ndarray:
        """Where each column's codes begin when all are laid end to end."""
        return starts_of(np.array([len(points) + 2 for points in self.points]))

    def codes(self, X: np.ndarray) -> np.ndarray:
        """Columns × rows."""
        codes = np.empty(X.shape[::-1], np.int16)
        for column, (points, cells) in enumerate(zip(self.points, X.T, strict=True)):
            found = points.searchsorted(cells)
            if not self.ordered[column]:
                found[np.append(points, np.nan)[found] != cells] = len(points)
            codes[column] = (found + 1) * (cells == cells)
        return codes

    def conditions(self, rule: np.ndarray) -> list[tuple[float, ...]]:
        """A rule's tests in column order, with two that bound one column joined."""
        joined: list[tuple[float, ...]] = []
        for column, operator, value in sorted(self._condition(test) for test in rule if test[0] >= 0):
            if operator == ABOVE and joined and joined[-1][:2] == (column, AT_MOST):
                joined[-1] = (column, BETWEEN, value, joined[-1][2])
            else:
                joined.append((column, operator, value))
        return joined

    def _condition(self, test: np.ndarray) -> tuple[int, int, float]:
        column, low, high, skip = test.tolist()
        points = self.points[column]
        if high == 0:
            return column, MISSING, 0.0
        if not self.ordered[column]:
            return (column, EQUAL, points[low - 1]) if skip < 0 else (column, NOT_EQUAL, points[skip - 1])
        return (column, AT_MOST, points[high - 1]) if low == 1 else (column, ABOVE, points[low - 2])


def _quantiles(cells: np.ndarray) -> np.ndarray:
    changes = np.flatnonzero(cells[1:] != cells[:-1]) + 1
    if len(changes) > _BINS:
        wanted = np.arange(1, _BINS) * len(cells) / _BINS
        changes = np.unique(changes[changes.searchsorted(wanted).clip(max=len(changes) - 1)])
    return np.array(list(map(short_cut, cells[changes - 1].tolist(), cells[changes].tolist())))
