"""Tests whether held-out predictions beat guessing: a Mann-Whitney test, stratified by fold.

Under the null hypothesis the predictions are independent of the classes, so no threshold can pass it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import cbrt, erfc, sqrt

import numpy as np

from kimbal_dsl.core.arithmetic import safe_divide
from kimbal_dsl.evaluation.predictions import HeldOutPredictions
from kimbal_dsl.evaluation.significance import ALPHA
from kimbal_dsl.methods.weighting import unit_class_means

# Where each of two rows trains the model that scores the other, their chance likeness counts twice. That
# doubles the variance of a stable learner's score on noise.
_RECIPROCAL_VARIANCE_FACTOR = 2.0
# A variance under this is rounding error: the scores are constant.
_MIN_VARIANCE = 1e-12


@dataclass(frozen=True)
class GuessingResult:
    """One-sided p-values against guessing, with Holm's correction for `pipelines` on the same data.

    `p` is that of the probabilities' ranking, and `p_classes` that of the predicted classes; it is never the
    smaller. Field names are part of the run folder's format.
    """

    p: float
    p_classes: float
    pipelines: int = 1

    @property
    def beats(self) -> bool:
        return self.p < ALPHA


def guessing_p_values(
    rows: np.ndarray,
    folds: np.ndarray,
    predictions: HeldOutPredictions,
    clusterings: Sequence[np.ndarray] = (),
    reciprocal: bool = False,
) -> tuple[float, float]:
    """The uncorrected p-values of the probabilities and of the predicted classes.

    `rows` and `folds` [predictions] name each prediction's row, which runs repeat, and the model that made
    it. Each of `clusterings` [table's rows] numbers sets of rows that may be alike, such as groups.
    `reciprocal` says that rows take turns to train and to be tested.
    """
    y, n_classes = predictions.y, predictions.proba.shape[1]
    # A ranking's merit does not depend on the class mix.
    weight = unit_class_means(y, predictions.sample_weight)
    is_mixed = np.bincount(np.flatnonzero(np.bincount(folds * n_classes + y)) // n_classes) > 1
    if is_mixed.any():
        weight = weight * is_mixed[folds]
    else:  # As in leave-one-out: rank all rows together.
        folds = np.zeros_like(folds)
    # By row of the table; one that is never tested weighs nothing.
    row_weight, row_y = np.zeros(rows.max() + 1), np.zeros(rows.max() + 1, np.int64)
    np.maximum.at(row_weight, rows, weight)
    row_y[rows] = y
    clusters = [clustering[: len(row_y)] for clustering in clusterings]
    factor = _RECIPROCAL_VARIANCE_FACTOR if reciprocal else 1.0

    def p_value(columns: np.ndarray, ranked: bool) -> float:
        sums = []
        for column in columns.T[: 1 if n_classes == 2 else None]:
            scores = _midranks(column, folds, weight) if ranked else column
            sums.append(np.bincount(rows, _center_by_fold(scores, folds, weight) * (weight > 0)))
        by_class = np.column_stack([sums[0], -sums[0]] if n_classes == 2 else sums)
        return _linear_rank_test(by_class, row_y, row_weight, clusters, factor)

    p = p_value(predictions.proba, ranked=True)
    return p, max(p, p_value(predictions.labels[:, None] == np.arange(n_classes), ranked=False))


def _midranks(scores: np.ndarray, folds: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Weighted midranks as shares of their fold, up to a constant for each fold."""
    levels, codes = np.unique(scores, return_inverse=True)
    cells = np.unique(folds * len(levels) + codes, return_inverse=True)[1]
    tied, totals = np.bincount(cells, weight), np.bincount(folds, weight)
    below = (tied.cumsum() - tied / 2)[cells] - (totals.cumsum() - totals)[folds]
    return safe_divide(below, totals[folds])


def _center_by_fold(scores: np.ndarray, folds: np.ndarray, weight: np.ndarray) -> np.ndarray:
    totals = np.bincount(folds, weight)
    return scores - safe_divide(np.bincount(folds, weight * scores), totals)[folds]


def _linear_rank_test(
    scores: np.ndarray, y: np.ndarray, weight: np.ndarray, clusters: Sequence[np.ndarray], factor: float
) -> float:
    """One-sided p-value of the sum of each row's centered score [rows, classes] for its own class.

    It is the largest of the p-value under permutation of the classes and the cluster-robust ones.
    """
    totals = np.bincount(y, weight, scores.shape[1])
    if np.count_nonzero(totals) < 2:
        return 1.0
    shares, divisors = totals / totals.sum(), np.where(totals > 0, totals, 1)
    scores = scores - (scores @ shares)[:, None]
    terms = weight * scores[np.arange(len(y)), y]
    weighted_squares = weight[:, None] * scores * scores
    variance = weighted_squares.sum(0) @ (shares * np.bincount(y, weight**2, len(totals)) / divisors)
    if variance < _MIN_VARIANCE:
        return 1.0
    third = (weighted_squares * scores).sum(0) @ (shares * np.bincount(y, weight**3, len(totals)) / divisors)
    p = _skewed_tail(terms.sum() / sqrt(factor * variance), third / variance**1.5)
    leverage = weight * (1 - shares[y]) ** 2
    return max([p, *(_cluster_robust_tail(terms, leverage, ids, factor) for ids in clusters)])


def _skewed_tail(z: float, skewness: float) -> float:
    """The upper tail by Wilson and Hilferty's transform. A few rare rows make it long."""
    if skewness > _MIN_VARIANCE**0.5 and z > 0:
        z = 6 / skewness * (cbrt(1 + skewness * z / 2) - 1) + skewness / 6
    return erfc(z / sqrt(2)) / 2


def _cluster_robust_tail(terms: np.ndarray, leverage: np.ndarray, ids: np.ndarray, factor: float) -> float:
    """One-sided t-test of the sum of `terms`, to which each row is expected to add by its `leverage`."""
    from scipy.special import stdtr

    sums, shares = np.bincount(ids, terms), np.bincount(ids, leverage) / leverage.sum()
    concentration = shares @ shares  # One over the effective number of clusters.
    residual = ((sums - shares * sums.sum()) ** 2).sum()
    if residual < _MIN_VARIANCE or concentration >= 1:  # The clusters show no spread to judge by.
        return 0.0
    t = sums.sum() / sqrt(factor * residual / (1 - concentration))
    return float(stdtr(max(1 / concentration - 1, 1), -t))
