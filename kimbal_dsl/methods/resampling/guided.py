"""SMOTE's variants that look at the other classes to decide where the new rows go."""

from typing import Annotated

import numpy as np

from kimbal_dsl.core.params import Count
from kimbal_dsl.methods.declare import Context, method
from kimbal_dsl.methods.neighbors.nearest import nearest_others
from kimbal_dsl.methods.neighbors.points import Points, Space
from kimbal_dsl.methods.resampling.quotas import Ratio, shortfalls
from kimbal_dsl.methods.resampling.smote import NeighbourCount, classmates, smote_pairs
from kimbal_dsl.methods.resampling.synthesis import Pairs, apportion, in_turn, interpolate
from kimbal_dsl.table import Table


@method("resample", example="resample borderline(k=5, m=10)")
def borderline(
    table: Table,
    context: Context,
    *,
    k: NeighbourCount = 5,
    m: Annotated[int, Count("How many neighbours say if a row is on the border", least=2, most=1000)] = 10,
    ratio: Ratio = 1.0,
) -> Table:
    """Apply SMOTE only from the rows on the border of their class (Borderline-SMOTE1, Han et al. 2005).

    A row is on the border if at least half of its `m` nearest rows, but not all, are of other classes.
    Our choices: `m` stays below the size of the class, and a class with no such row gets plain SMOTE.
    """
    space, batches = Space(table), []
    points = space.points()
    for rows, wanted in shortfalls(table, ratio):
        foreign = _foreign_share(table, points, rows, m)
        border = np.flatnonzero((foreign >= 0.5) & (foreign < 1))
        seeds = in_turn(border, wanted, context) if len(border) else None
        if seeds is None:
            _note_fallback(table, rows, "is on the border", context)
        batches.append(smote_pairs(table, space, rows, wanted, k, context, seeds))
    return interpolate(table, batches, context)


@method("resample", example="resample adasyn(k=5)")
def adasyn(table: Table, context: Context, *, k: NeighbourCount = 5, ratio: Ratio = 1.0) -> Table:
    """Apply SMOTE most from the rows that have most neighbours of other classes (He et al. 2008).

    It spends its rows on the hardest cases, mislabelled ones among them. Our choices: the shares are
    rounded so that the class reaches its size exactly, and a class with no such neighbour gets plain SMOTE.
    """
    space, batches = Space(table), []
    points = space.points()
    for rows, wanted in shortfalls(table, ratio):
        foreign, seeds = _foreign_share(table, points, rows, k), None
        if foreign.any():
            order = context.rng.permutation(len(rows))  # So that rounding favours no place in the table.
            seeds = order.repeat(apportion(wanted, foreign.take(order)))
        else:
            _note_fallback(table, rows, "has a neighbour of another class", context)
        batches.append(smote_pairs(table, space, rows, wanted, k, context, seeds))
    return interpolate(table, batches, context)


@method("resample", example="resample safe_level(k=5)")
def safe_level(table: Table, context: Context, *, k: NeighbourCount = 5, ratio: Ratio = 1.0) -> Table:
    """Apply SMOTE with each new row nearer the safer of its parents (Bunkhumpornpat et al. 2009).

    A row's safe level is the share of its `k` nearest rows that are of its class. A pair with one level of 0
    gives a copy of the other row, and a pair with two gives nothing.

    Our choices: pairs are drawn until the class reaches its size, a new row lies on the line between its
    parents, and a class with no safe row gets plain SMOTE.
    """
    space, batches = Space(table), []
    points = space.points()
    for rows, wanted in shortfalls(table, ratio):
        level = 1 - _foreign_share(table, points, rows, k)
        if not level.any():
            _note_fallback(table, rows, "has a neighbour of its own class", context)
            batches.append(smote_pairs(table, space, rows, wanted, k, context))
            continue
        near = classmates(table, space, rows, k, context)
        drawn = in_turn(np.flatnonzero(level[:, None] + level.take(near)), wanted, context)
        ends = np.stack([drawn // near.shape[1], near.take(drawn)])
        safer, other = np.where(level.take(ends[0]) >= level.take(ends[1]), ends, ends[::-1])
        reach = level.take(other) / level.take(safer)
        partners = rows.take(np.where(reach > 0, other, safer))
        batches.append(Pairs(rows.take(safer), partners, reach * context.rng.random(wanted)))
    return interpolate(table, batches, context)


def _foreign_share(table: Table, points: Points, rows: np.ndarray, k: int) -> np.ndarray:
    """For each of `rows`, the share of its `k` nearest rows that are of another class."""
    k = min(k, max(len(rows) - 1, 1))  # Or a tiny class would seem surrounded, however far off it lay.
    return (table.y.take(nearest_others(points, k, rows).rows) != table.y[rows[0]]).mean(1)


def _note_fallback(table: Table, rows: np.ndarray, lack: str, context: Context) -> None:
    name = table.schema.classes[table.y[rows[0]]]
    context.note(f"No row of `{name}` {lack}, so the sampler fell back to SMOTE.")
