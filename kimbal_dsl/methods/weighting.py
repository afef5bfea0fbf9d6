"""Sample weights. Those of a method's table are all above 0, as training leaves out the other rows."""

from dataclasses import replace

import numpy as np

from kimbal_dsl.core.arithmetic import safe_divide
from kimbal_dsl.table import Table

# Whole-number weights add up to at most this, or to `_MAX_MEAN_COUNT` a row if that is more. It bounds the
# memory of a method that repeats values or tabulates n·log(n).
_MAX_TOTAL_COUNT = 2**20
_MAX_MEAN_COUNT = 4
# Before fractional weights are rounded, all but this share of a class's rows are brought to 1 or more.
_LIGHT_SHARE = 0.05
# That takes the lightest class to no higher a mean than this, or a few tiny weights would undo all pruning.
_MAX_RAISED_MEAN = 4


def frequency_weights(table: Table, max_total: float = np.inf) -> np.ndarray | None:
    """The weights as numbers of cases, which penalties and smoothing are measured against.

    Shares and other weights too small to be counts are scaled up, until each class has a mean of 1 or more.
    All are then scaled down if their sum exceeds `max_total`.
    """
    if table.weight is None:
        return None
    totals = class_totals(table)
    lightest = (totals / np.maximum(table.class_counts, 1))[totals > 0].min(initial=1.0)
    return table.weight / max(lightest, totals.sum() / max_total)


def integer_weights(table: Table) -> np.ndarray | None:
    """The weights as int64 counts of bounded sum, which is 1 or more in each class that has rows.

    Fractions are rounded systematically within each class, so that its total and its mix of rows hold.
    """
    if table.weight is None:
        return None
    rows_by_class = [np.flatnonzero(table.y == label) for label in np.flatnonzero(table.class_counts)]
    weight = table.weight
    lightest = min(np.quantile(weight[rows], _LIGHT_SHARE, method="lower") for rows in rows_by_class)
    lightest = max(lightest, min(weight[rows].mean() for rows in rows_by_class) / _MAX_RAISED_MEAN)
    max_total = max(_MAX_TOTAL_COUNT, _MAX_MEAN_COUNT * len(table))
    weight = weight / max(min(lightest, 1.0), weight.sum() / max_total)
    counts = np.zeros(len(table), np.int64)
    for rows in rows_by_class:
        cumulative = weight[rows].cumsum()
        counts[rows] = np.diff(np.rint(cumulative / min(cumulative[-1], 1.0)), prepend=0)
    return counts


def class_totals(table: Table) -> np.ndarray:
    """Each class's rows, or their weight; of shape (classes,)."""
    if table.weight is None:
        return table.class_counts
    return np.bincount(table.y, table.weight, len(table.schema.classes))


def balanced_sample_weights(y: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """`weight`, rescaled so that the classes in `y` share its sum equally."""
    totals = np.bincount(y, weight)
    return weight * (totals.sum() / np.count_nonzero(totals)) / totals[y]


def with_unit_class_means(table: Table) -> Table:
    """With a mean weight of 1 in each class, so that a sampler's balance of rows is one of weights too."""
    if table.weight is None:
        return table
    return replace(table, weight=unit_class_means(table.y, table.weight))


def unit_class_means(y: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """`weight`, rescaled to a mean of 1 in each class that weighs anything."""
    return safe_divide(weight * np.bincount(y)[y], np.bincount(y, weight)[y])


def effective_sample_size(weight: np.ndarray) -> float:
    """Kish's: the number of rows, or fewer where their weights differ."""
    return float(safe_divide(weight.sum() ** 2, weight @ weight))


def effective_class_sizes(y: np.ndarray, weight: np.ndarray, classes: int) -> np.ndarray:
    """The `effective_sample_size` of each class."""
    totals, squares = (np.bincount(y, values, classes) for values in (weight, weight**2))
    return safe_divide(totals**2, squares)


def apportion(total: int, weights: np.ndarray) -> np.ndarray:
    """Whole numbers in proportion to `weights` that add up to `total`."""
    cumulative = np.cumsum(weights)
    return np.diff(np.rint(cumulative / cumulative[-1] * total).astype(np.int64), prepend=0)
