"""Cleaning undersamplers, which remove rows by their neighbors' classes: Tomek links, ENN, NCL and CNN."""

from typing import Annotated

import numpy as np

from kimbal_dsl.core.cancellation import raise_if_cancelled
from kimbal_dsl.core.params import Choice, Count
from kimbal_dsl.methods.declare import Context, method
from kimbal_dsl.methods.neighbors.nearest import kneighbors, kneighbors_excluding_self
from kimbal_dsl.methods.neighbors.points import MetricSpace, Points
from kimbal_dsl.methods.resampling.filtering import drop_rows, keep_classes_nonempty, majority_vote
from kimbal_dsl.table import Table

Clean = Annotated[str, Choice("Which classes lose rows: all but the smallest, or all", ("larger", "all"))]
VoterCount = Annotated[int, Count("How many neighbours judge a row", most=1000)]

# These change only the speed. ENN screens a majority class of at least this size and share of the table.
_MIN_SCREENED_ROWS = 4000
_MIN_SCREENED_SHARE = 0.8
_ROWS_PER_SCREENED_LEAF = 2000  # The screening visits one more k-d tree leaf for each so many rows.

_CONDENSING_NEIGHBORS = 8  # CNN checks so many for each point of a batch; also the smallest batch.


@method("resample", example="resample tomek(clean=all)")
def tomek(table: Table, context: Context, *, clean: Clean = "larger") -> Table:
    """Remove the rows in Tomek links: two rows of different classes that are each other's nearest.

    It tidies the border and does not balance the classes. The smallest class is spared unless all are of
    one size, so `resample smote | resample tomek` cleans every class. No class is emptied.
    """
    points, linked = MetricSpace(table).points(), np.zeros(len(table), np.bool_)
    # One end of every link lies outside the largest class.
    ends = np.flatnonzero(table.y != table.class_counts.argmax())
    others = kneighbors_excluding_self(points, 1, ends).rows.ravel()
    other_class = table.y.take(others) != table.y.take(ends)
    ends, others = ends[other_class], others[other_class]
    mutual = kneighbors_excluding_self(points, 1, others).rows.ravel() == ends
    linked[ends[mutual]] = linked[others[mutual]] = True
    return _remove_sparing_classes(table, linked & _removable_mask(table, clean), context)


@method("resample", example="resample enn(k=3, agree=most)")
def enn(
    table: Table,
    context: Context,
    *,
    k: VoterCount = 3,
    agree: Annotated[str, Choice("How many neighbours must share a row's class", ("all", "most"))] = "all",
    clean: Clean = "larger",
) -> Table:
    """Remove the rows whose nearest neighbours are of other classes (edited nearest neighbours).

    `agree=all` is imbalanced-learn's default. `agree=most` is Wilson's rule (1972), and removes less: a row
    stays if its class is the commonest among its neighbours. Classes are spared as by `tomek`.
    """
    removed = _enn_mask(table, MetricSpace(table).points(), _removable_mask(table, clean), k, agree)
    return _remove_sparing_classes(table, removed, context)


@method("resample", example="resample ncl(k=3)")
def ncl(table: Table, context: Context, *, k: VoterCount = 3) -> Table:
    """Clean as `enn(agree=most)` does, and also remove the neighbours of outvoted rare rows.

    This is the neighbourhood cleaning rule (Laurikkala 2001). As in imbalanced-learn, a row of the smallest
    class counts as one of its own `k` voters. Classes are spared as by `tomek`.
    """
    points, removable = MetricSpace(table).points(), _removable_mask(table, "larger")
    removed = _enn_mask(table, points, removable, k, "most")
    rare = np.flatnonzero(~removable)
    neighbors = kneighbors_excluding_self(points, k, rare).rows
    outvoted = majority_vote(table.y.take(np.column_stack([rare, neighbors[:, : k - 1]]))) != table.y.take(
        rare
    )
    removed[neighbors[outvoted]] = True
    return _remove_sparing_classes(table, removed & removable, context)


