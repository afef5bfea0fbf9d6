"""Accumulates one pipeline's scores fold by fold. The estimates do not depend on the order of arrival."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import isfinite

import numpy as np

from kimbal_dsl.core.arithmetic import safe_divide
from kimbal_dsl.evaluation.block_jackknife import jackknife_half_width
from kimbal_dsl.evaluation.fit_variance import FitVariance
from kimbal_dsl.evaluation.intervals import MetricSample
from kimbal_dsl.evaluation.metrics import METRICS, Aggregation, Metric
from kimbal_dsl.evaluation.predictions import HeldOutPredictions
from kimbal_dsl.methods.weighting import effective_class_sizes

# The fields of `_FoldScores` before `scores`.
_FOLD_FIELDS = 6
# A provisional score stands once it rests on this many rows: scoring all again after each fold is quadratic.
_PROVISIONAL_ROWS = 100_000


@dataclass(frozen=True)
class Estimate:
    """The mean over runs, its standard deviation over runs, and a 95% interval. None if it has no value."""

    mean: float | None = None
    std: float | None = None
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True, eq=False)
class _FoldScores:
    """Arrays with an entry for each fold, in order of run and fold. `scores` is by metric."""

    run: np.ndarray
    fold: np.ndarray
    rows: np.ndarray
    weight: np.ndarray
    majority_recall: np.ndarray  # That of the commonest class.
    majority_size: np.ndarray  # Its effective sample size.
    scores: dict[str, np.ndarray]


class _RunPool:
    """Holds a run's predictions until its last fold arrives, then scores its rows together.

    That serves the metrics that always pool, and those that need two classes where no fold holds two.
    The first run's predictions stay if an interval resamples them.
    """

    def __init__(self, metrics: Sequence[Metric], folds_per_run: int, retains_rows: bool) -> None:
        self._metrics = [metric for metric in metrics if metric.pools_runs or metric.needs_two_classes]
        self._always_pools = any(metric.pools_runs for metric in metrics)
        self._retains_rows = retains_rows or any(metric.retains_rows for metric in metrics)
        self._folds_per_run = folds_per_run
        self._pending: dict[int, dict[int, HeldOutPredictions]] = {}
        self._skipped: set[int] = set()
        self._first_run: int | None = None
        self._first_folds: dict[int, HeldOutPredictions] = {}
        self._provisional: dict[tuple[int, str], float] = {}
        self.scores: dict[int, dict[str, float]] = {}  # By finished run, then by metric.

    def add(
        self,
        run: int,
        fold: int,
        predictions: HeldOutPredictions,
        fold_scores: dict[str, float],
        has_two_classes: bool,
    ) -> None:
        if self._retains_rows:
            if self._first_run is None or run < self._first_run:
                self._first_run, self._first_folds = run, {}
            if run == self._first_run:
                self._first_folds[fold] = predictions
        if not self._metrics or run in self._skipped:
            return
        if has_two_classes and not self._always_pools:
            self._skipped.add(run)
            self._pending.pop(run, None)
            return
        if self._folds_per_run == 1:
            self.scores[run] = {metric.name: fold_scores[metric.name] for metric in self._metrics}
            return
        self._pending.setdefault(run, {})[fold] = predictions
        if len(self._pending[run]) == self._folds_per_run:
            pooled = _concatenate_folds(self._pending.pop(run))
            self.scores[run] = {metric.name: metric.score(pooled) for metric in self._metrics}

    def score(self, metric: Metric, run: int, provisional: bool) -> float:
        """The metric on the run's rows together; for an unfinished run, on its rows so far."""
        if run in self.scores:
            return self.scores[run][metric.name]
        if provisional and (run, metric.name) in self._provisional:
            return self._provisional[run, metric.name]
        pooled = _concatenate_folds(self._pending[run])
        score = metric.score(pooled)
        if len(pooled.y) >= _PROVISIONAL_ROWS and isfinite(score):
            self._provisional[run, metric.name] = score
        return score

    def first_folds(self) -> dict[int, HeldOutPredictions]:
        return dict(sorted(self._first_folds.items()))

    def first_run(self) -> HeldOutPredictions:
        return _concatenate_folds(self._first_folds)


def _concatenate_folds(folds: dict[int, HeldOutPredictions]) -> HeldOutPredictions:
    return HeldOutPredictions.concatenate([folds[fold] for fold in sorted(folds)])


