"""The metrics, each declared once.

A counted metric is a function of confusion matrices (`[..., true, predicted]`) and the positive class.
An averaged one is a function of a fold's predictions, NaN where the fold cannot give it.
"""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Scored:
    """Predictions for held-out rows. `matched` and `rules` are None for a model without rules."""

    y: np.ndarray
    labels: np.ndarray
    proba: np.ndarray
    positive: int
    matched: np.ndarray | None = None
    rules: int | None = None

    def take(self, rows: np.ndarray) -> "Scored":
        matched = None if self.matched is None else self.matched[rows]
        return Scored(self.y[rows], self.labels[rows], self.proba[rows], self.positive, matched, self.rules)


@dataclass(frozen=True)
class Metric:
    """`pooled` metrics use a run's predictions together; the others are averaged over folds.

    One that `collapses` is 0 on most small sets of rows, whatever it is on them all.
    """

    name: str
    function: Callable[..., Any]
    counted: bool = False
    pooled: bool = True
    higher_is_better: bool = True
    collapses: bool = False

    @property
    def text(self) -> str:
        return inspect.getdoc(self.function) or ""


METRICS: dict[str, Metric] = {}
DEFAULT_METRICS = ("gmean", "auc")


def _metric(**traits: bool) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def declare(function: Callable[..., Any]) -> Callable[..., Any]:
        METRICS[function.__name__] = Metric(function.__name__, function, **traits)
        return function

    return declare


def confusion_of(y: np.ndarray, labels: np.ndarray, classes: int) -> np.ndarray:
    return np.bincount(y * classes + labels, minlength=classes * classes).reshape(classes, classes)


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return top / np.where(bottom > 0, bottom, 1)


