"""95% confidence intervals for the sampling of rows. A metric's declaration picks one, or brings its own.

Repeating a cross-validation tests the same rows again, so every interval here is sized by the number of
distinct rows tested, never by the number of runs.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import sqrt

import numpy as np

Interval = tuple[float, float]

# Cross-validation's errors are not independent, as each row also trains the other folds' models. Their
# variance is then up to twice that of fresh rows; this factor gave 95% coverage on synthetic tables.
CV_VARIANCE_INFLATION = 1.5
# The normal distribution's 97.5% quantile.
_Z = 1.959964
# Bounds the time of the Bayesian bootstrap: draws times cells of the confusion matrix.
_MAX_DRAWN_CELLS = 200_000
# Leaves ten resamples beyond each end of the bootstrap's interval.
_BOOTSTRAP_RESAMPLES = 400
# Bounds the time of the bootstrap. A larger sample's spread follows by the square-root law.
_MAX_RESAMPLE_ROWS = 10_000


@dataclass(frozen=True, eq=False)
class MetricSample:
    """What an evaluation observed of one metric: the input of every interval method."""

    mean: float  # The point estimate: the mean over runs.
    bounds: Interval  # The metric's range.
    positive: int
    class_sizes: np.ndarray  # [classes]: the effective sample size, reduced for groups and for reused rows.
    confusion: np.ndarray  # [true, predicted], summed over runs.
    score_confusion: Callable[[np.ndarray], np.ndarray]  # A confusion metric, on [..., true, predicted].
    fold_scores: np.ndarray  # [folds], NaN where a fold has no value.
    mean_square: float  # Of a row mean's values; else NaN.
    pooled_scores: list[float]  # On each finished run's rows together, where the metric `pools_runs`.
    retained_rows: int  # The rows of the first run, where the metric `retains_rows`; else 0.
    score_rows: Callable[[np.ndarray], float]  # The metric on the retained rows at these indices.

    @property
    def size(self) -> float:
        """The effective sample size."""
        return float(self.class_sizes.sum())

    def clip(self, low: float, high: float) -> Interval:
        return max(low, self.bounds[0]), min(high, self.bounds[1])


IntervalMethod = Callable[[MetricSample], Interval]


def bootstrap(sample: MetricSample) -> Interval:
    """Bootstrap of the first run's rows, in resamples of the effective sample size. It serves any metric.

    The interval spans both the percentile one, with its median moved onto the estimate, and the basic
    (reflected) one, which allows for a biased metric. Its ends are NaN if most resamples have no value.
    """
    rng = np.random.default_rng(0)
    size = min(max(round(sample.size), 2), _MAX_RESAMPLE_ROWS)
    resamples = (rng.integers(sample.retained_rows, size=size) for _ in range(_BOOTSTRAP_RESAMPLES))
    scores = np.array([sample.score_rows(rows) for rows in resamples])
    scores = scores[np.isfinite(scores)]
    if len(scores) < _BOOTSTRAP_RESAMPLES / 2:
        return np.nan, np.nan
    low, median, high = np.quantile(scores, [0.025, 0.5, 0.975]).tolist()
    observed = sample.score_rows(np.arange(sample.retained_rows))
    below, above = max(median - low, high - observed), max(high - median, observed - low)
    scale = sqrt(size / sample.size)
    return sample.clip(sample.mean - scale * below, sample.mean + scale * above)


def bayesian_bootstrap(sample: MetricSample) -> Interval:
    """Bayesian bootstrap of the confusion matrix.

    One prior row for each class keeps a perfect score from seeming certain. No shift takes the lower end
    across zero.
    """
    confusion, classes = sample.confusion, len(sample.confusion)
    totals, sizes = confusion.sum(1, keepdims=True), sample.class_sizes[:, None]
    row_weight = np.divide(totals, sizes, out=np.ones(sizes.shape), where=sizes > 0)
    prior = np.where(np.eye(classes), 0.5, 0.5 / (classes - 1)) * (confusion.sum(1, keepdims=True) > 0)
    draws = min(2000, max(100, _MAX_DRAWN_CELLS // confusion.size))
    weights = np.random.default_rng(0).standard_gamma(
        confusion / row_weight + prior, (draws, classes, classes)
    )
    scores = np.sort(sample.score_confusion(weights * row_weight))
    tail = int(0.025 * draws)
    low, high = float(scores[tail]), float(scores[-1 - tail])
    observed = float(sample.score_confusion(confusion))
    # Many classes' prior rows add up, and would pull the whole interval off the estimate.
    prior_bias = float(observed - scores[draws // 2]) * (1 - 2 / classes)
    low, high = max(low + prior_bias, min(low, 0.0)), high + max(prior_bias, 0.0)
    # Where runs disagree, the mean of their scores lies off the score of their mean counts.
    shift = sample.mean - observed
    return max(low + shift, min(low, 0.0)), min(high + shift, sample.bounds[1])


def normal(sample: MetricSample) -> Interval:
    """Normal (Wald) interval of a mean over rows."""
    variance = sample.mean_square - sample.mean**2
    half_width = _Z * sqrt(max(variance, 0) / sample.size)
    return sample.clip(sample.mean - half_width, sample.mean + half_width)


def wilson(sample: MetricSample) -> Interval:
    """Wilson's score interval of a proportion of all rows."""
    return _wilson(sample.mean, sample.size)


def wilson_on_positives(sample: MetricSample) -> Interval:
    """Wilson's score interval on the positive rows. The lower end starts from the pooled score if lower."""
    pooled = float(np.fmin(sample.mean, np.mean(sample.pooled_scores or [sample.mean])))
    positives = _effective_positives(sample.class_sizes, sample.positive)
    return _wilson(pooled, positives)[0], _wilson(sample.mean, positives)[1]


def hanley_mcneil(sample: MetricSample) -> Interval:
    """Newcombe's score interval of an area under the ROC curve, on Hanley and McNeil's variance."""
    sizes = sample.class_sizes[sample.class_sizes > 0]
    positives = sizes[:1] if len(sizes) == 2 else sizes
    negatives = np.maximum(sizes.sum() - positives, 1)
    theta = np.linspace(0, 1, 2001)[:, None]
    shape = 1 + ((positives + negatives) / 2 - 1) * ((1 - theta) / (2 - theta) + theta / (1 + theta))
    variance = (theta * (1 - theta) * shape / (positives * negatives)).mean(1) * min(2 / len(positives), 1)
    # Half a step of the grid, so that the nearest point always counts.
    plausible = theta[np.abs(theta[:, 0] - sample.mean) <= _Z * np.sqrt(variance) + 0.00025]
    return float(plausible.min()), float(plausible.max())


def fold_quantiles(sample: MetricSample) -> Interval:
    """The middle 95% of the folds' scores, for a property of the model and not of the test rows."""
    low, high = np.nanquantile(sample.fold_scores, [0.025, 0.975])
    return float(low), float(high)


def _wilson(proportion: float, size: float) -> Interval:
    weight = _Z**2 / size
    half_width = sqrt(max(proportion * (1 - proportion), 0) * weight + weight**2 / 4)
    center = proportion + weight / 2
    return (center - half_width) / (1 + weight), (center + half_width) / (1 + weight)


def _effective_positives(class_sizes: np.ndarray, positive: int) -> float:
    """The sample size of a one-vs-rest score: the positive rows, or their equivalent for a macro average."""
    if len(class_sizes) == 2:
        return max(float(class_sizes[positive]), 1.0)
    sizes = class_sizes[class_sizes > 0]
    return float(len(sizes) ** 2 / (1 / sizes).sum())
