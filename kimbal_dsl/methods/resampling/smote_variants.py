"""Borderline-SMOTE, ADASYN and Safe-Level-SMOTE, which place new rows by where the other classes lie."""

from typing import Annotated

import numpy as np

from kimbal_dsl.core.params import Count
from kimbal_dsl.methods.declare import Context, method
from kimbal_dsl.methods.neighbors.nearest import kneighbors_excluding_self
from kimbal_dsl.methods.neighbors.points import MetricSpace, Points
from kimbal_dsl.methods.resampling.sampling_strategy import Ratio, oversampling_targets
from kimbal_dsl.methods.resampling.smote import NeighborCount, same_class_neighbors, smote_pairs
from kimbal_dsl.methods.resampling.synthesis import Pairs, interpolate, sample_evenly
from kimbal_dsl.methods.weighting import apportion
from kimbal_dsl.table import Table


@method("resample", example="resample borderline(k=5, m=10)")
def borderline(
    table: Table,
    context: Context,
    *,
    k: NeighborCount = 5,
    m: Annotated[int, Count("How many neighbours say if a row is on the border", least=2, most=1000)] = 10,
    ratio: Ratio = 1.0,
) -> Table:
    """Apply SMOTE only from the rows on the border of their class (Borderline-SMOTE1, Han et al. 2005).

    A row is on the border if at least half of its `m` nearest rows, but not all, are of other classes.
    Our choices: `m` stays below the size of the class, and a class with no such row gets plain SMOTE.
    """
    space, batches = MetricSpace(table), []
    for rows, n_new, other_share in _targets_with_shares(table, space, ratio, m):
        in_danger = np.flatnonzero((other_share >= 0.5) & (other_share < 1))
        seeds = None
        if len(in_danger):
            seeds = sample_evenly(in_danger, n_new, context)
        else:
            _note_fallback(table, rows, "is on the border", context)
        batches.append(smote_pairs(table, space, rows, n_new, k, context, seeds))
    return interpolate(table, batches, context)


@method("resample", example="resample adasyn(k=5)")
def adasyn(table: Table, context: Context, *, k: NeighborCount = 5, ratio: Ratio = 1.0) -> Table:
    """Apply SMOTE most from the rows that have most neighbours of other classes (He et al. 2008).

    It spends its rows on the hardest cases, mislabelled ones among them. Our choices: the shares are
    rounded so that the class reaches its size exactly, and a class with no such neighbour gets plain SMOTE.
    """
    space, batches = MetricSpace(table), []
    for rows, n_new, other_share in _targets_with_shares(table, space, ratio, k):
        seeds = None
        if other_share.any():
            order = context.rng.permutation(len(rows))  # So that rounding favours no place in the table.
            seeds = order.repeat(apportion(n_new, other_share.take(order)))
        else:
            _note_fallback(table, rows, "has a neighbour of another class", context)
        batches.append(smote_pairs(table, space, rows, n_new, k, context, seeds))
    return interpolate(table, batches, context)


@method("resample", example="resample safe_level(k=5)")
def safe_level(table: Table, context: Context, *, k: NeighborCount = 5, ratio: Ratio = 1.0) -> Table:
    """Apply SMOTE with each new row nearer the safer of its parents (Bunkhumpornpat et al. 2009).

    A row's safe level is the share of its `k` nearest rows that are of its class. A pair with one level of 0
    gives a copy of the other row, and a pair with two gives nothing.

    Our choices: pairs are drawn until the class reaches its size, a new row lies on the line between its
    parents, and a class with no safe row gets plain SMOTE.
    """
    space, batches = MetricSpace(table), []
    for rows, n_new, other_share in _targets_with_shares(table, space, ratio, k):
        level = 1 - other_share
        if not level.any():
            _note_fallback(table, rows, "has a neighbour of its own class", context)
            batches.append(smote_pairs(table, space, rows, n_new, k, context))
            continue
        neighbors = same_class_neighbors(table, space, rows, k, context)
        drawn = sample_evenly(np.flatnonzero(level[:, None] + level.take(neighbors)), n_new, context)
        parents = np.stack([drawn // neighbors.shape[1], neighbors.take(drawn)])
        safer, other = np.where(level.take(parents[0]) >= level.take(parents[1]), parents, parents[::-1])
        max_gap = level.take(other) / level.take(safer)
        partners = rows.take(np.where(max_gap > 0, other, safer))
        batches.append(Pairs(rows.take(safer), partners, max_gap * context.rng.random(n_new)))
    return interpolate(table, batches, context)


def _targets_with_shares(
    table: Table, space: MetricSpace, ratio: float, k: int
) -> list[tuple[np.ndarray, int, np.ndarray]]:
    """`oversampling_targets`, each with its `_other_class_share`. The scaled rows are freed on return."""
    points, targets = space.points(), oversampling_targets(table, ratio)
    return [(rows, n_new, _other_class_share(table, points, rows, k)) for rows, n_new in targets]


def _other_class_share(table: Table, points: Points, rows: np.ndarray, k: int) -> np.ndarray:
    """For each of `rows`, the share of its `k` nearest rows that are of another class."""
    k = min(k, max(len(rows) - 1, 1))  # Or a tiny class would seem surrounded, however far off it lay.
    return (table.y.take(kneighbors_excluding_self(points, k, rows).rows) != table.y[rows[0]]).mean(1)


def _note_fallback(table: Table, rows: np.ndarray, condition: str, context: Context) -> None:
    """Tell the user that a class got plain SMOTE, because none of its `rows` meets `condition`."""
    name = table.schema.classes[table.y[rows[0]]]
    context.note(f"No row of `{name}` {condition}, so the sampler fell back to SMOTE.")
