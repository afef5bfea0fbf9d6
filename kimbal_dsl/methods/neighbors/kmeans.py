"""K-means for mixed columns. A center is a point like any other, so the neighbor search assigns the rows."""

from typing import NamedTuple

import numpy as np

from kimbal_dsl.core.cancellation import raise_if_cancelled
from kimbal_dsl.core.kernel import kernel
from kimbal_dsl.methods.neighbors.nearest import kneighbors, kneighbors_excluding_self
from kimbal_dsl.methods.neighbors.points import Points

_TOLERANCE = 1e-3  # The relative fall in inertia under which Lloyd's algorithm stops.
_REJECTION_NEIGHBORS = 8  # How many of a batch's nearest draws each one is checked against.
# From so many points, the centers are fitted to a sample of this size, or of so many for each center.
_MANY_POINTS = 50_000
_MIN_SAMPLE_POINTS = 10_000
_SAMPLE_POINTS_PER_CENTER = 40


class Clusters(NamedTuple):
    """Each point's cluster and squared distance to its center. Repeated points can leave clusters empty."""

    labels: np.ndarray
    squared_distances: np.ndarray
    centers: Points


def kmeans(points: Points, k: int, rng: np.random.Generator, max_iter: int = 50) -> Clusters:
    """Lloyd's algorithm, from a K-means++ start, until the inertia stops falling.

    There are never more centers than points. Of many points, a sample places the centers.
    """
    size = max(_MIN_SAMPLE_POINTS, _SAMPLE_POINTS_PER_CENTER * k)
    if len(points) < max(_MANY_POINTS, 2 * size):
        return _lloyd(points, k, rng, max_iter)
    sample = points.take(np.sort(rng.choice(len(points), size, replace=False, shuffle=False)))
    return _assign_clusters(points, _lloyd(sample, k, rng, max_iter).centers)


def _lloyd(points: Points, k: int, rng: np.random.Generator, max_iter: int) -> Clusters:
    clusters = _kmeans_plusplus(points, min(k, len(points)), rng)
    previous_inertia = np.inf
    for _ in range(max_iter):
        raise_if_cancelled()
        sizes = np.bincount(clusters.labels, minlength=len(clusters.centers))
        centers = cluster_centers(points, clusters.labels, len(sizes)).values
        if not sizes.all():
            empty = np.flatnonzero(sizes == 0)
            centers[empty] = points.values[clusters.squared_distances.argsort(kind="stable")[-len(empty) :]]
        clusters = _assign_clusters(points, points.with_values(centers))
        inertia = clusters.squared_distances.sum()
        if inertia >= previous_inertia * (1 - _TOLERANCE):
            break
        previous_inertia = inertia
    return clusters


def cluster_centers(points: Points, labels: np.ndarray, k: int) -> Points:
    """Each cluster's mean of each numeric column and mode of each categorical one, ignoring NaN."""
    centers, n_present = np.zeros((2, k, points.values.shape[1]))
    categories = points.values[:, points.n_numeric :]
    category_counts = np.zeros(int(np.fmax.reduce(categories, None, initial=0)) + 1, np.int64)
    members = np.empty(0, np.int64)
    if categories.size:
        members = labels.astype(np.min_scalar_type(k)).argsort(kind="stable")
    _compute_centers(points.values, points.n_numeric, labels, members, category_counts, n_present, centers)
    return points.with_values(centers)


def _assign_clusters(points: Points, centers: Points) -> Clusters:
    """The assignment step: each point goes to its nearest center."""
    rows, squared_distances = kneighbors(points, centers, 1)
    return Clusters(rows[:, 0], squared_distances[:, 0], centers)


def _kmeans_plusplus(points: Points, k: int, rng: np.random.Generator) -> Clusters:
    """K-means++, drawing in growing batches so that thousands of centers need only dozens of searches."""
    chosen = rng.integers(len(points), size=1)
    labels, squared_distances, _ = _assign_clusters(points, points.take(chosen))
    while len(chosen) < k:
        size = min(k - len(chosen), 1 + len(chosen) // 2)
        # The winners of a race of exponential clocks are a weighted draw without replacement.
        keys = squared_distances / rng.standard_exponential(len(points))
        batch = np.sort(np.argpartition(keys, -size)[-size:])
        if size > 1:
            batch = _reject_close_draws(points, batch, squared_distances, rng)
        new = _assign_clusters(points, points.take(batch))
        labels = np.where(new.squared_distances < squared_distances, new.labels + len(chosen), labels)
        squared_distances = np.minimum(squared_distances, new.squared_distances)
        chosen = np.concatenate([chosen, batch])
    return Clusters(labels, squared_distances, points.take(chosen))


def _reject_close_draws(
    points: Points, batch: np.ndarray, squared_distances: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Rejection sampling: drop the draws that earlier ones of the batch would have made unlikely."""
    neighbors = kneighbors_excluding_self(points.take(batch), _REJECTION_NEIGHBORS)
    earlier = neighbors.rows < np.arange(len(batch))[:, None]
    to_earlier = neighbors.squared_distances.min(1, where=earlier, initial=np.inf)
    return batch[to_earlier >= squared_distances[batch] * rng.random(len(batch))]


@kernel(allocates=False)
def _compute_centers(
    values: np.ndarray,
    n_numeric: int,
    labels: np.ndarray,
    members: np.ndarray,
    category_counts: np.ndarray,
    n_present: np.ndarray,
    centers: np.ndarray,
) -> None:
    """Write each cluster's means and modes to `centers`. It and the two count arrays start as zeros.

    `members` is the rows sorted by cluster, so one `category_counts` serves each cluster and column in turn.
    """
    for row in range(len(values)):
        cluster = labels[row]
        for j in range(n_numeric):
            value = values[row, j]
            centers[cluster, j] += value if value == value else 0.0
            n_present[cluster, j] += 1.0 if value == value else 0.0
    for cluster in range(len(centers)):
        for j in range(values.shape[1]):
            centers[cluster, j] /= n_present[cluster, j]  # 0/0 leaves the cell missing.
    start = 0
    for end in range(1, len(members) + 1):
        cluster = labels[members[start]]
        if end < len(members) and labels[members[end]] == cluster:
            continue
        for j in range(n_numeric, values.shape[1]):
            max_count = 0
            for i in range(start, end):
                value = values[members[i], j]
                if value >= 0:
                    category_counts[np.int64(value)] += 1
                    if category_counts[np.int64(value)] > max_count:
                        max_count, centers[cluster, j] = max_count + 1, value
            if len(category_counts) <= end - start:
                for code in range(len(category_counts)):
                    category_counts[code] = 0
                continue
            for i in range(start, end):
                if values[members[i], j] >= 0:
                    category_counts[np.int64(values[members[i], j])] = 0
        start = end
