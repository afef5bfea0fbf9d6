"""What discretizing gives: candidate conditions for a miner, or bins for a classifier."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from kimbal_dsl.core.serialization import require, require_array, stored
from kimbal_dsl.methods.model import Transform
from kimbal_dsl.rules.conditions import ABOVE, AT_MOST, BETWEEN, EQUAL, Conditions, number_text
from kimbal_dsl.table import Column, Schema, Table

BINS, SIDES, VALUES = "bins", "sides", "values"
_FEW_CATEGORIES = 16
_MOSTLY_EMPTY = 0.85


@dataclass(frozen=True, eq=False)
class Items:
    """A table with rising `points` for each numeric column, and None for each categorical one.

    By `style`, the conditions are the BINS between the points, both SIDES of each point, or the VALUES
    themselves. Each category is a condition in every style.
    """

    table: Table
    points: Sequence[np.ndarray | None]
    style: str = BINS

    @cached_property
    def conditions(self) -> Conditions:
        """Every candidate, in column and value order."""
        return self.common(0)

    def common(self, rows: int) -> Conditions:
        """The candidates, less most of those that match under this many rows."""
        tests = [np.empty((0, 4))]
        for column, points in enumerate(self.points):
            if points is None or self.style == VALUES:
                values = self._values(column, rows)
                found = np.zeros((len(values), 4))
                found[:, 1], found[:, 2] = EQUAL, values
            elif len(points) == 0:
                continue
            elif self.style == SIDES:
                found = np.zeros((2 * len(points), 4))
                found[:, 1], found[:, 2] = np.repeat([AT_MOST, ABOVE], len(points)), np.tile(points, 2)
            else:
                found = np.zeros((len(points) + 1, 4))
                found[1:, 1], found[1:, 2], found[1:-1, 3] = BETWEEN, points, points[1:]
                found[0, 1], found[0, 2], found[-1, 1] = AT_MOST, points[0], ABOVE
            found[:, 0] = column
            tests.append(found)
        return Conditions.from_rows(np.concatenate(tests))

    def as_transform(self) -> Transform:
        """Each numeric column as a categorical one, whose categories are its bins."""
        schema, exact = self.table.schema, self.style == VALUES
        points = tuple(
            self._values(column, 0) if exact and found is not None else found
            for column, found in enumerate(self.points)
        )
        columns = tuple(
            column if found is None else Column(column.name, _bin_names(found, exact))
            for column, found in zip(schema.columns, points, strict=True)
        )
        return Binning(replace(schema, columns=columns), points, exact)

    @cached_property
    def _cells(self) -> Sequence[np.ndarray]:
        """Each column's cells; of a mostly empty table, only the known ones."""
        X, width = self.table.X, self.table.X.shape[1]
        if np.isnan(sample := X[:: len(X) // 20 + 1]).sum() <= _MOSTLY_EMPTY * sample.size:
            return list(X.T)
        known = np.flatnonzero(X == X)
        column = (known % width).astype(np.min_scalar_type(width))
        return np.split(
            X.take(known[column.argsort(kind="stable")]), np.bincount(column, None, width).cumsum()
        )

    def _values(self, column: int, rows: int) -> np.ndarray:
        levels = self.table.schema.levels[column]
        if 0 < levels <= _FEW_CATEGORIES:
            return np.arange(levels)
        cells = self._cells[column].copy()
        cells.sort()
        ends = cells[max(rows - 1, 0) :]
        firsts = cells[: len(ends)]
        begins_run = firsts == ends  # Of enough rows, and not of missing cells.
        begins_run[1:] &= firsts[1:] != firsts[:-1]
        values = firsts[begins_run]
        return values[values >= 0] if levels else values


def bin_positions(X: np.ndarray, points: Sequence[np.ndarray | None], exact: bool = False) -> np.ndarray:
    """Each number's bin or, if `exact`, its place among its column's points or else -1."""
    binned = np.array(X, np.float64, order="C")
    for cells, own in zip(binned.T, points, strict=True):
        if own is not None:
            codes = own.searchsorted(cells)
            cells[:] = np.where(np.append(own, np.nan)[codes] == cells, codes, -1) if exact else codes
    binned[np.isnan(X)] = np.nan
    return binned


def _bin_names(points: np.ndarray, exact: bool) -> tuple[str, ...]:
    texts = [number_text(point) for point in points]
    if exact:
        return tuple(texts)
    if not texts:
        return ("any",)
    return (f"up to {texts[0]}", *(f"({low}, {high}]" for low, high in pairwise(texts)), f"over {texts[-1]}")


@stored("binning")
@dataclass(frozen=True, eq=False)
class Binning(Transform):
    """Numbers as the positions of their bins, or, if `exact`, of their values among `points`."""

    schema: Schema
    points: tuple[np.ndarray | None, ...]
    exact: bool

    def apply(self, X: np.ndarray) -> np.ndarray:
        return bin_positions(X, self.points, self.exact)

    def check(self) -> None:
        require(isinstance(self.schema, Schema) and len(self.points) == len(self.schema.columns), "bins")
        for points, column in zip(self.points, self.schema.columns, strict=True):
            if points is not None:
                require_array(points, np.float64, (None,), "bins")
                require(len(column.categories or ()) == len(points) + (not self.exact), "bins")

    def check_input(self, schema: Schema) -> None:
        require(len(schema.columns) == len(self.points), "binned columns")
        for points, before, after in zip(self.points, schema.columns, self.schema.columns, strict=True):
            require(before == after if points is None else before.categories is None, "binned columns")
