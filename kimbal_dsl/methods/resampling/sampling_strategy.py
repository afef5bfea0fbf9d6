"""The sampling strategy: how many rows each class should gain or keep."""

from collections.abc import Iterator
from typing import Annotated

import numpy as np

from kimbal_dsl.core.params import Share
from kimbal_dsl.table import Table

Ratio = Annotated[float, Share("How far to balance: the smallest class as a share of the largest")]


def class_deficits(counts: np.ndarray, ratio: float) -> np.ndarray:
    """The rows that each class lacks to reach `ratio` of the largest. Classes lie along the last axis."""
    target = np.rint(counts.max(-1, keepdims=True) * ratio).astype(np.int64)
    return np.maximum(target - counts, 0) * (counts > 0)


def oversampling_targets(table: Table, ratio: float) -> Iterator[tuple[np.ndarray, int]]:
    """For each class that is to grow: its rows, and how many more it needs."""
    for label, n_new in enumerate(class_deficits(table.class_counts, ratio).tolist()):
        if n_new:
            yield np.flatnonzero(table.y == label), n_new


def undersampling_targets(table: Table, ratio: float) -> Iterator[tuple[np.ndarray, int]]:
    """For each class that is to shrink: its rows, and how many of them stay."""
    counts = table.class_counts
    n_kept = round(min(int(counts[counts > 0].min()) / ratio, len(table)))
    for label in np.flatnonzero(counts > n_kept).tolist():
        yield np.flatnonzero(table.y == label), n_kept
