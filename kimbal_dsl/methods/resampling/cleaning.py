"""Samplers that remove rows by their neighbours' classes."""

from typing import Annotated

import numpy as np

from kimbal_dsl.core.params import Choice, Count
from kimbal_dsl.methods.declare import Context, method
from kimbal_dsl.methods.neighbors.nearest import nearest, nearest_others
from kimbal_dsl.methods.neighbors.points import Points, Space
from kimbal_dsl.methods.resampling.filtering import commonest, sparing_classes, without
from kimbal_dsl.table import Table

Clean = Annotated[str, Choice("Which classes lose rows: all but the smallest, or all", ("larger", "all"))]
Voters = Annotated[int, Count("How many neighbours judge a row", most=1000)]

_SCREENED_ROWS, _SCREENED_SHARE, _ROWS_A_LEAF = 4000, 0.8, 2000
_LISTED = 8


@method("resample", example="resample tomek(clean=all)")
def tomek(table: Table, context: Context, *, clean: Clean = "larger") -> Table:
    """Remove the rows in Tomek links: two rows of different classes that are each other's nearest.

    It tidies the border and does not balance the classes. The smallest class is spared unless all are of
    one size, so `resample smote | resample tomek` cleans every class. No class is emptied.
    """
    points, linked = Space(table).points(), np.zeros(len(table), np.bool_)
    # One end of every link lies outside the largest class.
    ends = np.flatnonzero(table.y != table.class_counts.argmax())
    others = nearest_others(points, 1, ends).rows.ravel()
    foreign = table.y.take(others) != table.y.take(ends)
    ends, others = ends[foreign], others[foreign]
    mutual = nearest_others(points, 1, others).rows.ravel() == ends
    linked[ends[mutual]] = linked[others[mutual]] = True
    return _cleaned(table, linked & _cleanable(table, clean), context)


@method("resample", example="resample enn(k=3, agree=most)")
def enn(
    table: Table,
    context: Context,
    *,
    k: Voters = 3,
    agree: Annotated[str, Choice("How many neighbours must share a row's class", ("all", "most"))] = "all",
    clean: Clean = "larger",
) -> Table:
    """Remove the rows whose nearest neighbours are of other classes (edited nearest neighbours).

    `agree=all` is imbalanced-learn's default. `agree=most` is Wilson's rule (1972), and removes less: a row
    stays if its class is the commonest among its neighbours. Classes are spared as by `tomek`.
    """
    return _cleaned(table, _edited(table, Space(table).points(), _cleanable(table, clean), k, agree), context)


@method("resample", example="resample ncl(k=3)")
def ncl(table: Table, context: Context, *, k: Voters = 3) -> Table:
    """Clean as `enn(agree=most)` does, and also remove the neighbours of outvoted rare rows.

    This is the neighbourhood cleaning rule (Laurikkala 2001). As in imbalanced-learn, a row of the smallest
    class counts as one of its own `k` voters. Classes are spared as by `tomek`.
    """
    points, cleanable = Space(table).points(), _cleanable(table, "larger")
    removed = _edited(table, points, cleanable, k, "most")
    rare = np.flatnonzero(~cleanable)
    near = nearest_others(points, k, rare).rows
    outvoted = commonest(table.y.take(np.column_stack([rare, near[:, : k - 1]]))) != table.y.take(rare)
    removed[near[outvoted]] = True
    return _cleaned(table, removed & cleanable, context)


@method("resample")
def cnn(table: Table, context: Context, *, clean: Clean = "larger") -> Table:
    """Keep only the rows that a nearest-neighbour rule needs (condensed nearest neighbours, Hart 1968).

    The rows of a class are taken in random order, and one is kept if a row of another class is nearer to it
    than all those kept so far. What stays is the border and the noise; the class may end up the smaller.
    Classes are spared as by `tomek`.
    """
    points, removed = Space(table).points(), _cleanable(table, clean)
    for label in np.unique(table.y[removed]):
        rows = context.rng.permutation(np.flatnonzero(table.y == label))
        own = points.take(rows)
        rival = nearest(own, points.take(np.flatnonzero(table.y != label)), 1).squared.min(1, initial=np.inf)
        removed[rows.take(_condensed(own, rival))] = False
    return without(table, removed, context)


def _condensed(points: Points, rival: np.ndarray) -> np.ndarray:
    """Hart's choice, many points at a time. A point is covered by a kept one within its `rival` distance."""
    waiting, kept, size = np.arange(len(points)), [], _LISTED
    while len(waiting):
        batch = waiting[:size]
        near = nearest_others(points.take(batch), _LISTED)
        covers = near.squared <= rival.take(batch)[:, None]
        # A point waits if an earlier one of the batch covers it, or might do so beyond the end of its list.
        earlier = near.rows < np.arange(len(batch))[:, None]
        waits = np.logical_or((covers & earlier).any(1), covers.all(1))
        waits[0] = False
        kept.append(batch[~waits])
        waiting = np.concatenate([batch[waits], waiting[size:]])
        waiting = waiting[
            nearest(points.take(waiting), points.take(kept[-1]), 1).squared[:, 0] > rival[waiting]
        ]
        size = _LISTED + 2 * len(kept[-1])
    return np.concatenate(kept)


def _edited(table: Table, points: Points, judged: np.ndarray, k: int, agree: str) -> np.ndarray:
    """The mask of the `judged` rows whose neighbours go against them."""
    rows = np.flatnonzero(judged & ~_safe(table, points, k, k if agree == "all" else k // 2 + 1))
    votes, own = table.y.take(nearest_others(points, k, rows).rows), table.y.take(rows)
    against = np.zeros(len(table), np.bool_)
    if votes.size:
        against[rows] = (votes != own[:, None]).any(1) if agree == "all" else commonest(votes) != own
    return against


def _safe(table: Table, points: Points, k: int, friends: int) -> np.ndarray:
    """A mask of rows that surely have so many `friends` of their class among their `k` nearest.

    Most rows of a dominant class are proved so by a search of the few other rows and a glance around them.
    """
    safe, dominant = np.zeros(len(table), np.bool_), table.y == table.class_counts.argmax()
    rows = np.flatnonzero(dominant)
    if max(_SCREENED_ROWS, _SCREENED_SHARE * len(table)) <= len(rows) < len(table):
        own = points.take(rows)
        rival = nearest(own, points.take(np.flatnonzero(~dominant)), k - friends + 1).squared[:, -1]
        glance = nearest(own, own, friends, np.arange(len(rows)), leaves=4 + len(rows) // _ROWS_A_LEAF)
        safe[rows] = glance.squared[:, -1] < rival
    return safe


def _cleanable(table: Table, clean: str) -> np.ndarray:
    """The mask of the rows that may be removed."""
    sizes = table.class_counts.take(table.y)
    return (sizes > sizes.min()) | (clean == "all" or sizes.min() == sizes.max())


def _cleaned(table: Table, removed: np.ndarray, context: Context) -> Table:
    return without(table, sparing_classes(table, np.arange(len(table)), removed, context), context)
