"""95% confidence intervals for the sampling of rows. A metric's declaration picks one, or brings its own.

Repeating a cross-validation tests the same rows again, so every interval here is sized by the number of
distinct rows tested, never by the number of runs.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import wraps
from math import exp, hypot, sqrt
from typing import Any

import numpy as np

from kimbal_dsl.core.arithmetic import safe_divide
from kimbal_dsl.evaluation.fit_variance import between_fold_variation
from kimbal_dsl.evaluation.predictions import HeldOutPredictions, curve_counts
from kimbal_dsl.evaluation.recalibration import Recalibration
from kimbal_dsl.methods.model_selection import rarest_class
from kimbal_dsl.methods.weighting import effective_class_sizes

Interval = tuple[float, float]

# The normal distribution's 97.5% quantile.
_Z = 1.959964
# Bounds the time of the Bayesian bootstrap: draws times cells of the confusion matrix.
_MAX_DRAWN_CELLS = 200_000
# Leaves ten resamples beyond each end of the bootstrap's interval.
_BOOTSTRAP_RESAMPLES = 400
# Bounds the time of the bootstrap. A larger sample's spread follows by the square-root law.
_MAX_RESAMPLE_ROWS = 10_000
# The 95% quantile of Kolmogorov's distribution.
_KS_CRITICAL = 1.358
# The bias of a maximized difference falls as n^(-2/3) (Chernoff). This factor fits normal scores.
_KS_OPTIMISM = 0.7
# Past this many effective rare rows, fits differ in their thresholds more than in how they rank.
_FEW_RARE_ROWS = 5.0
# One rare row's influence, times these, is the least that fits add to the design effect and to the variation
# of the risks' spread. Folds share most of those rows, and so often show less. Chosen by simulation.
_DESIGN_INFLUENCE = 10.0
_SPREAD_INFLUENCE = 4.0


@dataclass(frozen=True, eq=False)
class MetricSample:
    """What an evaluation observed of one metric: the input of every interval method."""

    mean: float  # The point estimate: the mean over runs.
    bounds: Interval  # The metric's range.
    higher_is_better: bool
    positive: int
    class_sizes: np.ndarray  # [classes]: the effective sample size, reduced for groups and for reused rows.
    fit_correlation: float  # Among the decisions of one fit; see `FitVariance`.
    row_influence: float  # Of one rare row on a fit; see `FitVariance`.
    confusion: np.ndarray  # [true, predicted], summed over runs.
    function: Callable[..., Any]  # The metric's own; see `Aggregation`.
    score: Callable[[HeldOutPredictions], float]  # The metric on some rows together.
    fold_scores: np.ndarray  # [folds], NaN where a fold has no value.
    pooled_scores: list[float]  # On each finished run's rows together, where the metric `pools_runs`.
    retained: HeldOutPredictions | None  # The first run's rows, where the metric `retains_rows`.
    fold_sizes: np.ndarray  # The rows in each of the first run's folds, which `retained` holds in order.

    @property
    def first_run(self) -> HeldOutPredictions:
        assert self.retained is not None
        return self.retained

    @property
    def variance_scale(self) -> float:
        """The factor from a variance on the first run's rows, taken as independent, to the estimate's.

        Each class counts by one over its size, as it does in the variance of a loss or of a contrast.
        """
        rows = self.first_run
        independent = effective_class_sizes(rows.y, rows.sample_weight, len(self.class_sizes))
        is_present = independent > 0
        return float((1 / self.class_sizes[is_present]).sum() / (1 / independent[is_present]).sum())

    def score_confusion(self, confusion: np.ndarray) -> np.ndarray:
        """A confusion metric, on [..., true, predicted]."""
        return self.function(confusion, self.positive)

    @property
    def size(self) -> float:
        """The effective sample size."""
        return float(self.class_sizes.sum())

    def clip(self, low: float, high: float) -> Interval:
        return max(low, self.bounds[0]), min(high, self.bounds[1])


IntervalMethod = Callable[[MetricSample], Interval]


def _with_unstable_fits(sample: MetricSample) -> MetricSample:
    """The sample for an interval's better end, which also allows for the variance from fit to fit.

    Fits differ where each rare row matters. Then a rare test row is missed by the very fit that lacks it,
    and the final fit, which has them all, tends to do better than the folds' did.
    """
    rare_rows = min(_effective_positives(sample.class_sizes, sample.positive), _FEW_RARE_ROWS)
    design_effect = 1 + max(sample.fit_correlation * rare_rows, _DESIGN_INFLUENCE * sample.row_influence)
    return replace(sample, class_sizes=sample.class_sizes / design_effect)


def _allowing_for_unstable_fits(method: IntervalMethod) -> IntervalMethod:
    """For a metric of ranking, whose better end is the upper one."""

    @wraps(method)
    def interval(sample: MetricSample) -> Interval:
        return method(sample)[0], method(_with_unstable_fits(sample))[1]

    return interval


def bootstrap(sample: MetricSample) -> Interval:
    """Bootstrap of the first run's rows, in resamples of the effective sample size. It serves any metric.

    The interval spans both the percentile one, with its median moved onto the estimate, and the basic
    (reflected) one, which allows for a biased metric. Its ends are NaN if most resamples have no value.
    """
    rng, retained = np.random.default_rng(0), sample.first_run
    full_size = len(retained.y) / sample.variance_scale
    size = min(max(round(full_size), 2), _MAX_RESAMPLE_ROWS)
    resamples = (rng.integers(len(retained.y), size=size) for _ in range(_BOOTSTRAP_RESAMPLES))
    scores = np.array([sample.score(retained.take(rows)) for rows in resamples])
    scores = scores[np.isfinite(scores)]
    if len(scores) < _BOOTSTRAP_RESAMPLES / 2:
        return np.nan, np.nan
    low, median, high = np.quantile(scores, [0.025, 0.5, 0.975]).tolist()
    observed = sample.score(retained)
    below, above = max(median - low, high - observed), max(high - median, observed - low)
    scale = sqrt(size / full_size)
    return sample.clip(sample.mean - scale * below, sample.mean + scale * above)


def bayesian_bootstrap(sample: MetricSample) -> Interval:
    """Bayesian bootstrap of the confusion matrix.

    One prior row for each class keeps a perfect score from seeming certain. No shift takes the lower end
    across zero. Each class's rates vary by its rows and from fit to fit, and its size by its rows alone.
    """
    confusion, classes = sample.confusion, len(sample.confusion)
    totals = confusion.sum(1, keepdims=True)
    sizes = np.where(totals > 0, sample.class_sizes[:, None], 1.0)
    counts = safe_divide(confusion, totals) / (1 / sizes + sample.fit_correlation)
    prior = np.where(np.eye(classes), 0.5, 0.5 / (classes - 1))
    rng, draws = np.random.default_rng(0), min(2000, max(100, _MAX_DRAWN_CELLS // confusion.size))
    rates = rng.standard_gamma(counts + prior, (draws, classes, classes))
    class_totals = rng.standard_gamma(sizes + 0.5, (draws, classes, 1)) * totals / sizes
    scores = np.sort(sample.score_confusion(class_totals * rates / rates.sum(-1, keepdims=True)))
    tail = int(0.025 * draws)
    low, high = float(scores[tail]), float(scores[-1 - tail])
    observed = float(sample.score_confusion(confusion))
    # Many classes' prior rows add up, and would pull the whole interval off the estimate.
    prior_bias = float(observed - scores[draws // 2]) * (1 - 2 / classes)
    low, high = max(low + prior_bias, min(low, 0.0)), high + max(prior_bias, 0.0)
    # Where runs disagree, the mean of their scores lies off the score of their mean counts.
    shift = sample.mean - observed
    return max(low + shift, min(low, 0.0)), min(high + shift, sample.bounds[1])


def skewed_mean(sample: MetricSample) -> Interval:
    """Score interval of a mean over rows whose variance grows with the mean, as their skewness implies.

    A few rare rows make up most of a loss, so a sample that scores low also understates the variance.
    For values of 0 and 1 this is close to Wilson's interval, and on many rows it is the normal one.
    A sample may hold no miss at all, so the worse end reaches as far as unseen misses would take it.
    """
    rows = sample.first_run
    values = sample.function(rows)
    terms = (values - rows.average(values)) * rows.sample_weight / rows.total_weight
    variance = float((terms**2).sum())
    skew = float((terms**3).sum()) / variance if variance > 0 else 0.0

    def ends(variance_scale: float) -> Interval:
        shift = _Z**2 * variance_scale * skew / 2
        half_width = sqrt(_Z**2 * variance_scale * variance + shift**2)
        return sample.mean + shift - half_width, sample.mean + shift + half_width

    plain, unstable = ends(sample.variance_scale), ends(_with_unstable_fits(sample).variance_scale)
    unseen = sample.mean + _wilson(0.0, sample.size)[1] * (_value_of_a_miss(sample) - sample.mean)
    if sample.higher_is_better:
        return sample.clip(float(np.fmin(plain[0], unseen)), unstable[1])
    return sample.clip(unstable[0], float(np.fmax(plain[1], unseen)))


def _value_of_a_miss(sample: MetricSample) -> float:
    """The metric's value for a row of the rarest class that gets no more than the class shares."""
    rows = sample.first_run
    totals = rows.class_totals()
    miss = replace(
        rows.take(np.arange(1)),
        y=np.array([rarest_class(totals)]),
        labels=np.array([totals.argmax()]),
        proba=totals[None] / totals.sum(),
    )
    return float(sample.function(miss)[0])


