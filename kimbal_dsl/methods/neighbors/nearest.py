"""The one neighbour search."""

from typing import NamedTuple

import numpy as np

from kimbal_dsl.methods.neighbors.kernels import measure_pairs, scan, scratch, search
from kimbal_dsl.methods.neighbors.points import Points
from kimbal_dsl.methods.neighbors.simd import LANES

_FEW = 512  # Among this few references, putting the queries in order costs more than it saves.
_HANDFUL = 8
_SMALL_JOB = 100_000  # Cells to compare. A run of only such searches never compiles the tree's kernels.
_ALL = 2**62
_CELLS_A_CALL = 2**34  # Ctrl-C waits for one call.


class Neighbours(NamedTuple):
    """For each query, positions among the references and squared distances, the nearest first."""

    rows: np.ndarray
    squared: np.ndarray


def nearest(
    queries: Points, references: Points, k: int, own: np.ndarray | None = None, leaves: int = _ALL
) -> Neighbours:
    """Each query's `k` nearest references, or all of them where there are fewer.

    The search is exact, and of equally near references the earlier comes first. `own` gives each query's
    own position among the references, which is then passed over, or -1. A search cut short after some
    `leaves` of the tree gives upper bounds on the distances, which may be infinite.
    """
    k = max(0, min(k, len(references) - int(own is not None and own.max(initial=0) >= 0)))
    found = Neighbours(np.zeros((len(queries), k), np.int64), np.full((len(queries), k), np.inf))
    if not found.rows.size:
        return found
    skipped = np.full(len(queries), -1, np.int64) if own is None else own.astype(np.int64)
    if len(references) <= _HANDFUL or len(queries) * references.cells.size <= _SMALL_JOB:
        scan(queries.cells, skipped, references.cells, references.complete, references.numeric, *found)
        return found
    order = queries.boxes.order if len(references) > _FEW else np.arange(len(queries))
    boxes = references.boxes
    step = LANES * (1 + _CELLS_A_CALL // (LANES * references.cells.size + 1))
    among = references.cells, *boxes, references.complete, references.numeric, leaves, *scratch(boxes)
    for start in range(0, len(order), step):
        search(queries.cells, order[start : start + step], skipped, *among, *found)
    return found


def nearest_others(points: Points, k: int, rows: np.ndarray | None = None) -> Neighbours:
    """The `k` nearest other points of each point, or only of those at `rows`."""
    if rows is None:
        return nearest(points, points, k, np.arange(len(points)))
    return nearest(points.take(rows), points, k, rows)


def squared_between(points: Points, rows: np.ndarray, among: Points, others: np.ndarray) -> np.ndarray:
    """The squared distance from each point at `rows` to the matching one of `among`, at `others`."""
    squared = np.empty(len(rows))
    rows, others = (np.ascontiguousarray(positions, np.int64) for positions in (rows, others))
    measure_pairs(points.cells, rows, among.cells, others, points.complete, points.numeric, squared)
    return squared


class NeighbourLists:
    """Points' nearest others, found once when first asked for, which give their neighbours in any subset."""

    def __init__(self, points: Points, listed: int) -> None:
        self._points, self._listed = points, listed
        self._lists = np.full((len(points), min(listed, len(points) - 1)), -1)

    def among(self, allowed: np.ndarray, rows: np.ndarray, k: int) -> np.ndarray:
        """The `k` nearest other points of each of `rows` in the mask `allowed`, which must hold so many."""
        new = rows[self._lists[rows, 0] < 0]
        self._lists[new] = nearest_others(self._points, self._listed, new).rows
        lists = self._lists.take(rows, 0)
        usable = allowed.take(lists)
        places = usable.cumsum(1, np.int16)
        enough = places[:, -1] >= k
        found = np.empty((len(rows), k), np.int64)
        found[enough] = lists[usable & (places <= k) & enough[:, None]].reshape(-1, k)
        if len(short := rows[~enough]):
            members = np.flatnonzero(allowed)
            own = np.where(allowed.take(short), members.searchsorted(short), -1)
            found[~enough] = members.take(
                nearest(self._points.take(short), self._points.take(members), k, own).rows
            )
        return found
