"""The metrics. Each is one function under `@metric`; see "Adding a metric" in docs/evaluation.md."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from math import inf
from typing import Any

import numpy as np

from kimbal_dsl.evaluation import intervals
from kimbal_dsl.evaluation.intervals import Interval, IntervalMethod, MetricSample
from kimbal_dsl.table import Table


@dataclass(frozen=True, eq=False)
class HeldOutPredictions:
    """Predictions for held-out rows: true `y` and predicted `labels` [rows], and `proba` [rows, classes].

    `matched` [rows] says whether a rule matched, and `rules` is the model's number of rules. Both are None
    for a model without rules. `weight` [rows] holds the sampling weights, or is None if rows count alike.
    """

    y: np.ndarray
    labels: np.ndarray
    proba: np.ndarray
    positive: int
    matched: np.ndarray | None = None
    rules: int | None = None
    weight: np.ndarray | None = None

    @classmethod
    def of(
        cls,
        table: Table,
        rows: np.ndarray,
        labels: np.ndarray,
        proba: np.ndarray,
        matched: np.ndarray | None = None,
        rules: int | None = None,
    ) -> "HeldOutPredictions":
        """Predictions for `rows` of the whole `table`, joined with their classes and population weights."""
        weight = _take(table.population_weight, rows)
        return cls(table.y[rows], labels, proba, table.schema.positive, matched, rules, weight)

    def take(self, rows: np.ndarray) -> "HeldOutPredictions":
        return replace(
            self,
            y=self.y[rows],
            labels=self.labels[rows],
            proba=self.proba[rows],
            matched=_take(self.matched, rows),
            weight=_take(self.weight, rows),
        )

    @classmethod
    def concatenate(cls, parts: Sequence["HeldOutPredictions"]) -> "HeldOutPredictions":
        """The parts' rows together. They come from several models, so there is no number of rules."""
        return cls(
            np.concatenate([part.y for part in parts]),
            np.concatenate([part.labels for part in parts]),
            np.concatenate([part.proba for part in parts]),
            parts[0].positive,
            matched=_concatenate([part.matched for part in parts]),
            weight=_concatenate([part.weight for part in parts]),
        )

    @property
    def total_weight(self) -> float:
        return float(len(self.y) if self.weight is None else self.weight.sum())

    def class_totals(self) -> np.ndarray:
        """Each class's rows, or their weight; of shape [classes]."""
        return np.bincount(self.y, self.weight, minlength=self.proba.shape[1])

    def average(self, values: np.ndarray) -> float:
        """The weighted mean of `values` [rows]; NaN if the rows weigh nothing."""
        return float(np.average(values, weights=self.weight)) if self.total_weight else np.nan

    def confusion_matrix(self) -> np.ndarray:
        """Counts of shape [true, predicted]: integers, or sums of weights."""
        classes = self.proba.shape[1]
        cells = self.y * classes + self.labels
        return np.bincount(cells, self.weight, minlength=classes * classes).reshape(classes, classes)


def _take(values: np.ndarray | None, rows: np.ndarray) -> np.ndarray | None:
    return None if values is None else values[rows]


def _concatenate(parts: Sequence[np.ndarray | None]) -> np.ndarray | None:
    """The parts together; None if any is."""
    known = [part for part in parts if part is not None]
    return np.concatenate(known) if len(known) == len(parts) else None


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
        return self.aggregation is Aggregation.POOLED or self.interval is intervals.bootstrap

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

_UNIT = (0.0, 1.0)
_DEFAULT_INTERVALS: dict[Aggregation, IntervalMethod] = {
    Aggregation.POOLED: intervals.bootstrap,
    Aggregation.FOLD_MEAN: intervals.bootstrap,
    Aggregation.ROW_MEAN: intervals.normal,
    Aggregation.CONFUSION: intervals.bayesian_bootstrap,
}


