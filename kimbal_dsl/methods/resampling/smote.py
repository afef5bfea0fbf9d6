"""SMOTE: synthetic rows between neighbors of one class."""

from typing import Annotated

import numpy as np

from kimbal_dsl.core.params import Count
from kimbal_dsl.core.text import pluralize
from kimbal_dsl.methods.declare import Context, method
from kimbal_dsl.methods.neighbors.nearest import kneighbors_excluding_self
from kimbal_dsl.methods.neighbors.points import MetricSpace
from kimbal_dsl.methods.resampling.sampling_strategy import Ratio, oversampling_targets
from kimbal_dsl.methods.resampling.synthesis import Pairs, interpolate, sample_evenly
from kimbal_dsl.methods.weighting import with_unit_class_means
from kimbal_dsl.table import Table

NeighborCount = Annotated[int, Count("How many nearest rows of its class a row may pair with", most=1000)]


@method("resample", example="resample smote(k=5)", takes_weights=True)
def smote(table: Table, context: Context, *, k: NeighborCount = 5, ratio: Ratio = 1.0) -> Table:
    """Grow each class to the size of the largest, with new rows on the lines between its neighbours.

    Distances use min-max scaled numbers, count 1 for each unequal category, and skip missing cells. A new
    row takes its categories from the nearer of its two parents. A small class uses the neighbours that it
    has, and a class of one row is copied.
    """
    space = MetricSpace(table)
    batches = [
        smote_pairs(table, space, rows, n_new, k, context)
        for rows, n_new in oversampling_targets(table, ratio)
    ]
    return with_unit_class_means(interpolate(table, batches, context))


def smote_pairs(
    table: Table,
    space: MetricSpace,
    rows: np.ndarray,
    n_new: int,
    k: int,
    context: Context,
    seeds: np.ndarray | None = None,
) -> Pairs:
    """SMOTE's draw of `n_new` pairs from `rows`, which share a class: a seed and one of its `k` nearest.

    `seeds` gives each pair's first row, as a position in `rows`; without it, all serve equally often.
    """
    if seeds is None:
        seeds = sample_evenly(np.arange(len(rows)), n_new, context)
    is_seed = np.bincount(seeds, minlength=len(rows)) > 0
    neighbors = same_class_neighbors(
        table, space, rows, k, context, None if is_seed.all() else np.flatnonzero(is_seed)
    )
    ranks = context.rng.integers(neighbors.shape[1], size=n_new)
    partners = neighbors.take((is_seed.cumsum() - 1).take(seeds) * neighbors.shape[1] + ranks)
    return Pairs(rows.take(seeds), rows.take(partners), context.rng.random(n_new))


def same_class_neighbors(
    table: Table,
    space: MetricSpace,
    rows: np.ndarray,
    k: int,
    context: Context,
    queries: np.ndarray | None = None,
) -> np.ndarray:
    """The `k` nearest among `rows` of each of them, or of those at `queries`, as indices into `rows`.

    A class of too few rows gets fewer neighbors and a note, and a lone row is its own neighbor.
    """
    name = table.schema.classes[table.y[rows[0]]]
    if len(rows) == 1:
        context.note(f"Class `{name}` has one training row, so it was copied.")
        return np.zeros((1, 1), np.int64)
    if len(rows) <= k:
        available = pluralize(len(rows) - 1, "neighbour")
        context.note(f"Class `{name}` has few rows, so SMOTE used {available} instead of {k}.")
    return kneighbors_excluding_self(space.points(rows), k, queries).rows
