"""Held-out predictions, the input of every metric, and the counts along their curves."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kimbal_dsl.methods.decisions.cutoffs import cutoff_for_cost
from kimbal_dsl.table import Table


@dataclass(frozen=True)
class OperatingCondition:
    """Where the metrics of a decision are read.

    `top_share` is the share of rows that `lift` takes. `cost` is how many false positives `net_benefit`
    sets against one true positive: the odds against its threshold probability.
    """

    top_share: float = 0.1
    cost: float = 1.0

    @property
    def threshold(self) -> float:
        """The threshold probability: the risk at which acting and not acting cost the same."""
        return cutoff_for_cost(self.cost)

    def notes(self, metrics: Sequence[str]) -> list[str]:
        """A sentence for each of these metrics that depends on it."""
        sentences = {
            "lift": f"`lift` is that of the riskiest {100 * self.top_share:.3g}% of the rows.",
            "net_benefit": f"`net_benefit` is at a threshold probability of {100 * self.threshold:.3g}%, "
            f"where a case found is worth {self.cost:,.1f} false alarms; `decide cost(N)` sets that.",
        }
        return [sentences[name] for name in metrics if name in sentences]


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
    operating_condition: OperatingCondition = OperatingCondition()

    @classmethod
    def of(
        cls,
        table: Table,
        rows: np.ndarray,
        labels: np.ndarray,
        proba: np.ndarray,
        matched: np.ndarray | None = None,
        rules: int | None = None,
        operating_condition: OperatingCondition | None = None,
    ) -> "HeldOutPredictions":
        """Predictions for `rows` of the whole `table`, joined with their classes and population weights."""
        weight = _take(table.population_weight, rows)
        condition = operating_condition or OperatingCondition()
        return cls(table.y[rows], labels, proba, table.schema.positive, matched, rules, weight, condition)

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
            operating_condition=parts[0].operating_condition,
        )

    @property
    def is_positive(self) -> np.ndarray:
        return self.y == self.positive

    @property
    def risk(self) -> np.ndarray:
        """The positive class's probability, of shape [rows]."""
        return self.proba[:, self.positive]

    @property
    def sample_weight(self) -> np.ndarray:
        """`weight`, or ones."""
        return np.ones(len(self.y)) if self.weight is None else self.weight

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