class ScoreAccumulator:
    """Score accumulator of a repeated cross-validation, with `folds` in each run.

    `y` holds the classes of all rows. `groups` [rows] numbers the independent groups that the rows form,
    and is None where each row stands alone. `fit_variance` is estimated from the folds unless it is given.
    Where the folds follow time, and so test the same rows in every run, `periods` [rows] numbers stretches of
    it. No interval is then narrower than the spread between those implies.
    """

    def __init__(
        self,
        metrics: tuple[str, ...],
        y: np.ndarray,
        classes: int,
        folds: int,
        groups: np.ndarray | None = None,
        fit_variance: FitVariance | None = None,
        periods: np.ndarray | None = None,
    ) -> None:
        self.metrics = [METRICS[name] for name in metrics]
        self._y, self._classes, self._groups = y, classes, groups
        self._positive, self._majority = 0, int(np.bincount(y + 1, minlength=2)[1:].argmax())
        self._tested, self._weight = np.zeros(len(y), np.bool_), np.zeros(len(y))
        self._known_fit_variance = fit_variance
        self._confusions: dict[int, np.ndarray] = {}
        self._periods, self._periods_by_fold = periods, dict[int, np.ndarray]()
        self._pool = _RunPool(self.metrics, folds, retains_rows=periods is not None)
        # Flat, as there may be millions of folds: the fields of `_FoldScores`, with a score for each metric.
        self._records = array("d")
        self._record_width = _FOLD_FIELDS + len(metrics)

    def add(self, run: int, fold: int, rows: np.ndarray, predictions: HeldOutPredictions) -> None:
        """Record one fold. `rows` are the indices of its test rows."""
        confusion = predictions.confusion_matrix()
        majority = confusion[self._majority]
        recall = majority[self._majority] / (majority.sum() or 1)
        size = effective_class_sizes(predictions.y, predictions.sample_weight, self._classes)[self._majority]
        scores = [
            float(metric.function(confusion, predictions.positive))
            if metric.aggregation is Aggregation.CONFUSION
            else metric.score(predictions)
            for metric in self.metrics
        ]
        self._records.extend([run, fold, len(rows), predictions.total_weight, recall, size, *scores])
        self._confusions[run] = self._confusions.get(run, 0) + confusion
        self._tested[rows], self._weight[rows] = True, predictions.sample_weight
        self._positive = predictions.positive
        if self._periods is not None:
            self._periods_by_fold[fold] = self._periods[rows]
        by_name = {metric.name: score for metric, score in zip(self.metrics, scores, strict=True)}
        self._pool.add(run, fold, predictions, by_name, has_two_classes=bool(confusion.any(1).sum() > 1))

    @property
    def folds(self) -> int:
        """The number of folds recorded, over all runs."""
        return len(self._records) // self._record_width

    @property
    def confusion(self) -> np.ndarray:
        """The confusion matrix, summed over all runs."""
        return sum(self._confusions.values(), np.zeros((self._classes, self._classes), np.int64))

    @property
    def tested_class_counts(self) -> np.ndarray:
        """The distinct rows tested in each class."""
        return np.bincount(self._y[self._tested], minlength=self._classes)

    @property
    def fit_variance(self) -> FitVariance:
        return self._fit_variance(self._fold_scores())

    def scores_by_fold(self) -> dict[str, np.ndarray]:
        """Columns `run`, `fold`, `rows` and each metric, in order of run and fold."""
        folds = self._fold_scores()
        counts = {"run": folds.run, "fold": folds.fold, "rows": folds.rows}
        return {name: column.astype(np.int64) for name, column in counts.items()} | folds.scores

    def estimates(self, with_intervals: bool = True) -> dict[str, Estimate]:
        """Each metric's estimate from the folds so far. Without intervals it is provisional, and may lag."""
        folds = self._fold_scores()
        return {metric.name: self._estimate(metric, folds, with_intervals) for metric in self.metrics}

    def notes(self) -> list[str]:
        """Sentences on each metric that some folds could not give for lack of a second class."""
        folds = self._fold_scores()
        notes, one_class = [], np.count_nonzero(self.confusion.any(1)) < 2
        for metric in self.metrics:
            name, total = metric.name, len(folds.run)
            used = int((~np.isnan(folds.scores[name])).sum())
            if not metric.needs_two_classes or (used == total and not metric.pools_runs):
                continue
            if np.isnan(self._run_scores(metric, folds)).all():
                reason = "the test rows hold one class" if one_class else metric.no_value_reason
                notes.append(f"`{name}` has no value, since {reason}.")
            elif metric.aggregation is not Aggregation.FOLD_MEAN or used == total:
                continue
            elif used:
                notes.append(f"`{name}` is the mean of the {used} of {total} folds that hold two classes.")
            else:
                notes.append(f"No fold holds two classes, so `{name}` ranks each run's rows together.")
        return notes

    def _fold_scores(self) -> _FoldScores:
        records = np.array(self._records).reshape(-1, self._record_width)
        columns = records[np.lexsort((records[:, 1], records[:, 0]))].T
        names = [metric.name for metric in self.metrics]
        run, fold, rows, weight, recall, size = columns[:_FOLD_FIELDS]
        scores = dict(zip(names, columns[_FOLD_FIELDS:], strict=True))
        return _FoldScores(run, fold, rows, weight, recall, size, scores)

    def _estimate(self, metric: Metric, folds: _FoldScores, with_interval: bool) -> Estimate:
        scores = self._run_scores(metric, folds, provisional=not with_interval)
        scores = scores[~np.isnan(scores)]
        if not len(scores):
            return Estimate()
        mean = float(scores.mean())
        std = float(scores.std(ddof=1)) if len(scores) > 1 else 0.0
        if with_interval and (not metric.retains_rows or self._pool.first_run().total_weight):
            sample = self._sample(metric, mean, folds)
            low, high = metric.interval(sample)
            if isfinite(low) and isfinite(high):
                half_width = self._half_width_over_periods(metric)
                least_low, least_high = sample.clip(mean - half_width, mean + half_width)
                return Estimate(mean, std, min(low, least_low, mean), max(high, least_high, mean))
        return Estimate(mean, std)

    def _half_width_over_periods(self, metric: Metric) -> float:
        if self._periods is None or metric.counts_rules:
            return 0.0
        folds = self._pool.first_folds()
        return jackknife_half_width(metric, list(folds.values()), [self._periods_by_fold[i] for i in folds])

    def _run_scores(self, metric: Metric, folds: _FoldScores, provisional: bool = False) -> np.ndarray:
        """The metric for each run, in order; NaN where a run has no value."""
        runs = sorted(self._confusions)
        if not runs or not folds.weight.any():
            return np.empty(0)
        if metric.aggregation is Aggregation.CONFUSION:
            return metric.function(np.stack([self._confusions[run] for run in runs]), self._positive)
        if metric.aggregation is Aggregation.POOLED:
            return np.array([self._pool.score(metric, run, provisional) for run in runs])
        scores, run_index = folds.scores[metric.name], np.searchsorted(runs, folds.run)
        weights = ~np.isnan(scores) * (folds.weight if metric.aggregation is Aggregation.ROW_MEAN else 1.0)
        totals = np.bincount(run_index, weights)
        means = np.bincount(run_index, weights * np.nan_to_num(scores)) / np.where(totals > 0, totals, np.nan)
        for index in np.flatnonzero(np.isnan(means)):
            means[index] = self._pool.scores.get(runs[index], {}).get(metric.name, np.nan)
        return means

    @cached_property
    def _inverse_design_effects(self) -> np.ndarray:
        """What a row of each class counts for, if a group's rows of that class are as good as one (Kish)."""
        if self._groups is None:
            return np.ones(self._classes)
        is_labeled = self._y >= 0
        cells = self._groups[is_labeled].astype(np.int64) * self._classes + self._y[is_labeled]
        cells, sizes = np.unique(cells, return_counts=True)
        rows, squares = (np.bincount(cells % self._classes, sizes**power, self._classes) for power in (1, 2))
        return safe_divide(rows, squares)

    def _class_sizes(self) -> np.ndarray:
        """The distinct rows tested in each class, reduced for groups and for unequal weights."""
        y, weight = self._y[self._tested], self._weight[self._tested]
        return self._inverse_design_effects * effective_class_sizes(y, weight, self._classes)

    def _fit_variance(self, folds: _FoldScores) -> FitVariance:
        if self._known_fit_variance:
            return self._known_fit_variance
        if self._tested.sum() <= folds.rows.max():  # One split: no test row trained another's model.
            return FitVariance()
        sizes = self._class_sizes()
        lesser_classes = max(int(np.count_nonzero(sizes)) - 1, 1)
        rare_rows = float(sizes.sum() - sizes.max()) / lesser_classes
        majority_sizes = self._inverse_design_effects[self._majority] * folds.majority_size
        return FitVariance.of_folds(folds.majority_recall, majority_sizes, rare_rows)

    def _sample(self, metric: Metric, mean: float, folds: _FoldScores) -> MetricSample:
        """The input of the metric's interval method."""
        retained = self._pool.first_run() if metric.retains_rows else None
        pooled = sorted(self._pool.scores.items()) if metric.pools_runs else []
        fit_variance = self._fit_variance(folds)
        fold_sizes = folds.rows[folds.run == folds.run[0]].astype(np.int64)
        if self._known_fit_variance:  # Then no more of it is read from the folds' differences.
            fold_sizes = fold_sizes.sum(keepdims=True)
        return MetricSample(
            mean=mean,
            bounds=metric.bounds,
            higher_is_better=metric.higher_is_better,
            positive=self._positive,
            class_sizes=self._class_sizes() / fit_variance.inflation,
            fit_correlation=fit_variance.correlation,
            row_influence=fit_variance.influence,
            confusion=self.confusion,
            function=metric.function,
            score=metric.score,
            fold_scores=folds.scores[metric.name],
            pooled_scores=[scores[metric.name] for _, scores in pooled],
            retained=retained,
            fold_sizes=fold_sizes,
        )
