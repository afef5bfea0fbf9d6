"""The `discretize` methods."""

import math
from collections.abc import Iterator
from typing import Annotated

import numpy as np

from kimbal_dsl.core.params import Count
from kimbal_dsl.methods.declare import Context, method
from kimbal_dsl.methods.preprocessing.cut_points import (
    cuts_at,
    entropy_positions,
    quantile_positions,
    width_cuts,
)
from kimbal_dsl.methods.preprocessing.items import BINS, SIDES, VALUES, Items
from kimbal_dsl.table import Table

Bins = Annotated[int, Count("How many bins each numeric column is cut into.", least=2, most=1000)]


# `auto` wants bins that can reach the usual `minsup`, and enough columns to make rules from.
_LEAST_BIN, _LEAST_COLUMNS = 0.1, 4


def _sorted_columns(table: Table) -> Iterator[tuple[int, np.ndarray]]:
    """Each numeric column's position, and its known cells in rising order."""
    for column in np.flatnonzero(~table.schema.categorical).tolist():
        cells = table.X[:, column].copy()
        cells.sort()
        yield column, cells[: cells.searchsorted(np.nan)] if math.isnan(cells[-1]) else cells


def _labelled_columns(table: Table) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """The same with the cells' classes, which take a slower sort."""
    for column in np.flatnonzero(~table.schema.categorical).tolist():
        cells = np.ascontiguousarray(table.X[:, column])
        order = cells.argsort()
        cells = cells[order]
        known = cells.searchsorted(np.nan)
        yield column, cells[:known], table.y[order[:known]]


def _items(table: Table, cuts: dict[int, np.ndarray], style: str = BINS) -> Items:
    return Items(table, [cuts.get(column) for column in range(len(table.schema.columns))], style)


def _quantiles(table: Table, bins: int) -> dict[int, np.ndarray]:
    return {
        column: cuts_at(cells, quantile_positions(cells, bins)) for column, cells in _sorted_columns(table)
    }


@method("discretize")
def auto(table: Table, context: Context) -> Items:
    """Cut each numeric column where the classes change, into bins large enough to make rules from.

    This is `mdlp` with two changes of ours. A bin holds at least a tenth of the rows, or half as many as
    the rarest class if that is fewer, unless the column has no such cut. And where fewer than four columns
    would be left, the most telling of the others are cut once, to make up four.
    """
    totals, cuts, spare = table.class_counts, {}, []
    least = max(int(min(_LEAST_BIN * len(table), totals[totals > 0].min() / 2)), 1)
    for column, cells, labels in _labelled_columns(table):
        positions, best, saved = entropy_positions(cells, labels, len(totals), least)
        if len(positions) == 0:
            positions = entropy_positions(cells, labels, len(totals), 1)[0]
        if len(positions) == 0 and best:
            spare.append((-saved, column, cuts_at(cells, [best])))
        cuts[column] = cuts_at(cells, positions)
    usable = len(table.schema.columns) - sum(len(points) == 0 for points in cuts.values())
    for _, column, points in sorted(spare)[: max(_LEAST_COLUMNS - usable, 0)]:
        cuts[column] = points
    return _items(table, cuts)


@method("discretize")
def mdlp(table: Table, context: Context) -> Items:
    """Cut each numeric column into bins by Fayyad and Irani's entropy method.

    A cut stays only if it saves more bits than it takes to describe, so a column that says little about
    the class gets no cut and appears in no rule.
    """
    cuts = {
        column: cuts_at(cells, entropy_positions(cells, labels, len(table.class_counts), 1)[0])
        for column, cells, labels in _labelled_columns(table)
    }
    return _items(table, cuts)


@method("discretize", example="discretize quantile(bins=4)")
def quantile(table: Table, context: Context, *, bins: Bins = 5) -> Items:
    """Cut each numeric column into bins that hold equally many rows.

    Equal values stay together, so a column with many ties gets fewer bins.
    """
    return _items(table, _quantiles(table, bins))


@method("discretize", example="discretize width(bins=4)")
def width(table: Table, context: Context, *, bins: Bins = 5) -> Items:
    """Cut each numeric column's range into bins of equal width.

    An edge moves by up to a twentieth of a bin to get a shorter number, but never past a training row.
    """
    return _items(table, {column: width_cuts(cells, bins) for column, cells in _sorted_columns(table)})


@method("discretize", example="discretize thresholds(bins=4)")
def thresholds(table: Table, context: Context, *, bins: Bins = 5) -> Items:
    """Offer both `<=` and `>` at each numeric column's quantiles.

    These conditions overlap, so a rule can take any number of bins from either end of a column. They give
    many more rules than `quantile` does; on a wide table, set `maxlen`.
    """
    return _items(table, _quantiles(table, bins), SIDES)


@method("discretize")
def none(table: Table, context: Context) -> Items:
    """Make every distinct value a condition of its own.

    This suits codes and small whole numbers. A measurement rarely repeats, and so rarely reaches `minsup`.
    Before a tree, it leaves the numbers as they are.
    """
    return Items(table, [None if named else np.empty(0) for named in table.schema.categorical], VALUES)