def _margins(confusion: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each class: rows rightly predicted, rows that it has, and rows predicted as it."""
    return np.diagonal(confusion, axis1=-2, axis2=-1), confusion.sum(-1), confusion.sum(-2)


def _mean_over(values: np.ndarray, present: np.ndarray) -> np.ndarray:
    return _ratio((values * present).sum(-1), present.sum(-1))


def _of_interest(values: np.ndarray, confusion: np.ndarray, positive: int) -> np.ndarray:
    """The positive class's value or, with many classes, the mean over those that occur."""
    if confusion.shape[-1] == 2:
        return values[..., positive]
    return _mean_over(values, confusion.sum(-1) + confusion.sum(-2) > 0)


@_metric(counted=True)
def accuracy(confusion: np.ndarray, positive: int) -> np.ndarray:
    """The share of rows predicted rightly."""
    right, actual, _ = _margins(confusion)
    return _ratio(right.sum(-1), actual.sum(-1))


@_metric(counted=True)
def balanced_accuracy(confusion: np.ndarray, positive: int) -> np.ndarray:
    """The mean of the classes' recalls."""
    right, actual, _ = _margins(confusion)
    return _mean_over(_ratio(right, actual), actual > 0)


@_metric(counted=True, collapses=True)
def gmean(confusion: np.ndarray, positive: int) -> np.ndarray:
    """The geometric mean of the classes' recalls: 0 if any class is always missed."""
    right, actual, _ = _margins(confusion)
    recalls = np.where(actual > 0, _ratio(right, actual), 1.0)
    return (recalls ** _ratio(np.ones(1), (actual > 0).sum(-1, keepdims=True))).prod(-1)


def _ranked(scored: Scored, area: Callable[[np.ndarray, np.ndarray], float]) -> float:
    """An area under a curve, one class against the rest, averaged over the classes that have one."""
    classes = scored.proba.shape[1]
    areas = []
    for label in [scored.positive] if classes == 2 else range(classes):
        hits, misses = curve_counts(scored.y == label, scored.proba[:, label])
        if hits[-1] and misses[-1]:
            areas.append(area(hits, misses))
    return sum(areas) / len(areas) if areas else np.nan


def curve_counts(is_positive: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """True and false positives as the threshold falls through each distinct score, from (0, 0)."""
    order = np.argsort(-scores)
    ordered = scores[order]
    steps = np.flatnonzero(np.concatenate(([True], ordered[1:] != ordered[:-1], [True])))
    hits = np.concatenate(([0], np.cumsum(is_positive[order])))[steps]
    return hits, steps - hits


@_metric(pooled=False)
def auc(scored: Scored) -> float:
    """The area under the ROC curve: how often a positive row outscores a negative one."""
    return _ranked(scored, lambda tp, fp: (fp[1:] - fp[:-1]) @ (tp[1:] + tp[:-1]) / (2 * tp[-1] * fp[-1]))


@_metric(pooled=False)
def prauc(scored: Scored) -> float:
    """Average precision: the area under the precision-recall curve."""
    return _ranked(scored, lambda tp, fp: ((tp[1:] - tp[:-1]) * tp[1:] / (tp + fp)[1:]).sum() / tp[-1])


@_metric(counted=True)
def f1(confusion: np.ndarray, positive: int) -> np.ndarray:
    """The harmonic mean of precision and recall."""
    right, actual, predicted = _margins(confusion)
    return _of_interest(_ratio(2 * right, actual + predicted), confusion, positive)


@_metric(counted=True)
def precision(confusion: np.ndarray, positive: int) -> np.ndarray:
    """The share of rows predicted positive that are positive; 0 if there are none."""
    right, _, predicted = _margins(confusion)
    return _of_interest(_ratio(right, predicted), confusion, positive)


@_metric(counted=True)
def recall(confusion: np.ndarray, positive: int) -> np.ndarray:
    """The share of positive rows that are found."""
    right, actual, _ = _margins(confusion)
    return _of_interest(_ratio(right, actual), confusion, positive)


@_metric(counted=True)
def specificity(confusion: np.ndarray, positive: int) -> np.ndarray:
    """The share of negative rows that are predicted negative."""
    right, actual, predicted = _margins(confusion)
    others = actual.sum(-1, keepdims=True) - actual
    return _of_interest(_ratio(others - predicted + right, others), confusion, positive)


@_metric(counted=True)
def mcc(confusion: np.ndarray, positive: int) -> np.ndarray:
    """Matthews' correlation between the true and the predicted class, from -1 to 1."""
    right, actual, predicted = _margins(confusion.astype(np.float64))
    total = actual.sum(-1)
    covariance = right.sum(-1) * total - (actual * predicted).sum(-1)
    spread = (total**2 - (actual**2).sum(-1)) * (total**2 - (predicted**2).sum(-1))
    return _ratio(covariance, np.sqrt(np.maximum(spread, 0)))


def squared_errors(scored: Scored) -> np.ndarray:
    """Each row's Brier loss: from 0 to 1 with two classes, and summed over the classes with more."""
    errors = scored.proba.copy()
    errors[np.arange(len(errors)), scored.y] -= 1
    return (errors**2).sum(1) / (2 if errors.shape[1] == 2 else 1)


@_metric(higher_is_better=False)
def brier(scored: Scored) -> float:
    """The mean squared error of the probabilities; lower is better."""
    return float(squared_errors(scored).mean())


@_metric()
def coverage(scored: Scored) -> float:
    """The share of rows that some rule matches."""
    return np.nan if scored.matched is None else float(scored.matched.mean())


@_metric(pooled=False, higher_is_better=False)
def rules(scored: Scored) -> float:
    """The number of rules in the model."""
    return np.nan if scored.rules is None else float(scored.rules)


def score(metric: Metric, scored: Scored, confusion: np.ndarray) -> float:
    return float(metric.function(confusion, scored.positive) if metric.counted else metric.function(scored))


def part_scores(metric: Metric, parts: Sequence[Scored]) -> np.ndarray:
    """The metric on each part of one run's rows; if it `collapses`, the part's jackknife pseudo-value."""
    confusions = np.stack([confusion_of(part.y, part.labels, part.proba.shape[1]) for part in parts])
    if not metric.collapses:
        return np.array([score(metric, *pair) for pair in zip(parts, confusions, strict=True)])
    whole = confusions.sum(0)
    without = metric.function(whole - confusions, parts[0].positive)
    return metric.function(whole, parts[0].positive) + (len(parts) - 1) * (without.mean() - without)
