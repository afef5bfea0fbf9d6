"""Ways to choose `k` points that stand for all. Each gives distinct positions: fewer, where points repeat."""

from collections.abc import Iterator

import numpy as np

from kimbal_dsl.methods.neighbors.kmeans import centres_of, kmeans
from kimbal_dsl.methods.neighbors.nearest import nearest, squared_between
from kimbal_dsl.methods.neighbors.points import Points

_CANDIDATES = 32
_MOST_ROUNDS = 20
_LEAST_GAIN = 1e-3
_BLOCK = 2000


def by_kmeans(points: Points, k: int, rng: np.random.Generator) -> np.ndarray:
    """The member nearest each centre."""
    labels, squared, _ = kmeans(points, k, rng)
    return _least_of_each(labels, squared)


def by_kmedoids(points: Points, k: int, rng: np.random.Generator) -> np.ndarray:
    """Alternating K-medoids: each medoid gives way to the member with the least summed distance.

    A round tries only the members nearest the medoid, so that a large cluster costs no square.
    """
    medoids, before = by_kmeans(points, k, rng), np.inf
    for _ in range(_MOST_ROUNDS):
        labels, squared = (found[:, 0] for found in nearest(points, points.take(medoids), 1))
        if (cost := np.sqrt(squared).sum()) >= before * (1 - _LEAST_GAIN):
            break
        before, members = cost, np.lexsort((squared, labels))
        _, starts, sizes = np.unique(labels.take(members), return_index=True, return_counts=True)
        cluster = np.arange(len(sizes)).repeat(sizes)
        costs = np.full((min(_CANDIDATES, sizes.max()), len(sizes)), np.inf)
        for rank, summed in enumerate(costs):
            inside = cluster[asked := (sizes > rank).take(cluster)]
            apart = squared_between(points, members[asked], points, members.take(starts.take(inside) + rank))
            np.copyto(summed, np.bincount(inside, np.sqrt(apart), len(sizes)), where=sizes > rank)
        medoids = members.take(starts + costs.argmin(0))
    return medoids


def by_ward(points: Points, k: int, rng: np.random.Generator) -> np.ndarray:
    """The member nearest the centre of each of Ward's clusters. The cheapest merges of all blocks win."""
    from scipy.cluster.hierarchy import linkage

    size, merges, heights = len(points), [], []
    nodes = size
    for rows in _blocks(points, np.arange(size), rng):
        if len(rows) > 1:
            block, (one, other) = points.take(rows), np.triu_indices(len(rows), 1)
            tree = linkage(np.sqrt(squared_between(block, one, block, other)), "ward")
            merges.append(np.append(rows, nodes + np.arange(len(tree))).take(tree[:, :2].astype(np.int64)))
            heights.append(tree[:, 2])
            nodes += len(tree)
    made = np.concatenate(heights).argsort(kind="stable")[: size - k]
    top = np.arange(nodes)
    top[np.concatenate(merges)[made]] = size + made[:, None]
    while not np.array_equal(higher := top.take(top), top):
        top = higher
    labels = np.unique(top[:size], return_inverse=True)[1]
    centres = centres_of(points, labels, labels.max() + 1)
    chosen = _least_of_each(labels, squared_between(points, np.arange(size), centres, labels))
    # With more blocks than clusters, the blocks' own prototypes are merged in turn.
    return chosen.take(by_ward(points.take(chosen), k, rng)) if len(chosen) > k else chosen


def _blocks(points: Points, rows: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Compact groups of the rows, each small enough to measure all its pairs."""
    if len(rows) <= _BLOCK:
        yield rows
        return
    upper = kmeans(points.take(rows), 2, rng).labels > 0
    if not 0.01 < upper.mean() < 0.99:  # Repeated rows or a few outliers; peeling those off could take long.
        upper = np.isin(np.arange(len(rows)), points.take(rows).boxes.order[: len(rows) // 2])
    yield from _blocks(points, rows[upper], rng)
    yield from _blocks(points, rows[~upper], rng)


def _least_of_each(labels: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each label, the first position that has its least value."""
    order = np.lexsort((values, labels))
    return order[np.diff(labels.take(order), prepend=-1) > 0]
