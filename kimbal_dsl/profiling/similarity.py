"""Intraclass correlation, which says how alike the rows of a cluster are, and the samples it is taken on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kimbal_dsl.schema.fields import Field

# A table is judged on about this many rows, however long it is.
SAMPLE_ROWS = 6000
# Similarity is measured on at most this many columns, spread over the table.
_MAX_COLUMNS = 24
# The rarest classes that are measured, each against the rest.
_MAX_CLASSES = 8
# A column is searched in blocks, which stay in the processor's cache from one comparison to the next.
_BLOCK_ROWS = 1 << 16


@dataclass(frozen=True)
class IntraclassCorrelation:
    """One-way analysis of variance; each array has an entry for each column.

    `icc` is the share of the variance that lies between clusters. `local_icc` counts only what differs
    between successive clusters, so a smooth trend over them gives 0. `z` and `local_z` are the two in
    standard errors.
    """

    icc: np.ndarray
    local_icc: np.ndarray
    z: np.ndarray
    local_z: np.ndarray


def intraclass_correlation(scores: np.ndarray, sizes: np.ndarray) -> IntraclassCorrelation:
    """The similarity within clusters of successive rows, whose `sizes` add up to the rows.

    `scores` has shape (columns, rows). There are two clusters or more, and fewer than rows.
    """
    n, k = scores.shape[1], len(sizes)
    scores = scores - scores.mean(axis=1, keepdims=True)
    squares = scores * scores
    total = np.maximum(squares.sum(axis=1), 1e-9)
    means = np.add.reduceat(scores, np.cumsum(sizes) - sizes, axis=1) / sizes
    between = (means * means) @ sizes
    within, variance = (total - between) / (n - k), total / (n - 1)
    # Clusters that hold few rows say little of their means, and so weigh less.
    pair_sizes = 2 / (1 / sizes[1:] + 1 / sizes[:-1])
    successive = np.diff(means, axis=1) ** 2 @ pair_sizes / (2 * (k - 1))
    is_varied = total > 1e-6
    icc = (1 - within / variance) * is_varied
    local_icc = (successive - within) / pair_sizes.mean() / variance * is_varied
    # The permutation variance of `icc`. Its second term matters for a rare class in clusters of mixed sizes.
    kurtosis = n * (squares * squares).sum(axis=1) / total**2 - 3
    unevenness = (1 / sizes).sum() - k * k / n
    error = np.sqrt(2 * (k - 1) * (n - k) / n + np.maximum(kurtosis, 0) * unevenness) / (n - k)
    local_icc = np.minimum(local_icc, icc)
    # A mean square of successive differences has 1.5 times the variance of an ordinary one.
    return IntraclassCorrelation(icc, local_icc, icc / error, local_icc / (error * np.sqrt(1.5)))


def systematic_sample(fields: Sequence[Field], most: int = _MAX_COLUMNS) -> list[Field]:
    """At most so many of the fields, evenly spaced."""
    return [fields[j * len(fields) // most] for j in range(most)] if len(fields) > most else list(fields)


def midranks(fields: Sequence[Field], rows: np.ndarray) -> np.ndarray:
    """Mid-ranks of shape (fields, rows), which no outlier or unit can sway. Missing cells rank last."""
    scores = np.empty((len(fields), len(rows)))
    for j, field in enumerate(fields):
        _, codes, counts = np.unique(np.fmin(field.cells[rows], np.inf), False, True, True)
        scores[j] = (np.cumsum(counts) - counts / 2)[codes]
    return scores


def class_indicators(y: np.ndarray) -> np.ndarray:
    """Indicators of shape (classes, rows) for the classes other than the commonest."""
    counts = np.bincount(y)
    labels = np.argsort(-counts, kind="stable")[1 : np.count_nonzero(counts)][:_MAX_CLASSES]
    return (y == labels[:, None]).astype(np.float64)


def rows_in_windows(cells: np.ndarray, sample: np.ndarray, n_windows: int = 1) -> np.ndarray:
    """About `SAMPLE_ROWS` rows whose cells lie in a few narrow ranges, so that equal values stay together.

    `sample` holds some of the cells, sorted and without NaN.
    """
    if len(cells) <= SAMPLE_ROWS:  # A wide table is sampled even though it is short.
        return np.flatnonzero(~np.isnan(cells))
    width = SAMPLE_ROWS / len(cells) / n_windows
    starts = (np.arange(n_windows) + 0.5) / n_windows * (1 - width)
    windows = [(sample[int(at * len(sample))], sample[int((at + width) * len(sample))]) for at in starts]
    is_inside = np.zeros(len(cells), np.bool_)
    for first in range(0, len(cells), _BLOCK_ROWS):
        block = slice(first, first + _BLOCK_ROWS)
        for low, high in windows:
            is_inside[block] |= (cells[block] >= low) & (cells[block] <= high)
    return np.flatnonzero(is_inside)