@method("resample")
def cnn(table: Table, context: Context, *, clean: Clean = "larger") -> Table:
    """Keep only the rows that a nearest-neighbour rule needs (condensed nearest neighbours, Hart 1968).

    The rows of a class are taken in random order, and one is kept if a row of another class is nearer to it
    than all those kept so far. What stays is the border and the noise; the class may end up the smaller.
    Classes are spared as by `tomek`.
    """
    points, removed = MetricSpace(table).points(), _removable_mask(table, clean)
    for label in np.unique(table.y[removed]):
        rows = context.rng.permutation(np.flatnonzero(table.y == label))
        members, enemies = points.take(rows), points.take(np.flatnonzero(table.y != label))
        enemy_distances = kneighbors(members, enemies, 1).squared_distances.min(1, initial=np.inf)
        removed[rows.take(_condense(members, enemy_distances))] = False
    return drop_rows(table, removed, context)


def _condense(points: Points, enemy_distances: np.ndarray) -> np.ndarray:
    """Hart's condensing of one class, in batches: the indices of the points to keep.

    A point is covered, and so dropped, if a kept one is within its squared distance to the nearest enemy,
    a row of another class.
    """
    pending, kept, size = np.arange(len(points)), [], _CONDENSING_NEIGHBORS
    while len(pending):
        raise_if_cancelled()
        batch = pending[:size]
        neighbors = kneighbors_excluding_self(points.take(batch), _CONDENSING_NEIGHBORS)
        covers = neighbors.squared_distances <= enemy_distances.take(batch)[:, None]
        # A point waits if an earlier one of the batch covers it, or might do so beyond the end of its list.
        earlier = neighbors.rows < np.arange(len(batch))[:, None]
        deferred = np.logical_or((covers & earlier).any(1), covers.all(1))
        deferred[0] = False
        kept.append(batch[~deferred])
        pending = np.concatenate([batch[deferred], pending[size:]])
        to_kept = kneighbors(points.take(pending), points.take(kept[-1]), 1).squared_distances[:, 0]
        pending = pending[to_kept > enemy_distances[pending]]
        size = _CONDENSING_NEIGHBORS + 2 * len(kept[-1])
    return np.concatenate(kept)


def _enn_mask(table: Table, points: Points, candidates: np.ndarray, k: int, agree: str) -> np.ndarray:
    """Edited nearest neighbors: the mask of the `candidates` whose `k` neighbors go against their class."""
    min_agreeing = k if agree == "all" else k // 2 + 1
    rows = np.flatnonzero(candidates & ~_screen_safe_rows(table, points, k, min_agreeing))
    votes, labels = table.y.take(kneighbors_excluding_self(points, k, rows).rows), table.y.take(rows)
    disagrees = np.zeros(len(table), np.bool_)
    if votes.size:
        disagrees[rows] = (
            (votes != labels[:, None]).any(1) if agree == "all" else majority_vote(votes) != labels
        )
    return disagrees


def _screen_safe_rows(table: Table, points: Points, k: int, min_agreeing: int) -> np.ndarray:
    """A mask of rows that surely have `min_agreeing` rows of their class among their `k` nearest.

    It spares most rows of a large majority class the exact search: an exact search of the few other rows
    and an approximate one of their own class prove them safe.
    """
    safe, is_majority = np.zeros(len(table), np.bool_), table.y == table.class_counts.argmax()
    rows = np.flatnonzero(is_majority)
    if max(_MIN_SCREENED_ROWS, _MIN_SCREENED_SHARE * len(table)) <= len(rows) < len(table):
        members, enemies = points.take(rows), points.take(np.flatnonzero(~is_majority))
        enemy_distances = kneighbors(members, enemies, k - min_agreeing + 1).squared_distances[:, -1]
        max_leaves = 4 + len(rows) // _ROWS_PER_SCREENED_LEAF
        approximate = kneighbors(members, members, min_agreeing, np.arange(len(rows)), max_leaves)
        safe[rows] = approximate.squared_distances[:, -1] < enemy_distances
    return safe


def _removable_mask(table: Table, clean: str) -> np.ndarray:
    """The rows that may be removed: those outside the smallest class, unless `clean` is all or sizes tie."""
    sizes = table.class_counts.take(table.y)
    return (sizes > sizes.min()) | (clean == "all" or sizes.min() == sizes.max())


def _remove_sparing_classes(table: Table, removed: np.ndarray, context: Context) -> Table:
    """The table without the rows in the mask `removed`, except that no class is emptied."""
    return drop_rows(table, keep_classes_nonempty(table, np.arange(len(table)), removed, context), context)
