"""The one K-means. A centre is a point like any other, so the neighbour search assigns the rows."""

from typing import NamedTuple

import numpy as np

from kimbal_dsl.core.kernel import kernel
from kimbal_dsl.methods.neighbors.nearest import nearest, nearest_others
from kimbal_dsl.methods.neighbors.points import Points

_LEAST_GAIN = 1e-3
_RIVALS = 8


class Clusters(NamedTuple):
    """Each point's cluster and squared distance to its centre. Repeated points can leave clusters empty."""

    labels: np.ndarray
    squared: np.ndarray
    centres: Points


def kmeans(points: Points, k: int, rng: np.random.Generator, rounds: int = 50) -> Clusters:
    """Lloyd's algorithm, until a round lowers the summed squared distance by under 0.1%.

    There are never more centres than points.
    """
    found = _seed(points, min(k, len(points)), rng)
    before = np.inf
    for _ in range(rounds):
        sizes = np.bincount(found.labels, minlength=len(found.centres))
        centres = centres_of(points, found.labels, len(sizes)).cells
        if not sizes.all():
            empty = np.flatnonzero(sizes == 0)
            centres[empty] = points.cells[found.squared.argsort(kind="stable")[-len(empty) :]]
        found = _assign(points, points.at(centres))
        spread = found.squared.sum()
        if spread >= before * (1 - _LEAST_GAIN):
            break
        before = spread
    return found


def centres_of(points: Points, labels: np.ndarray, k: int) -> Points:
    """Each cluster's mean of each number and commonest value of each category, missing cells aside."""
    centres, known = np.zeros((2, k, points.cells.shape[1]))
    categories = points.cells[:, points.numeric :]
    tally = np.zeros(int(np.fmax.reduce(categories, None, initial=0)) + 1, np.int64)
    members = labels.astype(np.min_scalar_type(k)).argsort(kind="stable") if categories.size else tally[:0]
    _place_centres(points.cells, points.numeric, labels, members, tally, known, centres)
    return points.at(centres)


def _assign(points: Points, centres: Points) -> Clusters:
    rows, squared = nearest(points, centres, 1)
    return Clusters(rows[:, 0], squared[:, 0], centres)


def _seed(points: Points, k: int, rng: np.random.Generator) -> Clusters:
    """K-means++, drawing in growing batches so that thousands of centres need only dozens of searches."""
    chosen = rng.integers(len(points), size=1)
    labels, squared, _ = _assign(points, points.take(chosen))
    while len(chosen) < k:
        size = min(k - len(chosen), 1 + len(chosen) // 2)
        # The winners of a race of exponential clocks are a weighted draw without replacement.
        speeds = squared / rng.standard_exponential(len(points))
        batch = np.sort(np.argpartition(speeds, -size)[-size:])
        batch = _thinned(points, batch, squared, rng) if size > 1 else batch
        new = _assign(points, points.take(batch))
        labels = np.where(new.squared < squared, new.labels + len(chosen), labels)
        squared = np.minimum(squared, new.squared)
        chosen = np.concatenate([chosen, batch])
    return Clusters(labels, squared, points.take(chosen))


def _thinned(points: Points, batch: np.ndarray, squared: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The batch, less the draws that its earlier ones would have prevented, as in one far group."""
    near = nearest_others(points.take(batch), _RIVALS)
    earlier = near.rows < np.arange(len(batch))[:, None]
    return batch[
        near.squared.min(1, where=earlier, initial=np.inf) >= squared[batch] * rng.random(len(batch))
    ]


@kernel
def _place_centres(
    cells: np.ndarray,
    numeric: int,
    labels: np.ndarray,
    members: np.ndarray,
    tally: np.ndarray,
    known: np.ndarray,
    centres: np.ndarray,
) -> None:
    """`members` is the rows in order of cluster, so one tally serves each cluster and category in turn."""
    for row in range(len(cells)):
        cluster = labels[row]
        for j in range(numeric):
            value = cells[row, j]
            centres[cluster, j] += value if value == value else 0.0
            known[cluster, j] += 1.0 if value == value else 0.0
    for cluster in range(len(centres)):
        for j in range(cells.shape[1]):
            centres[cluster, j] /= known[cluster, j]  # 0/0 leaves the cell missing.
    start = 0
    for end in range(1, len(members) + 1):
        cluster = labels[members[start]]
        if end < len(members) and labels[members[end]] == cluster:
            continue
        for j in range(numeric, cells.shape[1]):
            most = 0
            for i in range(start, end):
                value = cells[members[i], j]
                if value >= 0:
                    tally[np.int64(value)] += 1
                    if tally[np.int64(value)] > most:
                        most, centres[cluster, j] = most + 1, value
            for i in range(start, end):
                if cells[members[i], j] >= 0:
                    tally[np.int64(cells[members[i], j])] = 0
        start = end
