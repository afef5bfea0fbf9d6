"""The one neighbour search."""

from typing import NamedTuple

import numpy as np

from kimbal_dsl.methods.space.points import Points
from kimbal_dsl.methods.space.search import LANES, scratch, search

_FEW = 512  # Among this few references, putting the queries in order costs more than it saves.
_CELLS_A_CALL = 2**34  # Ctrl-C waits for one call.


class Neighbours(NamedTuple):
    """For each query, positions among the references and squared distances, the nearest first."""

    rows: np.ndarray
    squared: np.ndarray


def nearest(queries: Points, references: Points, k: int, own: np.ndarray | None = None) -> Neighbours:
    """Each query's `k` nearest references, or all of them where there are fewer.

    The search is exact, and of equally near references the earlier comes first. `own` gives each query's
    own position among the references, which is then passed over.
    """
    k = max(0, min(k, len(references) - (own is not None)))
    found = Neighbours(np.zeros((len(queries), k), np.int64), np.full((len(queries), k), np.inf))
    if not found.rows.size:
        return found
    skipped = np.full(len(queries), -1, np.int64) if own is None else own.astype(np.int64)
    order = queries.boxes.order if len(references) > _FEW else np.arange(len(queries))
    boxes = references.boxes
    step = LANES * (1 + _CELLS_A_CALL // (LANES * references.cells.size + 1))
    among = references.cells, *boxes, references.complete, references.numeric, *scratch(boxes)
    for start in range(0, len(order), step):
        search(queries.cells, order[start : start + step], skipped, *among, *found)
    return found


def nearest_others(points: Points, k: int, rows: np.ndarray | None = None) -> Neighbours:
    """The `k` nearest other points of each point, or only of those at `rows`."""
    if rows is None:
        return nearest(points, points, k, np.arange(len(points)))
    return nearest(points.take(rows), points, k, rows)
