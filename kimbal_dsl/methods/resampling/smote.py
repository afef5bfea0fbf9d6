"""SMOTE: new rows between neighbours of one class."""

from collections.abc import Iterator
from typing import Annotated

import numpy as np

from kimbal_dsl.core.params import Count
from kimbal_dsl.core.text import counted
from kimbal_dsl.data.table import Table
from kimbal_dsl.methods.declare import Context, method
from kimbal_dsl.methods.resampling.synthesis import Pairs, interpolate
from kimbal_dsl.methods.space.neighbours import nearest_others
from kimbal_dsl.methods.space.points import Space

NeighbourCount = Annotated[int, Count("How many nearest rows of its class a row may pair with", most=1000)]


@method("resample", example="resample smote(k=5)")
def smote(table: Table, context: Context, *, k: NeighbourCount = 5) -> Table:
    """Grow each class to the size of the largest, with new rows on the lines between its neighbours.

    Distances use min-max scaled numbers, count 1 for each unequal category, and skip missing cells. A new
    row takes its categories from the nearer of its two parents. A small class uses the neighbours that it
    has, and a class of one row is copied.
    """
    space = Space(table)
    batches = [smote_pairs(table, space, rows, wanted, k, context) for rows, wanted in shortfalls(table)]
    return interpolate(table, batches, context)


def shortfalls(table: Table) -> Iterator[tuple[np.ndarray, int]]:
    """For each class that has rows but is not the largest: those rows, and how many more it needs."""
    counts = table.class_counts.tolist()
    largest = max(counts)
    for label, count in enumerate(counts):
        if 0 < count < largest:
            yield np.flatnonzero(table.y == label), largest - count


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
    rng, name = context.rng, table.schema.classes[table.y[rows[0]]]
    if seeds is None:
        seeds = np.resize(rng.permutation(len(rows)), wanted)
    partners = seeds
    if len(rows) == 1:
        context.note(f"Class `{name}` has one training row, so it was copied.")
    else:
        if len(rows) <= k:
            fewer = counted(len(rows) - 1, "neighbour")
            context.note(f"Class `{name}` has few rows, so SMOTE used {fewer} instead of {k}.")
        used = np.bincount(seeds, minlength=len(rows)) > 0
        near = nearest_others(space.points(rows), k, None if used.all() else np.flatnonzero(used)).rows
        partners = near[(used.cumsum() - 1).take(seeds), rng.integers(near.shape[1], size=wanted)]
    return Pairs(rows.take(seeds), rows.take(partners), rng.random(wanted))
