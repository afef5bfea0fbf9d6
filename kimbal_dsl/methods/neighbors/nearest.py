"""Exact k-nearest-neighbor search, by brute force or a k-d tree."""

from typing import NamedTuple

import numpy as np

from kimbal_dsl.core.cancellation import raise_if_cancelled
from kimbal_dsl.methods.neighbors.kernels import (
    allocate_search_buffers,
    brute_force_search,
    kd_tree_search,
    paired_distances_kernel,
)
from kimbal_dsl.methods.neighbors.points import Points
from kimbal_dsl.methods.neighbors.simd import SIMD_WIDTH

# Among this few references, putting the queries in tree order costs more than it saves.
_MAX_UNORDERED_REFERENCES = 512
_MAX_BRUTE_FORCE_REFERENCES = 8  # So few references are scanned, however many the queries.
# Values to compare. A run of only such small searches never compiles the tree's kernels.
_MAX_BRUTE_FORCE_COMPARISONS = 100_000
# With so many columns, and no more queries than that, a tree costs more to build than it saves.
_MIN_SCANNED_COLUMNS = 50
_ALL_LEAVES = 2**62
_COMPARISONS_PER_CALL = 2**34  # Ctrl-C waits for one call.


class Neighbors(NamedTuple):
    """Indices into the references and squared distances, both queries × k, the nearest first."""

    rows: np.ndarray
    squared_distances: np.ndarray


def kneighbors(
    queries: Points,
    references: Points,
    k: int,
    exclude: np.ndarray | None = None,
    max_leaves: int = _ALL_LEAVES,
) -> Neighbors:
    """Each query's `k` nearest references, or all of them where there are fewer.

    The search is exact, and of equally near references the earlier comes first. `exclude` gives each
    query's own index among the references, which is then passed over, or -1. A search cut short after
    `max_leaves` of the tree gives upper bounds on the distances, which may be infinite.
    """
    k = max(0, min(k, len(references) - int(exclude is not None and exclude.max(initial=0) >= 0)))
    neighbors = Neighbors(np.zeros((len(queries), k), np.int64), np.full((len(queries), k), np.inf))
    if not neighbors.rows.size:
        return neighbors
    excluded = np.full(len(queries), -1, np.int64) if exclude is None else exclude.astype(np.int64)
    n_complete, n_numeric = references.n_complete, references.n_numeric
    n_comparisons = len(queries) * references.values.size
    if len(references) <= _MAX_BRUTE_FORCE_REFERENCES or n_comparisons <= _MAX_BRUTE_FORCE_COMPARISONS:
        brute_force_search(queries.values, excluded, references.values, n_complete, n_numeric, *neighbors)
        return neighbors
    is_scan = _MIN_SCANNED_COLUMNS <= references.values.shape[1] >= len(queries) and max_leaves == _ALL_LEAVES
    is_unordered = is_scan or len(references) <= _MAX_UNORDERED_REFERENCES
    order = np.arange(len(queries)) if is_unordered else queries.kd_tree.order
    kd_tree = references.single_leaf if is_scan else references.kd_tree
    step = SIMD_WIDTH * (1 + _COMPARISONS_PER_CALL // (SIMD_WIDTH * references.values.size + 1))
    quantizer = kd_tree.quantizer
    index = (
        references.values,
        *kd_tree[:-1],
        quantizer.n_steps**-2.0,
        quantizer.max_error,
        n_complete,
        n_numeric,
    )
    buffers = allocate_search_buffers(kd_tree)
    for start in range(0, len(order), step):
        raise_if_cancelled()
        batch = order[start : start + step]
        codes = quantizer.encode(queries.values, batch)
        kd_tree_search(queries.values, batch, codes, excluded, *index, max_leaves, *buffers, *neighbors)
    return neighbors


def kneighbors_excluding_self(points: Points, k: int, rows: np.ndarray | None = None) -> Neighbors:
    """The `k` nearest other points of each point, or only of those at `rows`."""
    if rows is None:
        return kneighbors(points, points, k, np.arange(len(points)))
    return kneighbors(points.take(rows), points, k, rows)


def paired_squared_distances(
    points: Points, rows: np.ndarray, others: Points, other_rows: np.ndarray
) -> np.ndarray:
    """The squared distance from `points` at `rows[i]` to `others` at `other_rows[i]`, for each i."""
    squared_distances = np.empty(len(rows))
    rows, other_rows = (np.ascontiguousarray(indices, np.int64) for indices in (rows, other_rows))
    paired_distances_kernel(
        points.values, rows, others.values, other_rows, points.n_complete, points.n_numeric, squared_distances
    )
    return squared_distances


class NeighborCache:
    """A lazy cache of each point's `n_cached` nearest neighbors, which answers queries within any subset."""

    def __init__(self, points: Points, n_cached: int) -> None:
        self._points, self._n_cached = points, n_cached
        self._cache = np.full((len(points), min(n_cached, len(points) - 1)), -1)

    def kneighbors_in_subset(self, allowed: np.ndarray, rows: np.ndarray, k: int) -> np.ndarray:
        """Indices, as rows × k, of the nearest other points in the mask `allowed`, which must hold `k`.

        A row with too few allowed neighbors in the cache gets a new search.
        """
        uncached = rows[self._cache[rows, 0] < 0]
        self._cache[uncached] = kneighbors_excluding_self(self._points, self._n_cached, uncached).rows
        cached = self._cache.take(rows, 0)
        usable = allowed.take(cached)
        ranks = usable.cumsum(1, np.int16)
        enough = ranks[:, -1] >= k
        neighbors = np.empty((len(rows), k), np.int64)
        neighbors[enough] = cached[usable & (ranks <= k) & enough[:, None]].reshape(-1, k)
        unresolved = rows[~enough]
        if len(unresolved):
            members = np.flatnonzero(allowed)
            exclude = np.where(allowed.take(unresolved), members.searchsorted(unresolved), -1)
            searched = kneighbors(self._points.take(unresolved), self._points.take(members), k, exclude)
            neighbors[~enough] = members.take(searched.rows)
        return neighbors
