"""Prototype selection by clustering. Each function gives `k` distinct indices, or fewer if points repeat."""

from collections.abc import Iterator

import numpy as np

from kimbal_dsl.core.cancellation import raise_if_cancelled
from kimbal_dsl.methods.neighbors.kmeans import cluster_centers, kmeans
from kimbal_dsl.methods.neighbors.nearest import kneighbors, paired_squared_distances
from kimbal_dsl.methods.neighbors.points import Points
from kimbal_dsl.methods.weighting import apportion

_MAX_MEDOID_CANDIDATES = 32  # Trying only so many members a round keeps a large cluster's cost linear.
_MAX_ITER = 20  # Rounds of K-medoids, which bounds its time where it converges slowly.
_TOLERANCE = 1e-3  # The relative fall in summed distance under which K-medoids stops.
_MAX_BLOCK_POINTS = 2000  # The most points that Ward's method clusters at once, as it holds all their pairs.
_MAX_CLUSTERS_AT_ONCE = 2000
_MAX_BLOCK_CLUSTERS = 500


def kmeans_prototypes(points: Points, k: int, rng: np.random.Generator) -> np.ndarray:
    """The member nearest the center of each K-means cluster.

    Its cost is points × clusters, so many clusters are shared among compact blocks, by their sizes.
    """
    if k <= _MAX_CLUSTERS_AT_ONCE:
        labels, squared_distances, _ = kmeans(points, k, rng)
        return _argmin_by_label(labels, squared_distances)
    max_size, chosen = len(points) * _MAX_BLOCK_CLUSTERS // k, []
    blocks = list(_compact_blocks(points, np.arange(len(points)), max_size, rng))
    for rows, share in zip(blocks, apportion(k, np.array([len(rows) for rows in blocks])), strict=True):
        if share:
            chosen.append(rows.take(kmeans_prototypes(points.take(rows), int(share), rng)))
    return np.concatenate(chosen)


def kmedoids_prototypes(points: Points, k: int, rng: np.random.Generator) -> np.ndarray:
    """Alternating K-medoids: each medoid gives way to the member with the least summed distance.

    A round tries only the members nearest the medoid.
    """
    medoids, previous_cost = kmeans_prototypes(points, k, rng), np.inf
    for _ in range(_MAX_ITER):
        labels, squared_distances = (array[:, 0] for array in kneighbors(points, points.take(medoids), 1))
        cost = np.sqrt(squared_distances).sum()
        if cost >= previous_cost * (1 - _TOLERANCE):
            break
        previous_cost, members = cost, np.lexsort((squared_distances, labels))
        _, starts, sizes = np.unique(labels.take(members), return_index=True, return_counts=True)
        cluster = np.arange(len(sizes)).repeat(sizes)
        costs = np.full((min(_MAX_MEDOID_CANDIDATES, sizes.max()), len(sizes)), np.inf)
        for rank, candidate_costs in enumerate(costs):
            has_candidate = (sizes > rank).take(cluster)
            member_clusters = cluster[has_candidate]
            candidates = members.take(starts.take(member_clusters) + rank)
            to_candidate = paired_squared_distances(points, members[has_candidate], points, candidates)
            sums = np.bincount(member_clusters, np.sqrt(to_candidate), len(sizes))
            np.copyto(candidate_costs, sums, where=sizes > rank)
        medoids = members.take(starts + costs.argmin(0))
    return medoids


def ward_prototypes(points: Points, k: int, rng: np.random.Generator) -> np.ndarray:
    """The member nearest the center of each cluster of Ward's agglomerative clustering.

    Each block is clustered apart; the cheapest merges of all blocks are applied until `k` clusters remain.
    """
    from scipy.cluster.hierarchy import linkage

    size, merges, heights = len(points), [], []
    n_nodes = size
    for rows in _compact_blocks(points, np.arange(size), _MAX_BLOCK_POINTS, rng):
        raise_if_cancelled()
        if len(rows) > 1:
            block, (first, second) = points.take(rows), np.triu_indices(len(rows), 1)
            tree = linkage(np.sqrt(paired_squared_distances(block, first, block, second)), "ward")
            merges.append(np.append(rows, n_nodes + np.arange(len(tree))).take(tree[:, :2].astype(np.int64)))
            heights.append(tree[:, 2])
            n_nodes += len(tree)
    applied = np.concatenate(heights).argsort(kind="stable")[: size - k]
    root = np.arange(n_nodes)
    root[np.concatenate(merges)[applied]] = size + applied[:, None]
    # Pointer jumping, until each point names the root of its cluster.
    while not np.array_equal(ancestor := root.take(root), root):
        root = ancestor
    labels = np.unique(root[:size], return_inverse=True)[1]
    centers = cluster_centers(points, labels, labels.max() + 1)
    chosen = _argmin_by_label(labels, paired_squared_distances(points, np.arange(size), centers, labels))
    # With more blocks than clusters, the blocks' own prototypes are merged in turn.
    return chosen.take(ward_prototypes(points.take(chosen), k, rng)) if len(chosen) > k else chosen


def _compact_blocks(
    points: Points, rows: np.ndarray, max_size: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Bisecting K-means: split `rows` into compact groups of `max_size` or fewer."""
    if len(rows) <= max_size:
        yield rows
        return
    in_second = kmeans(points.take(rows), 2, rng).labels > 0
    # With repeated rows or a few outliers, peeling them off could take long, so halve instead.
    if not 0.01 < in_second.mean() < 0.99:
        in_second = np.isin(np.arange(len(rows)), points.take(rows).kd_tree.order[: len(rows) // 2])
    yield from _compact_blocks(points, rows[in_second], max_size, rng)
    yield from _compact_blocks(points, rows[~in_second], max_size, rng)


def _argmin_by_label(labels: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each label, the first index at which `values` is least."""
    order = np.lexsort((values, labels))
    return order[np.diff(labels.take(order), prepend=-1) > 0]