def net_benefit(sample: MetricSample) -> Interval:
    """Bayesian bootstrap of the net benefit, which allows for cases where none was found."""
    cost = sample.first_run.operating_condition.cost

    def score(confusion: np.ndarray, positive: int) -> np.ndarray:
        found, flagged = confusion[..., positive, positive], confusion[..., positive].sum(-1)
        return (found - (flagged - found) / cost) / confusion.sum((-2, -1))

    return bayesian_bootstrap(replace(sample, function=score))


def calibration_intercept(sample: MetricSample) -> Interval:
    """Wald interval on the robust variance, plus that of the risks' level from fit to fit."""
    fit = Recalibration.fit_intercept(sample.first_run)
    if not fit:
        return np.nan, np.nan
    half_width = _Z * sqrt(
        fit.variance() * sample.variance_scale + _between_fits(sample, sample.first_run.risk)
    )
    return sample.mean - half_width, sample.mean + half_width


def calibration_slope(sample: MetricSample) -> Interval:
    """Wald interval on the robust variance, widened where the risks' spread differs from fit to fit.

    Halving a fit's log odds doubles its slope, so that part multiplies, and mostly raises the upper end.
    """
    fit = Recalibration.fit_slope(sample.first_run)
    if not fit:
        return np.nan, np.nan
    half_width = _Z * sqrt(fit.variance() * sample.variance_scale)
    variation = max(_between_fits(sample, fit.design[:, -1] ** 2), _SPREAD_INFLUENCE * sample.row_influence)
    factor = exp(_Z * sqrt(variation) / 2)
    low, high = sample.mean - half_width, sample.mean + half_width
    return min(low, low / factor), max(high, high * factor)


