"""The metrics. Each is one function under `@metric`, named as in a spec; its docstring is its help."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from math import inf
from typing import Any, Literal

import numpy as np

from kimbal_dsl.core.arithmetic import safe_divide
from kimbal_dsl.evaluation import intervals
from kimbal_dsl.evaluation.averaging import binary_or_macro, confusion_totals, macro_average, one_vs_rest
from kimbal_dsl.evaluation.intervals import Interval, IntervalMethod, MetricSample
from kimbal_dsl.evaluation.predictions import HeldOutPredictions, curve_counts
from kimbal_dsl.evaluation.recalibration import PROBA_FLOOR, Recalibration


class Aggregation(Enum):
    """What a metric's function takes and gives, and so how a run's folds become one score."""

    POOLED = auto()  # Predictions to a float, on all of a run's rows together.
    FOLD_MEAN = auto()  # Predictions to a float, on each fold; then averaged.
    ROW_MEAN = auto()  # Predictions to a value for each row; then averaged.
    CONFUSION = auto()  # Confusion matrices [..., true, predicted] and the positive class, to scores [...].


@dataclass(frozen=True)
class Metric:
    """A metric's declaration. Its function gives NaN where the rows allow no value."""

    name: str
    function: Callable[..., Any]
    aggregation: Aggregation
    interval: IntervalMethod
    bounds: Interval = (-inf, inf)
    synonyms: tuple[str, ...] = ()  # Other tools' names for it, which lead users to ours.
    higher_is_better: bool = True
    ideal: float | None = None  # If given, the nearest to it is best, as with a calibration slope.
    needs_two_classes: bool = False  # Rows of one class score NaN, without a call of the function.
    biased_in_folds: bool = False  # Small folds score too well, so its interval needs the pooled scores.
    needs_jackknife: bool = False  # It is 0 on most small sets of rows, so `compare` takes jackknife values.
    no_value_reason: str = "no row is of the positive class"  # Why rows of two classes may give it no value.
    describes: Literal["positives", "negatives", "both"] | None = None  # A subgroup without those has none.
    macro_averaged: bool = False  # The positive class's figure or, with over two classes, the mean of all.
    counts_rules: bool = False  # A model's size: each fold's rules are counted, and it prints as a count.

    @property
    def description(self) -> str:
        """The help text: the function's docstring."""
        return inspect.getdoc(self.function) or ""

    @property
    def pools_runs(self) -> bool:
        """Whether it is always scored on each run's rows together."""
        return self.aggregation is Aggregation.POOLED or self.biased_in_folds

    @property
    def retains_rows(self) -> bool:
        """Whether one run's predictions are kept for its interval."""
        return (
            self.aggregation in (Aggregation.POOLED, Aggregation.ROW_MEAN)
            or self.interval is intervals.bootstrap
        )

    def score(self, predictions: HeldOutPredictions) -> float:
        """The metric on these rows together."""
        if self.needs_two_classes and np.count_nonzero(predictions.class_totals()) < 2:
            return np.nan
        if self.aggregation is Aggregation.CONFUSION:
            return float(self.function(predictions.confusion_matrix(), predictions.positive))
        if self.aggregation is Aggregation.ROW_MEAN:
            return predictions.average(self.function(predictions))
        return float(self.function(predictions))

    def utility(self, score: float) -> float:
        """The score on a scale where higher is better."""
        if self.ideal is not None:
            return -abs(score - self.ideal)
        return score if self.higher_is_better else -score


METRICS: dict[str, Metric] = {}
DEFAULT_METRICS = ("gmean", "auc")
# These describe a model: they read neither true classes nor probabilities.
DESCRIPTIVE_METRICS = ("rules", "coverage")

_UNIT = (0.0, 1.0)
_DEFAULT_INTERVALS: dict[Aggregation, IntervalMethod] = {
    Aggregation.POOLED: intervals.bootstrap,
    Aggregation.FOLD_MEAN: intervals.bootstrap,
    Aggregation.ROW_MEAN: intervals.skewed_mean,
    Aggregation.CONFUSION: intervals.bayesian_bootstrap,
}


