"""95% intervals for the sampling of rows.

Repeating a cross-validation tests the same rows again, so every interval here is sized by the number of
distinct rows tested, never by the number of runs.
"""

from math import sqrt

import numpy as np

from kimbal_dsl.evaluation.metrics import Metric

Interval = tuple[float, float]
# Cross-validation's errors are not independent, as each row also trains the other folds' models. Their
# variance is then up to twice that of fresh rows; this factor gave 95% on made tables.
REUSE = 1.5
_Z = 1.959964
_DRAWN_CELLS = 200_000


def from_confusion(metric: Metric, confusion: np.ndarray, positive: int) -> Interval:
    """A Bayesian bootstrap of the rows. One prior row a class keeps a perfect score from seeming certain."""
    classes = len(confusion)
    prior = np.where(np.eye(classes), 0.5, 0.5 / (classes - 1)) * (confusion.sum(1, keepdims=True) > 0)
    draws = min(2000, max(100, _DRAWN_CELLS // confusion.size))
    weights = np.random.default_rng(0).standard_gamma(confusion + prior, (draws, classes, classes))
    values = np.sort(metric.function(weights, positive))
    tail = int(0.025 * draws)
    low, high = float(values[tail]), float(values[-1 - tail])
    # Many classes' prior rows add up, and would pull the whole interval off the figure.
    pull = float(metric.function(confusion, positive) - values[draws // 2]) * (1 - 2 / classes)
    return max(low + pull, min(low, 0.0)), high + max(pull, 0.0)


def wilson(share: float, rows: float) -> Interval:
    pull = _Z**2 / rows
    half = sqrt(max(share * (1 - share), 0) * pull + pull**2 / 4)
    return (share + pull / 2 - half) / (1 + pull), (share + pull / 2 + half) / (1 + pull)


def effective_rows(class_rows: np.ndarray, positive: int) -> float:
    """The rows behind a one-against-rest figure: the positive ones, or their like for a macro average."""
    if len(class_rows) == 2:
        return max(float(class_rows[positive]), 1.0)
    present = class_rows[class_rows > 0]
    return float(len(present) ** 2 / (1 / present).sum())


def for_auc(area: float, class_rows: np.ndarray) -> Interval:
    """Newcombe's score interval on Hanley and McNeil's variance."""
    present = class_rows[class_rows > 0]
    own = present[:1] if len(present) == 2 else present
    rest = np.maximum(present.sum() - own, 1)
    theta = np.linspace(0, 1, 2001)[:, None]
    shape = 1 + ((own + rest) / 2 - 1) * ((1 - theta) / (2 - theta) + theta / (1 + theta))
    variance = (theta * (1 - theta) * shape / (own * rest)).mean(1) * min(2 / len(own), 1)
    plausible = theta[np.abs(theta[:, 0] - area) <= _Z * np.sqrt(variance) + 0.00025]
    return float(plausible.min()), float(plausible.max())


def for_mean(mean: float, variance: float, rows: float) -> Interval:
    half = _Z * sqrt(max(variance, 0) / rows)
    return mean - half, mean + half
