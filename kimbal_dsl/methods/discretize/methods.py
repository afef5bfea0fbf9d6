"""The `discretize` methods."""

from collections.abc import Callable
from typing import Annotated

import numpy as np

from kimbal_dsl.core.params import Count
from kimbal_dsl.data.table import Table
from kimbal_dsl.methods.declare import Context, method
from kimbal_dsl.methods.discretize.cuts import cuts_at, entropy_positions, quantile_positions, width_cuts
from kimbal_dsl.methods.discretize.items import BINS, SIDES, VALUES, Items

Bins = Annotated[int, Count("How many bins each numeric column is cut into.", least=2, most=1000)]


def cut_columns(
    table: Table, cut: Callable[[np.ndarray, np.ndarray], np.ndarray], style: str = BINS
) -> Items:
    """Items from `cut(cells, labels)`, which gets each numeric column's known cells in rising order."""
    points: list[np.ndarray | None] = [None] * len(table.schema.columns)
    for column in np.flatnonzero(~table.schema.categorical).tolist():
        cells = np.ascontiguousarray(table.X[:, column])
        order = cells.argsort()
        cells = cells[order]
        known = cells.searchsorted(np.nan)
        points[column] = cut(cells[:known], table.y[order[:known]])
    return Items(table, points, style)


@method("discretize")
def auto(table: Table, context: Context) -> Items:
    """Cut each numeric column where the classes change."""
    weights = np.ones(len(table.schema.classes))
    return cut_columns(table, lambda cells, y: cuts_at(cells, entropy_positions(cells, y, weights, 1)))


@method("discretize")
def mdlp(table: Table, context: Context) -> Items:
    """Cut each numeric column into bins by Fayyad and Irani's entropy method.

    A cut stays only if it saves more bits than it takes to describe, so a column that says little about
    the class gets no cut and appears in no rule.
    """
    weights = np.ones(len(table.schema.classes))
    return cut_columns(table, lambda cells, y: cuts_at(cells, entropy_positions(cells, y, weights, 0)))


@method("discretize", example="discretize quantile(bins=4)")
def quantile(table: Table, context: Context, *, bins: Bins = 5) -> Items:
    """Cut each numeric column into bins that hold equally many rows.

    Equal values stay together, so a column with many ties gets fewer bins.
    """
    return cut_columns(table, lambda cells, _: cuts_at(cells, quantile_positions(cells, bins)))


@method("discretize", example="discretize width(bins=4)")
def width(table: Table, context: Context, *, bins: Bins = 5) -> Items:
    """Cut each numeric column's range into bins of equal width.

    An edge moves by up to a twentieth of a bin to get a shorter number, but never past a training row.
    """
    return cut_columns(table, lambda cells, _: width_cuts(cells, bins))


@method("discretize", example="discretize thresholds(bins=4)")
def thresholds(table: Table, context: Context, *, bins: Bins = 5) -> Items:
    """Offer both `<=` and `>` at each numeric column's quantiles.

    These conditions overlap, so a rule can take any number of bins from either end of a column. They give
    many more rules than `quantile` does; on a wide table, set `maxlen`.
    """
    return cut_columns(table, lambda cells, _: cuts_at(cells, quantile_positions(cells, bins)), SIDES)


@method("discretize")
def none(table: Table, context: Context) -> Items:
    """Make every distinct value a condition of its own.

    This suits codes and small whole numbers. A measurement rarely repeats, and so rarely reaches `minsup`.
    """
    return Items(table, [None if named else np.empty(0) for named in table.schema.categorical], VALUES)