def metric(
    aggregation: Aggregation = Aggregation.POOLED, *, interval: IntervalMethod | None = None, **traits: Any
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Declare a metric, named after the function. `traits` are the other fields of `Metric`.

    A `POOLED` or `FOLD_MEAN` function must honor `predictions.weight` itself. Their default interval is the
    bootstrap, which is too narrow for a perfect score on few rows; prefer a special one where it fits.
    """

    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        name = function.__name__
        METRICS[name] = Metric(
            name, function, aggregation, interval or _DEFAULT_INTERVALS[aggregation], **traits
        )
        return function

    return register


def needs_rule_count(names: Iterable[str]) -> bool:
    """Whether any of these metrics reads the number of rules in each fold's model."""
    return any(METRICS[name].counts_rules for name in names)


def part_scores(metric: Metric, parts: Sequence[HeldOutPredictions]) -> np.ndarray:
    """The metric on each part of one run's rows; if it `needs_jackknife`, the part's pseudo-value."""
    if not metric.needs_jackknife or len(parts) == 1:
        return np.array([metric.score(part) for part in parts])
    if metric.aggregation is Aggregation.CONFUSION:
        confusions = np.stack([part.confusion_matrix() for part in parts])
        total, positive = confusions.sum(0), parts[0].positive
        overall, left_out = metric.function(total, positive), metric.function(total - confusions, positive)
    else:
        remainders = (
            HeldOutPredictions.concatenate([*parts[:i], *parts[i + 1 :]]) for i in range(len(parts))
        )
        overall = metric.score(HeldOutPredictions.concatenate(parts))
        left_out = np.array([metric.score(remainder) for remainder in remainders])
    return overall + (len(parts) - 1) * (left_out.mean() - left_out)


@metric(Aggregation.CONFUSION, bounds=_UNIT, synonyms=("acc",))
def accuracy(confusion: np.ndarray, positive: int) -> np.ndarray:
    """The share of rows predicted rightly."""
    correct, actual, _ = confusion_totals(confusion)
    return safe_divide(correct.sum(-1), actual.sum(-1))


@metric(
    Aggregation.CONFUSION,
    bounds=_UNIT,
    synonyms=("bacc", "bal_acc", "bac", "uar", "macro_recall", "recall_macro"),
    describes="both",
)
def balanced_accuracy(confusion: np.ndarray, positive: int) -> np.ndarray:
    """The mean of the classes' recalls."""
    correct, actual, _ = confusion_totals(confusion)
    return macro_average(safe_divide(correct, actual), actual > 0)


@metric(
    Aggregation.CONFUSION,
    bounds=_UNIT,
    needs_jackknife=True,
    synonyms=("gm", "geometric_mean"),
    describes="both",
)
def gmean(confusion: np.ndarray, positive: int) -> np.ndarray:
    """The geometric mean of the classes' recalls: 0 if any class is always missed."""
    correct, actual, _ = confusion_totals(confusion)
    recalls = np.where(actual > 0, safe_divide(correct, actual), 1.0)
    return (recalls ** safe_divide(np.ones(1), (actual > 0).sum(-1, keepdims=True))).prod(-1)


@metric(
    Aggregation.FOLD_MEAN,
    interval=intervals.hanley_mcneil,
    bounds=_UNIT,
    needs_two_classes=True,
    synonyms=("roc_auc", "auroc", "auc_roc", "roc", "c_statistic", "c_index", "concordance"),
    macro_averaged=True,
)
def auc(predictions: HeldOutPredictions) -> float:
    """The area under the ROC curve: how often a positive row outscores a negative one."""
    return one_vs_rest(
        predictions, lambda tp, fp: (fp[1:] - fp[:-1]) @ (tp[1:] + tp[:-1]) / (2 * tp[-1] * fp[-1])
    )


@metric(
    Aggregation.FOLD_MEAN,
    interval=intervals.wilson_on_positives,
    bounds=_UNIT,
    needs_two_classes=True,
    biased_in_folds=True,
    synonyms=("average_precision", "ap", "auprc", "aupr", "auc_pr", "prc"),
    macro_averaged=True,
)
def prauc(predictions: HeldOutPredictions) -> float:
    """Average precision: the area under the precision-recall curve."""
    return one_vs_rest(
        predictions, lambda tp, fp: ((tp[1:] - tp[:-1]) * tp[1:] / (tp + fp)[1:]).sum() / tp[-1]
    )


@metric(
    Aggregation.CONFUSION,
    bounds=_UNIT,
    synonyms=("f", "f_measure", "f1_measure", "f_score", "dice"),
    describes="positives",
    macro_averaged=True,
)
def f1(confusion: np.ndarray, positive: int) -> np.ndarray:
    """The harmonic mean of precision and recall."""
    correct, actual, predicted = confusion_totals(confusion)
    return binary_or_macro(safe_divide(2 * correct, actual + predicted), confusion, positive)


@metric(
    Aggregation.CONFUSION,
    bounds=_UNIT,
    synonyms=("ppv", "positive_predictive_value"),
    describes="positives",
    macro_averaged=True,
)
def precision(confusion: np.ndarray, positive: int) -> np.ndarray:
    """The share of rows predicted positive that are positive; 0 if there are none."""
    correct, _, predicted = confusion_totals(confusion)
    return binary_or_macro(safe_divide(correct, predicted), confusion, positive)


@metric(
    Aggregation.CONFUSION,
    bounds=_UNIT,
    synonyms=("sensitivity", "sens", "tpr", "true_positive_rate", "hit_rate", "detection_rate"),
    describes="positives",
    macro_averaged=True,
)
def recall(confusion: np.ndarray, positive: int) -> np.ndarray:
    """The share of positive rows that are found."""
    correct, actual, _ = confusion_totals(confusion)
    return binary_or_macro(safe_divide(correct, actual), confusion, positive)


@metric(
    Aggregation.CONFUSION,
    bounds=_UNIT,
    synonyms=("spec", "tnr", "true_negative_rate", "selectivity"),
    describes="negatives",
    macro_averaged=True,
)
def specificity(confusion: np.ndarray, positive: int) -> np.ndarray:
    """The share of negative rows that are predicted negative."""
    correct, actual, predicted = confusion_totals(confusion)
    negatives = actual.sum(-1, keepdims=True) - actual
    return binary_or_macro(safe_divide(negatives - predicted + correct, negatives), confusion, positive)


@metric(
    Aggregation.CONFUSION,
    bounds=_UNIT,
    synonyms=("negative_predictive_value",),
    describes="negatives",
    macro_averaged=True,
)
def npv(confusion: np.ndarray, positive: int) -> np.ndarray:
    """The share of rows predicted negative that are negative; 0 if there are none."""
    correct, actual, predicted = confusion_totals(confusion)
    cleared = actual.sum(-1, keepdims=True) - predicted
    return binary_or_macro(safe_divide(cleared - actual + correct, cleared), confusion, positive)


@metric(
    Aggregation.CONFUSION,
    bounds=(-1.0, 1.0),
    synonyms=("matthews", "matthews_corrcoef", "matthews_correlation", "phi"),
    describes="both",
)
def mcc(confusion: np.ndarray, positive: int) -> np.ndarray:
    """Matthews' correlation between the true and the predicted class, from -1 to 1."""
    correct, actual, predicted = confusion_totals(confusion.astype(np.float64))
    total = actual.sum(-1)
    covariance = correct.sum(-1) * total - (actual * predicted).sum(-1)
    variances = (total**2 - (actual**2).sum(-1)) * (total**2 - (predicted**2).sum(-1))
    return safe_divide(covariance, np.sqrt(np.maximum(variances, 0)))


def _brier_interval(sample: MetricSample) -> Interval:
    """The interval of a mean, within the narrower range that two classes allow."""
    low, high = intervals.skewed_mean(sample)
    return (low, min(high, 1.0)) if len(sample.class_sizes) == 2 else (low, high)


@metric(
    Aggregation.ROW_MEAN,
    interval=_brier_interval,
    bounds=(0.0, 2.0),
    higher_is_better=False,
    synonyms=("brier_score_loss", "neg_brier"),
)
def brier(predictions: HeldOutPredictions) -> np.ndarray:
    """The mean squared error of the probabilities; lower is better."""
    errors = predictions.proba.copy()
    errors[np.arange(len(errors)), predictions.y] -= 1
    # Two classes have the same error, which by convention counts once.
    return (errors**2).sum(1) / (2 if errors.shape[1] == 2 else 1)


@metric(
    Aggregation.ROW_MEAN,
    bounds=(0.0, inf),
    higher_is_better=False,
    synonyms=("cross_entropy", "neg_log_loss", "nll"),
)
def logloss(predictions: HeldOutPredictions) -> np.ndarray:
    """The mean negative log of the true class's probability; lower is better."""
    return -np.log(predictions.proba[np.arange(len(predictions.y)), predictions.y].clip(PROBA_FLOOR))


@metric(
    interval=intervals.calibration_slope,
    ideal=1.0,
    needs_two_classes=True,
    needs_jackknife=True,
    no_value_reason="the risks vary too little for so few rows, or separate the classes",
    synonyms=("calibration_slope", "calibration"),
)
def slope(predictions: HeldOutPredictions) -> float:
    """The calibration slope: 1 is ideal, and less means that the risks are too extreme."""
    fit = Recalibration.fit_slope(predictions)
    return fit.value if fit else np.nan


@metric(
    interval=intervals.calibration_intercept,
    ideal=0.0,
    needs_two_classes=True,
    needs_jackknife=True,
    synonyms=("calibration_intercept", "calibration_in_the_large", "citl"),
)
def intercept(predictions: HeldOutPredictions) -> float:
    """Calibration-in-the-large, in log odds: 0 is ideal, and more means that the risks are too low."""
    fit = Recalibration.fit_intercept(predictions)
    return fit.value if fit else np.nan


@metric(
    interval=intervals.youden,
    bounds=_UNIT,
    needs_two_classes=True,
    needs_jackknife=True,
    synonyms=("kolmogorov_smirnov", "ks_statistic"),
    macro_averaged=True,
)
def ks(predictions: HeldOutPredictions) -> float:
    """The Kolmogorov-Smirnov statistic: the widest gap between the two classes' distributions of risk."""
    return one_vs_rest(predictions, lambda tp, fp: np.abs(tp / tp[-1] - fp / fp[-1]).max())


@metric(
    interval=intervals.wilson_on_top_share,
    bounds=(0.0, inf),
    needs_two_classes=True,
    needs_jackknife=True,
    synonyms=("top_decile_lift", "decile_lift"),
)
def lift(predictions: HeldOutPredictions) -> float:
    """The positive rate in the riskiest 10% of rows, or the share of `decide top`, over the rate in all."""
    tp, fp = curve_counts(predictions.is_positive, predictions.risk, predictions.weight)
    share = predictions.operating_condition.top_share
    # Interpolation takes rows that tie at the edge in proportion.
    return np.interp(share * (tp[-1] + fp[-1]), tp + fp, tp) / (share * tp[-1]) if tp[-1] else np.nan


@metric(
    Aggregation.ROW_MEAN,
    interval=intervals.net_benefit,
    bounds=(-inf, 1.0),
    synonyms=("nb", "decision_curve", "dca"),
)
def net_benefit(predictions: HeldOutPredictions) -> np.ndarray:
    """(Cases found - false alarms / N) per row, where N is `decide cost(N)`, or else negatives per case."""
    gain = np.where(predictions.is_positive, 1.0, -1 / predictions.operating_condition.cost)
    return gain * (predictions.labels == predictions.positive)


@metric(Aggregation.ROW_MEAN, interval=intervals.wilson, bounds=_UNIT)
def coverage(predictions: HeldOutPredictions) -> np.ndarray:
    """The share of rows that some rule matches."""
    return np.full(len(predictions.y), np.nan) if predictions.matched is None else predictions.matched


@metric(
    Aggregation.FOLD_MEAN,
    interval=intervals.fold_quantiles,
    bounds=(0.0, inf),
    higher_is_better=False,
    counts_rules=True,
)
def rules(predictions: HeldOutPredictions) -> float:
    """The number of rules in the model."""
    return np.nan if predictions.rules is None else float(predictions.rules)