def _between_fits(sample: MetricSample, values: np.ndarray) -> float:
    """The squared coefficient of variation, from fit to fit, of the mean of the first run's `values`."""
    rare_rows = _effective_positives(sample.class_sizes, sample.positive)
    return between_fold_variation(values, sample.first_run.sample_weight, sample.fold_sizes, rare_rows)


@_allowing_for_unstable_fits
def youden(sample: MetricSample) -> Interval:
    """Interval of the Kolmogorov-Smirnov statistic: Newcombe's, for the two rates at the widest gap.

    That gap is the widest of many, and so too wide. The lower end allows for that, and is 0 unless
    the Kolmogorov-Smirnov test tells the classes apart.
    """
    rows = sample.first_run
    tp, fp = curve_counts(rows.is_positive, rows.risk, rows.weight)
    if not (tp[-1] and fp[-1]):
        return np.nan, np.nan
    positives = _effective_positives(sample.class_sizes, sample.positive)
    negatives = max(sample.size - sample.class_sizes[sample.positive], 1.0)
    widest = np.abs(tp / tp[-1] - fp / fp[-1]).argmax()
    rates = [(tp[widest] / tp[-1], positives), (fp[widest] / fp[-1], negatives)]
    (lesser, _), (greater, _) = rates = sorted(rates)
    (lesser_low, lesser_high), (greater_low, greater_high) = (_wilson(*rate) for rate in rates)
    below, above = (
        hypot(greater - greater_low, lesser_high - lesser),
        hypot(greater_high - greater, lesser - lesser_low),
    )
    scale = sqrt(1 / positives + 1 / negatives)
    optimism = _KS_OPTIMISM * (1 - sample.mean) * scale ** (4 / 3)
    low = sample.mean - below - optimism if sample.mean > _KS_CRITICAL * scale else 0.0
    # The widest gap often lies where every rare row is found, and so hides how much those vary.
    return sample.clip(low, max(sample.mean + above, _wilson(sample.mean, positives)[1]))


@_allowing_for_unstable_fits
def wilson_on_top_share(sample: MetricSample) -> Interval:
    """Wilson's score interval of a lift, on the positive rows or the top ones, whichever are fewer."""
    rows = sample.first_run
    share, prevalence = rows.operating_condition.top_share, rows.average(rows.is_positive)
    positives = max(float(sample.class_sizes[sample.positive]), 1.0)
    if prevalence <= share:  # The lift is the recall over the share.
        low, high = _wilson(sample.mean * share, positives)
        return low / share, high / share
    top_weight = rows.sample_weight[rows.risk >= np.quantile(rows.risk, 1 - share)]
    rows_per_weight = top_weight.sum() / max((top_weight**2).sum(), np.finfo(float).tiny)
    size = max(share * rows.total_weight * rows_per_weight / sample.variance_scale, 1.0)
    low, high = _wilson(min(sample.mean * prevalence, 1.0), size)  # The precision, over the prevalence.
    # The prevalence is an estimate too. Its error is of no account if the top rows are no richer than others.
    error = _Z * max(sample.mean - 1, 0.0) * sqrt((1 - prevalence) / positives)
    low, high = low / prevalence, high / prevalence
    return sample.clip(
        sample.mean - hypot(sample.mean - low, error), sample.mean + hypot(high - sample.mean, error)
    )


def wilson(sample: MetricSample) -> Interval:
    """Wilson's score interval of a proportion of all rows."""
    return _wilson(sample.mean, sample.size)


def wilson_on_positives(sample: MetricSample) -> Interval:
    """Wilson's score interval on the positive rows. The lower end starts from the pooled score if lower."""
    pooled = float(np.fmin(sample.mean, np.mean(sample.pooled_scores or [sample.mean])))
    positives = _effective_positives(sample.class_sizes, sample.positive)
    return _wilson(pooled, positives)[0], _wilson(sample.mean, positives)[1]


@_allowing_for_unstable_fits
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
