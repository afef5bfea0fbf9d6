"""Synthetic samples by interpolation between pairs of rows, for SMOTE and its variants."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kimbal_dsl.core.kernel import kernel
from kimbal_dsl.methods.declare import Context
from kimbal_dsl.methods.preprocessing.ordinal import round_ordinal_cells
from kimbal_dsl.table import COPIED, SYNTHETIC, Table


class Pairs(NamedTuple):
    """The parents of synthetic rows: row i is `seed + gap * (partner - seed)`, and has the seed's class."""

    seeds: np.ndarray
    partners: np.ndarray
    gaps: np.ndarray


def interpolate(table: Table, batches: Sequence[Pairs], context: Context) -> Table:
    """The table followed by a new row for each pair; these are counted in the facts.

    A category comes from the nearer parent, or from the seed if the partner is of another class. A cell that
    one parent lacks comes from the nearer too, so cells are missing as often as they were. A row that is its
    own partner is copied. An ordered category is interpolated, then rounded to the nearest one.

    A new row has its seed's weight.
    `origin` names rows of the data set, so for a parent that an earlier stage made, it names that one's seed.
    """
    context.facts["rows_made"] = n_new = sum(len(batch.seeds) for batch in batches)
    if not n_new:
        return table
    seeds, partners, gaps = (np.concatenate(arrays) for arrays in zip(*batches, strict=True))
    X, y, origin = (
        np.empty((len(table) + n_new, *array.shape[1:]), array.dtype)
        for array in (table.X, table.y, table.origin)
    )
    X[: len(table)], y[: len(table)], origin[: len(table)] = table.X, table.y, table.origin
    _fill_synthetic_rows(
        X[: len(table)], X[len(table) :], y, origin, table.schema.categorical, seeds, partners, gaps
    )
    weight = None if table.weight is None else np.append(table.weight, table.weight[seeds])
    return round_ordinal_cells(Table(X, y, table.schema, origin, weight))


@kernel(allocates=False)
def _fill_synthetic_rows(
    X: np.ndarray,
    X_new: np.ndarray,
    y: np.ndarray,
    origin: np.ndarray,
    categorical: np.ndarray,
    seeds: np.ndarray,
    partners: np.ndarray,
    gaps: np.ndarray,
) -> None:
    """Write a row of `X_new` for each pair, and its class and origin at the end of `y` and `origin`."""
    for i in range(len(seeds)):
        row, seed, partner, gap = len(y) - len(seeds) + i, seeds[i], partners[i], gaps[i]
        from_partner = (gap > 0.5) & (y[partner] == y[seed])
        for j in range(len(categorical)):
            start, end = X[seed, j], X[partner, j]
            interpolated = start + gap * (end - start)
            inherited = end if from_partner else start
            X_new[i, j] = interpolated if (abs(interpolated) < np.inf) & (not categorical[j]) else inherited
        y[row] = y[seed]
        origin[row, 0] = SYNTHETIC if (seed != partner) | (origin[seed, 0] == SYNTHETIC) else COPIED
        origin[row, 1] = origin[seed, 1]
        origin[row, 2] = origin[partner, 1] if seed != partner else origin[seed, 2]


def sample_evenly(rows: np.ndarray, size: int, context: Context) -> np.ndarray:
    """Draw `size` of the rows in a random order, each as often as the others, give or take one."""
    return np.tile(context.rng.permutation(rows), math.ceil(size / len(rows)))[:size]
