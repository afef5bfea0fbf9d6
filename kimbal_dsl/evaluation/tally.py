"""One pipeline's scores, gathered fold by fold. The figures do not depend on the order of arrival."""

from array import array
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from kimbal_dsl.evaluation import intervals
from kimbal_dsl.evaluation.metrics import METRICS, Metric, Scored, confusion_of, score, squared_errors

_RANKING = ("auc", "prauc")


@dataclass(frozen=True)
class Estimate:
    """The mean over runs, its standard deviation over runs, and a 95% interval. None if it has no value."""

    mean: float | None = None
    std: float | None = None
    low: float | None = None
    high: float | None = None


class Tally:
    """`units` is the number of independent groups that the rows form, where that is fewer than the rows."""

    def __init__(
        self, metrics: tuple[str, ...], labels: np.ndarray, classes: int, folds: int, units: int = 0
    ) -> None:
        self.metrics = [METRICS[name] for name in metrics]
        self._labels, self._classes, self._folds_per_run, self._units = labels, classes, folds, units
        self._positive = 0
        self._tested = np.zeros(len(labels), np.bool_)
        self._confusions: dict[int, np.ndarray] = {}
        # A flat row a fold: run, fold, rows, mean squared Brier loss, then each metric.
        self._figures = array("d")
        # A run's folds wait here to be ranked together: for `prauc`, or while none holds two classes.
        self._unranked: dict[int, list[Scored] | None] = defaultdict(list)
        self._pooled_ranking: dict[int, dict[str, float]] = {}

    def add(self, run: int, fold: int, rows: np.ndarray, scored: Scored) -> None:
        confusion = confusion_of(scored.y, scored.labels, self._classes)
        self._confusions[run] = self._confusions.get(run, 0) + confusion
        self._tested[rows] = True
        self._positive = scored.positive
        values = [score(metric, scored, confusion) for metric in self.metrics]
        square = (squared_errors(scored) ** 2).mean() if METRICS["brier"] in self.metrics else np.nan
        self._figures.extend([run, fold, len(rows), square, *values])
        if any(metric.name in _RANKING for metric in self.metrics):
            self._rank_together(run, scored, METRICS["prauc"] in self.metrics or confusion.any(1).sum() < 2)

    def _rank_together(self, run: int, scored: Scored, needed: bool) -> None:
        waiting = self._unranked[run]
        if not needed or waiting is None:
            self._unranked[run] = None
            return
        waiting.append(scored)
        if len(waiting) == self._folds_per_run:
            y, labels, proba = (
                np.concatenate([getattr(s, part) for s in waiting]) for part in ("y", "labels", "proba")
            )
            together = Scored(y, labels, proba, scored.positive)
            self._pooled_ranking[run] = {name: METRICS[name].function(together) for name in _RANKING}
            self._unranked[run] = None

    @property
    def folds(self) -> int:
        return len(self._figures) // (4 + len(self.metrics))

    @property
    def confusion(self) -> np.ndarray:
        """Summed over all runs."""
        return sum(self._confusions.values(), np.zeros((self._classes, self._classes), np.int64))

    def _table(self) -> np.ndarray:
        table = np.array(self._figures).reshape(-1, 4 + len(self.metrics))
        return table[np.lexsort((table[:, 1], table[:, 0]))]

    def by_fold(self) -> dict[str, np.ndarray]:
        """Columns `run`, `fold`, `rows` and each metric, in order of run and fold."""
        table = self._table()
        columns = {name: table[:, at].astype(np.int64) for at, name in enumerate(("run", "fold", "rows"))}
        return columns | {metric.name: table[:, at] for at, metric in enumerate(self.metrics, 4)}

    def estimates(self, with_intervals: bool = True) -> dict[str, Estimate]:
        table = self._table()
        found = {}
        for column, metric in enumerate(self.metrics, 4):
            by_run = self._by_run(metric, table, column)
            by_run = by_run[~np.isnan(by_run)]
            if not len(by_run):
                found[metric.name] = Estimate()
                continue
            mean, std = float(by_run.mean()), float(by_run.std(ddof=1)) if len(by_run) > 1 else 0.0
            if with_intervals:
                low, high = self._interval(metric, mean, table, column)
                found[metric.name] = Estimate(mean, std, min(low, mean), max(high, mean))
            else:
                found[metric.name] = Estimate(mean, std)
        return found

    def _by_run(self, metric: Metric, table: np.ndarray, column: int) -> np.ndarray:
        runs = sorted(self._confusions)
        if not runs:
            return np.empty(0)
        if metric.counted:
            return metric.function(np.stack([self._confusions[run] for run in runs]), self._positive)
        values, position = table[:, column], np.searchsorted(runs, table[:, 0])
        weights = ~np.isnan(values) * (table[:, 2] if metric.pooled else 1.0)
        totals = np.bincount(position, weights)
        means = np.bincount(position, weights * np.nan_to_num(values)) / np.where(totals > 0, totals, np.nan)
        for run, pooled in self._pooled_ranking.items():
            if np.isnan(means[at := runs.index(run)]):
                means[at] = pooled.get(metric.name, np.nan)
        return means

    def _interval(self, metric: Metric, mean: float, table: np.ndarray, column: int) -> intervals.Interval:
        class_rows = np.bincount(self._labels[self._tested], minlength=self._classes).astype(np.float64)
        if self._units:
            class_rows *= min(self._units / len(self._labels), 1)
        if self._tested.sum() > table[:, 2].max():  # One split's test rows trained another's model.
            class_rows /= intervals.REUSE
        rows = float(class_rows.sum())
        if metric.counted:
            confusion = self.confusion * (rows / self.confusion.sum())
            low, high = intervals.from_confusion(metric, confusion, self._positive)
            # Where runs disagree, the mean of their figures lies off the figure of their mean counts.
            shift = mean - float(metric.function(confusion, self._positive))
            return max(low + shift, min(low, 0.0)), min(high + shift, 1.0)
        match metric.name:
            case "auc":
                return intervals.for_auc(mean, class_rows)
            case "prauc":
                # With few positives in a fold its area leans high, which a whole run's does not.
                pooled = [areas["prauc"] for _, areas in sorted(self._pooled_ranking.items())]
                least = float(np.fmin(mean, np.mean(pooled or [mean])))
                positives = intervals.effective_rows(class_rows, self._positive)
                return intervals.wilson(least, positives)[0], intervals.wilson(mean, positives)[1]
            case "coverage":
                return intervals.wilson(mean, rows)
            case "brier":
                variance = float(np.average(table[:, 3], weights=table[:, 2])) - mean**2
                low, high = intervals.for_mean(mean, variance, rows)
                return max(low, 0.0), min(high, 1.0 if self._classes == 2 else 2.0)
        low, high = np.nanquantile(table[:, column], [0.025, 0.975])
        return float(low), float(high)

    def notes(self) -> list[str]:
        """How a figure was computed, where that was not the usual way."""
        table = self._table()
        notes = []
        for column, metric in enumerate(self.metrics, 4):
            skipped = int(np.isnan(table[:, column]).sum())
            if metric.name not in _RANKING or not skipped:
                continue
            if skipped < len(table):
                used = len(table) - skipped
                notes.append(
                    f"`{metric.name}` is the mean of the {used} of {len(table)} folds that hold two classes."
                )
            elif np.isnan(self._by_run(metric, table, column)).all():
                notes.append(f"`{metric.name}` has no value, since the test rows hold one class.")
            else:
                notes.append(f"No fold holds two classes, so `{metric.name}` ranks each run's rows together.")
        return notes
