"""A discretized table: items (candidate conditions) for a rule miner, or bins for a classifier."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from kimbal_dsl.core.serialization import require, require_array, stored
from kimbal_dsl.methods.model import Transform
from kimbal_dsl.rules.conditions import ABOVE, AT_MOST, BETWEEN, EQUAL, Conditions, ordinal_span, value_text
from kimbal_dsl.table import Column, Schema, Table

# How a numeric column becomes items.
BINS = "bins"  # One for each interval between cut points.
SIDES = "sides"  # `<=` and `>` at each cut point.
VALUES = "values"  # One for each distinct value.

_MAX_UNCOUNTED_CATEGORIES = 16  # With no more, all are offered, which spares a sort to count them.
_MOSTLY_EMPTY = 0.85  # The share of missing values above which only the others are gathered and sorted.


@dataclass(frozen=True, eq=False)
class Items:
    """A table with increasing `cut_points` for each numeric column, and None for each categorical one.

    `style` is BINS, SIDES or VALUES. Each category is an item in every style. `is_automatic` says that the
    user left the cuts to kimbal, so a later step may improve on them.
    """

    table: Table
    cut_points: Sequence[np.ndarray | None]
    style: str = BINS
    is_automatic: bool = False

    @cached_property
    def conditions(self) -> Conditions:
        """Every item, in column and value order."""
        return self.frequent_conditions(0)

    def frequent_conditions(self, min_count: int) -> Conditions:
        """The items that may be frequent: all that match `min_count` rows, and some that match fewer."""
        # A row of a block is the column, the operator, the value and the upper bound.
        blocks = [np.empty((0, 4))]
        for column, points in enumerate(self.cut_points):
            if points is None or self.style == VALUES:
                values = self._frequent_values(column, min_count)
                block = np.zeros((len(values), 4))
                block[:, 1], block[:, 2] = EQUAL, values
            elif len(points) == 0:
                continue
            elif self.style == SIDES:
                block = np.zeros((2 * len(points), 4))
                block[:, 1], block[:, 2] = np.repeat([AT_MOST, ABOVE], len(points)), np.tile(points, 2)
            else:
                block = np.zeros((len(points) + 1, 4))
                block[1:, 1], block[1:, 2], block[1:-1, 3] = BETWEEN, points, points[1:]
                block[0, 1], block[0, 2], block[-1, 1] = AT_MOST, points[0], ABOVE
            block[:, 0] = column
            blocks.append(block)
        return Conditions.from_rows(np.concatenate(blocks))

    def as_transform(self) -> Transform:
        """The discretizer that makes each numeric column categorical, with its bins as categories."""
        schema, exact = self.table.schema, self.style == VALUES
        points = tuple(
            self._frequent_values(column, 0) if exact and edges is not None else edges
            for column, edges in enumerate(self.cut_points)
        )
        columns = tuple(
            column if edges is None else _binned_column(column, edges, exact)
            for column, edges in zip(schema.columns, points, strict=True)
        )
        return Discretizer(replace(schema, columns=columns), points, exact)

    @cached_property
    def _column_values(self) -> Sequence[np.ndarray]:
        """Each column's values; of a mostly empty table, only those that are not missing."""
        X, width = self.table.X, self.table.X.shape[1]
        sample = X[:: len(X) // 20 + 1]
        if np.isnan(sample).sum() <= _MOSTLY_EMPTY * sample.size:
            return list(X.T)
        known = np.flatnonzero(X == X)
        column = (known % width).astype(np.min_scalar_type(width))
        by_column = X.take(known[column.argsort(kind="stable")])
        return np.split(by_column, np.bincount(column, minlength=width).cumsum())

    def _frequent_values(self, column: int, min_count: int) -> np.ndarray:
        """A column's sorted distinct values that occur `min_count` times, or all of its few categories."""
        levels = self.table.schema.levels[column]
        if 0 < levels <= _MAX_UNCOUNTED_CATEGORIES:
            return np.arange(levels)
        ordered = self._column_values[column].copy()
        ordered.sort()
        lasts = ordered[max(min_count - 1, 0) :]
        firsts = ordered[: len(lasts)]
        starts_run = firsts == lasts  # A run of at least `min_count` equal values; NaN equals nothing.
        starts_run[1:] &= firsts[1:] != firsts[:-1]
        values = firsts[starts_run]
        return values[values >= 0] if levels else values


def bin_indices(X: np.ndarray, cut_points: Sequence[np.ndarray | None], exact: bool = False) -> np.ndarray:
    """Ordinal encoding: x is in bin i of its column if `points[i - 1] < x <= points[i]`.

    If `exact`, x gets the index of the point that it equals, or -1. NaN stays, as do categorical columns.
    """
    binned = np.array(X, np.float64, order="C")
    for values, points in zip(binned.T, cut_points, strict=True):
        if points is not None:
            codes = points.searchsorted(values)
            values[:] = np.where(np.append(points, np.nan)[codes] == values, codes, -1) if exact else codes
    binned[np.isnan(X)] = np.nan
    return binned


def _binned_column(column: Column, points: np.ndarray, exact: bool) -> Column:
    """The same column with its bins as its categories."""
    return replace(column, categories=_bin_labels(column, points, exact), order=None, is_date=False)


def _bin_labels(column: Column, points: np.ndarray, exact: bool) -> tuple[str, ...]:
    texts = [value_text(column, point) for point in points.tolist()]
    if exact:
        return tuple(texts)
    if not texts:
        return ("any",)
    if (order := column.order) is not None:
        spans = (ordinal_span(order, *edges) for edges in pairwise([-np.inf, *points, np.inf]))
        return tuple(f"{order[s[0]]} to {order[s[-1]]}" if len(s) > 1 else order[s[0]] for s in spans)
    return (f"up to {texts[0]}", *(f"({low}, {high}]" for low, high in pairwise(texts)), f"over {texts[-1]}")


@stored("binning")
@dataclass(frozen=True, eq=False)
class Discretizer(Transform):
    """A fitted discretizer, which applies `bin_indices` with each column's `points`."""

    schema: Schema
    points: tuple[np.ndarray | None, ...]
    exact: bool

    def apply(self, X: np.ndarray) -> np.ndarray:
        return bin_indices(X, self.points, self.exact)

    def input_columns(self, outputs: list[int]) -> list[int]:
        return outputs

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