def metric(
    aggregation: Aggregation = Aggregation.POOLED, *, interval: IntervalMethod | None = None, **traits: Any
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Declare a metric, named after the function. `traits` are the other fields of `Metric`."""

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


def curve_counts(
    is_positive: np.ndarray, scores: np.ndarray, weight: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Cumulative true and false positives as the threshold falls through each distinct score, from (0, 0).

    With `weight` they are sums of weights, and rows that weigh nothing give no point.
    """
    if weight is not None and weight.any() and not weight.all():
        is_positive, scores, weight = (values[weight > 0] for values in (is_positive, scores, weight))
    order = np.argsort(-scores)
    sorted_scores = scores[order]
    flagged = np.flatnonzero(np.concatenate(([True], sorted_scores[1:] != sorted_scores[:-1], [True])))

    def cumulative(values: np.ndarray) -> np.ndarray:
        return np.concatenate(([0], np.cumsum(values[order])))[flagged]

    if weight is None:
        true_positives = cumulative(is_positive)
        return true_positives, flagged - true_positives
    return cumulative(weight * is_positive), cumulative(weight * ~is_positive)


def _safe_divide(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Division in which a denominator of 0 counts as 1."""
    return numerator / np.where(denominator > 0, denominator, 1)


def _class_counts(confusion: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each class: true positives, actual rows (the support), and rows predicted as it."""
    return np.diagonal(confusion, axis1=-2, axis2=-1), confusion.sum(-1), confusion.sum(-2)


def _macro_average(values: np.ndarray, present: np.ndarray) -> np.ndarray:
    """The mean over the classes (the last axis) that are `present`."""
    return _safe_divide((values * present).sum(-1), present.sum(-1))


def _binary_or_macro(values: np.ndarray, confusion: np.ndarray, positive: int) -> np.ndarray:
    """The positive class's value or, with many classes, the macro average over those that occur."""
    if confusion.shape[-1] == 2:
        return values[..., positive]
    return _macro_average(values, confusion.sum(-1) + confusion.sum(-2) > 0)


def _one_vs_rest(predictions: HeldOutPredictions, area: Callable[[np.ndarray, np.ndarray], float]) -> float:
    """The macro average of a function of `curve_counts`, over the classes that have a curve."""
    classes = predictions.proba.shape[1]
    areas = []
    for label in [predictions.positive] if classes == 2 else range(classes):
        tp, fp = curve_counts(predictions.y == label, predictions.proba[:, label], predictions.weight)
        if tp[-1] and fp[-1]:
            areas.append(area(tp, fp))
    return sum(areas) / len(areas) if areas else np.nan


@metric(Aggregation.CONFUSION, bounds=_UNIT, synonyms=("acc",))
def accuracy(confusion: np.ndarray, positive: int) -> np.ndarray:
    """The share of rows predicted rightly."""
    correct, actual, _ = _class_counts(confusion)
    return _safe_divide(correct.sum(-1), actual.sum(-1))


@metric(
    Aggregation.CONFUSION,
    bounds=_UNIT,
    synonyms=("bacc", "bal_acc", "bac", "uar", "macro_recall", "recall_macro"),
)
def balanced_accuracy(confusion: np.ndarray, positive: int) -> np.ndarray:
    """The mean of the classes' recalls."""
    correct, actual, _ = _class_counts(confusion)
    return _macro_average(_safe_divide(correct, actual), actual > 0)


@metric(Aggregation.CONFUSION, bounds=_UNIT, needs_jackknife=True, synonyms=("gm", "geometric_mean"))
def gmean(confusion: np.ndarray, positive: int) -> np.ndarray:
    """The geometric mean of the classes' recalls: 0 if any class is always missed."""
    correct, actual, _ = _class_counts(confusion)
    recalls = np.where(actual > 0, _safe_divide(correct, actual), 1.0)
    return (recalls ** _safe_divide(np.ones(1), (actual > 0).sum(-1, keepdims=True))).prod(-1)


@metric(
    Aggregation.FOLD_MEAN,
    interval=intervals.hanley_mcneil,
    bounds=_UNIT,
    needs_two_classes=True,
    synonyms=("roc_auc", "auroc", "auc_roc", "roc", "c_statistic", "c_index", "concordance"),
)
def auc(predictions: HeldOutPredictions) -> float:
    """The area under the ROC curve: how often a positive row outscores a negative one."""
    return _one_vs_rest(
        predictions, lambda tp, fp: (fp[1:] - fp[:-1]) @ (tp[1:] + tp[:-1]) / (2 * tp[-1] * fp[-1])
    )


@metric(
    Aggregation.FOLD_MEAN,
    interval=intervals.wilson_on_positives,
    bounds=_UNIT,
    needs_two_classes=True,
    biased_in_folds=True,
    synonyms=("average_precision", "ap", "auprc", "aupr", "auc_pr", "prc"),
)
def prauc(predictions: HeldOutPredictions) -> float:
    """Average precision: the area under the precision-recall curve."""
    return _one_vs_rest(
        predictions, lambda tp, fp: ((tp[1:] - tp[:-1]) * tp[1:] / (tp + fp)[1:]).sum() / tp[-1]
    )


@metric(Aggregation.CONFUSION, bounds=_UNIT, synonyms=("f", "f_measure", "f1_measure", "f_score", "dice"))
def f1(confusion: np.ndarray, positive: int) -> np.ndarray:
    """The harmonic mean of precision and recall."""
    correct, actual, predicted = _class_counts(confusion)
    return _binary_or_macro(_safe_divide(2 * correct, actual + predicted), confusion, positive)


@metric(Aggregation.CONFUSION, bounds=_UNIT, synonyms=("ppv", "positive_predictive_value"))
def precision(confusion: np.ndarray, positive: int) -> np.ndarray:
    """The share of rows predicted positive that are positive; 0 if there are none."""
    correct, _, predicted = _class_counts(confusion)
    return _binary_or_macro(_safe_divide(correct, predicted), confusion, positive)


@metric(
    Aggregation.CONFUSION,
    bounds=_UNIT,
    synonyms=("sensitivity", "sens", "tpr", "true_positive_rate", "hit_rate", "detection_rate"),
)
def recall(confusion: np.ndarray, positive: int) -> np.ndarray:
    """The share of positive rows that are found."""
    correct, actual, _ = _class_counts(confusion)
    return _binary_or_macro(_safe_divide(correct, actual), confusion, positive)


@metric(Aggregation.CONFUSION, bounds=_UNIT, synonyms=("spec", "tnr", "true_negative_rate", "selectivity"))
def specificity(confusion: np.ndarray, positive: int) -> np.ndarray:
    """The share of negative rows that are predicted negative."""
    correct, actual, predicted = _class_counts(confusion)
    negatives = actual.sum(-1, keepdims=True) - actual
    return _binary_or_macro(_safe_divide(negatives - predicted + correct, negatives), confusion, positive)


@metric(
    Aggregation.CONFUSION,
    bounds=(-1.0, 1.0),
    synonyms=("matthews", "matthews_corrcoef", "matthews_correlation", "phi"),
)
def mcc(confusion: np.ndarray, positive: int) -> np.ndarray:
    """Matthews' correlation between the true and the predicted class, from -1 to 1."""
    correct, actual, predicted = _class_counts(confusion.astype(np.float64))
    total = actual.sum(-1)
    covariance = correct.sum(-1) * total - (actual * predicted).sum(-1)
    variances = (total**2 - (actual**2).sum(-1)) * (total**2 - (predicted**2).sum(-1))
    return _safe_divide(covariance, np.sqrt(np.maximum(variances, 0)))


def _brier_interval(sample: MetricSample) -> Interval:
    """The normal interval, within the narrower range that two classes allow."""
    low, high = intervals.normal(sample)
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
