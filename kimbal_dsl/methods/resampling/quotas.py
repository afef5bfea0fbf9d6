"""How many rows each class should gain or keep."""

from collections.abc import Iterator
from typing import Annotated

import numpy as np

from kimbal_dsl.core.params import Share
from kimbal_dsl.table import Table

Ratio = Annotated[float, Share("How far to balance: the smallest class as a share of the largest")]


def lacking(counts: np.ndarray, ratio: float) -> np.ndarray:
    """The rows that each class lacks to reach `ratio` of the largest. Classes lie along the last axis."""
    goal = np.rint(counts.max(-1, keepdims=True) * ratio).astype(np.int64)
    return np.maximum(goal - counts, 0) * (counts > 0)


def shortfalls(table: Table, ratio: float) -> Iterator[tuple[np.ndarray, int]]:
    """For each class that is to grow: its rows, and how many more it needs."""
    for label, wanted in enumerate(lacking(table.class_counts, ratio).tolist()):
        if wanted:
            yield np.flatnonzero(table.y == label), wanted


def surpluses(table: Table, ratio: float) -> Iterator[tuple[np.ndarray, int]]:
    """For each class that is to shrink: its rows, and how many of them stay."""
    counts = table.class_counts
    kept = round(min(int(counts[counts > 0].min()) / ratio, len(table)))
    for label in np.flatnonzero(counts > kept).tolist():
        yield np.flatnonzero(table.y == label), kept
