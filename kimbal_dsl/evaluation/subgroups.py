"""Subgroup analysis: each metric on the held-out rows that share a value of a column."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from kimbal_dsl.core.errors import format_names
from kimbal_dsl.evaluation.accumulator import Estimate, ScoreAccumulator
from kimbal_dsl.evaluation.fit_variance import FitVariance
from kimbal_dsl.evaluation.metrics import METRICS, Metric
from kimbal_dsl.evaluation.predictions import HeldOutPredictions
from kimbal_dsl.table import Table

# A note names this many subgroups, and counts the rest.
_MAX_NAMED = 5


@dataclass(frozen=True, eq=False)
class Partition:
    """A column's subgroups. `codes` [rows] holds positions in `labels`, or -1 for an untested row."""

    column: str
    labels: tuple[str, ...]
    codes: np.ndarray


@dataclass(frozen=True)
class SubgroupScores:
    """One subgroup's estimates. `rows` and `positives` count the distinct rows tested."""

    column: str
    value: str
    rows: int
    positives: int
    metrics: dict[str, Estimate]


def score_subgroups(
    partitions: Sequence[Partition],
    runs: Iterable[tuple[np.ndarray, HeldOutPredictions]],
    metrics: Sequence[str],
    table: Table,
    groups: np.ndarray | None,
    fit_variance: FitVariance,
    periods: np.ndarray | None = None,
) -> tuple[tuple[SubgroupScores, ...], list[str]]:
    """The scores of each subgroup that was tested, and sentences on the metrics that some lack.

    `runs` gives each run's test rows with their predictions. They are scored together, as one fold would
    hold too few of a subgroup. `groups` and `periods` [rows] mark dependent rows; `fit_variance` is the whole
    result's.
    """
    names = tuple(name for name in metrics if not METRICS[name].counts_rules)
    subgroups = [
        _Subgroup(partition, code, names, table, groups, fit_variance, periods)
        for partition in partitions
        for code in range(len(partition.labels))
    ]
    for run, (rows, predictions) in enumerate(runs):
        for subgroup in subgroups:
            subgroup.add(run, rows, predictions)
    scored, lacking = [], dict[tuple[str, str, str], list[str]]()
    for subgroup in (subgroup for subgroup in subgroups if subgroup.accumulator.folds):
        scores, reasons = subgroup.scores()
        scored.append(scores)
        for reason, lacked in reasons.items():
            lacking.setdefault((scores.column, reason, format_names(lacked)), []).append(scores.value)
    return tuple(scored), list(_sentences(lacking))


def _sentences(lacking: dict[tuple[str, str, str], list[str]]) -> Iterator[str]:
    for (column, reason, metrics), values in lacking.items():
        yield f"Where `{column}` is {format_names(values, _MAX_NAMED)}, {reason}, so there is no {metrics}."


class _Subgroup:
    """Accumulates the scores of the rows with one code of a partition."""

    def __init__(
        self,
        partition: Partition,
        code: int,
        metrics: tuple[str, ...],
        table: Table,
        groups: np.ndarray | None,
        fit_variance: FitVariance,
        periods: np.ndarray | None,
    ) -> None:
        self._partition, self._code, self._schema = partition, code, table.schema
        self._members = np.flatnonzero(partition.codes == code)
        groups = None if groups is None else groups[self._members]
        periods = None if periods is None else periods[self._members]
        self.accumulator = ScoreAccumulator(
            metrics, table.y[self._members], len(table.schema.classes), 1, groups, fit_variance, periods
        )

    def add(self, run: int, rows: np.ndarray, predictions: HeldOutPredictions) -> None:
        own = np.flatnonzero(self._partition.codes[rows] == self._code)
        if (taken := predictions.take(own)).total_weight:
            self.accumulator.add(run, 0, self._members.searchsorted(rows[own]), taken)

    def scores(self) -> tuple[SubgroupScores, dict[str, list[str]]]:
        """The scores, and the metrics without a value by the reason for that."""
        estimates, reasons = self.accumulator.estimates(), dict[str, list[str]]()
        present = np.flatnonzero(self.accumulator.confusion.any(1)).tolist()
        for metric in self.accumulator.metrics:
            if len(present) == 1 and not self._exists_for_one_class(metric, present[0]):
                estimates[metric.name] = Estimate()
                reason = f"every tested row is `{self._schema.classes[present[0]]}`"
                reasons.setdefault(reason, []).append(metric.name)
            elif metric.needs_two_classes and estimates[metric.name].mean is None:
                reasons.setdefault(metric.no_value_reason, []).append(metric.name)
        counts, partition = self.accumulator.tested_class_counts, self._partition
        sizes = int(counts.sum()), int(counts[self._schema.positive])
        return SubgroupScores(partition.column, partition.labels[self._code], *sizes, estimates), reasons

    def _exists_for_one_class(self, metric: Metric, label: int) -> bool:
        if metric.needs_two_classes or (metric.describes and len(self._schema.classes) > 2):
            return False
        return metric.describes in (None, "positives" if label == self._schema.positive else "negatives")
