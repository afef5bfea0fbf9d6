"""SMOTE: new rows between neighbours of one class."""

from typing import Annotated

import numpy as np

from kimbal_dsl.core.params import Count
from kimbal_dsl.core.text import counted
from kimbal_dsl.methods.declare import Context, method
from kimbal_dsl.methods.neighbors.nearest import nearest_others
from kimbal_dsl.methods.neighbors.points import Space
from kimbal_dsl.methods.resampling.quotas import Ratio, shortfalls
from kimbal_dsl.methods.resampling.synthesis import Pairs, in_turn, interpolate
from kimbal_dsl.table import Table

NeighbourCount = Annotated[int, Count("How many nearest rows of its class a row may pair with", most=1000)]


@method("resample", example="resample smote(k=5)")
def smote(table: Table, context: Context, *, k: NeighbourCount = 5, ratio: Ratio = 1.0) -> Table:
    """Grow each class to the size of the largest, with new rows on the lines between its neighbours.

    Distances use min-max scaled numbers, count 1 for each unequal category, and skip missing cells. A new
    row takes its categories from the nearer of its two parents. A small class uses the neighbours that it
    has, and a class of one row is copied.
    """
    space = Space(table)
    batches = [
        smote_pairs(table, space, rows, wanted, k, context) for rows, wanted in shortfalls(table, ratio)
    ]
    return interpolate(table, batches, context)


def smote_pairs(
    table: Table,
    space: Space,
    rows: np.ndarray,
    wanted: int,
    k: int,
    context: Context,
    seeds: np.ndarray | None = None,
) -> Pairs:
    """`wanted` pairs, each one of `rows`, which share a class, and one of its `k` nearest among them.

    `seeds` gives each pair's first row, as a position in `rows`; without it, all serve equally often.
    """
    if seeds is None:
        seeds = in_turn(np.arange(len(rows)), wanted, context)
    used = np.bincount(seeds, minlength=len(rows)) > 0
    near = classmates(table, space, rows, k, context, None if used.all() else np.flatnonzero(used))
    places = (used.cumsum() - 1).take(seeds) * near.shape[1] + context.rng.integers(
        near.shape[1], size=wanted
    )
    return Pairs(rows.take(seeds), rows.take(near.take(places)), context.rng.random(wanted))


def classmates(
    table: Table, space: Space, rows: np.ndarray, k: int, context: Context, asked: np.ndarray | None = None
) -> np.ndarray:
    """The `k` nearest among `rows` of each of them, or of those at `asked`. A lone row is its own."""
    name = table.schema.classes[table.y[rows[0]]]
    if len(rows) == 1:
        context.note(f"Class `{name}` has one training row, so it was copied.")
        return np.zeros((1, 1), np.int64)
    if len(rows) <= k:
        fewer = counted(len(rows) - 1, "neighbour")
        context.note(f"Class `{name}` has few rows, so SMOTE used {fewer} instead of {k}.")
    return nearest_others(space.points(rows), k, asked).rows
