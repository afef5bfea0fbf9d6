"""From a learner's bins and rules to a `Scorecard`, with its counts and its neutral points."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from kimbal_dsl.methods.scorecards.blocks import Block, Fallback
from kimbal_dsl.methods.scorecards.scorecard import Scorecard, round_intercepts
from kimbal_dsl.rules.bitsets import unpack_bits
from kimbal_dsl.rules.conditions import IN, MISSING, Conditions, range_test
from kimbal_dsl.rules.table import RuleTable
from kimbal_dsl.table import Table

# Whole points: one for each class, or with two classes the positive one's alone.
Points = int | Sequence[int] | np.ndarray
# As `Conditions.from_tuples` takes it.
Test = tuple[Any, ...]


@dataclass(frozen=True, eq=False)
class ColumnBins:
    """A column's bins, with `points` for each.

    A number or an ordered category has rising `cuts`: bin i is `cuts[i - 1] < x <= cuts[i]`. Other categories
    have `groups` of codes. `missing` is the points of a gap, or None to give it the average.
    """

    column: int
    points: Sequence[Points] | np.ndarray
    cuts: Sequence[float] | np.ndarray = ()
    groups: Sequence[Sequence[int] | np.ndarray] = ()
    missing: Points | None = None

    def lines(self) -> Iterator[tuple[Test, Points]]:
        tests: list[Test] = [(self.column, IN, group) for group in self.groups]
        edges = pairwise([-math.inf, *self.cuts, math.inf])
        yield from zip(tests or [range_test(self.column, *pair) for pair in edges], self.points, strict=True)
        if self.missing is not None:
            yield (self.column, MISSING), self.missing


def build_scorecard(
    table: Table,
    bins: Sequence[ColumnBins],
    rules: Sequence[tuple[Sequence[Test], Points]],
    scale: float,
    base_logits: float | np.ndarray,
    *,
    intercept: np.ndarray | None = None,
    basis: str = "balanced between the classes",
) -> Scorecard:
    """The card with probabilities `softmax(base_logits + scale * totals)`, counted on `table`.

    With two classes `base_logits` may be the log odds at a total of 0. Without `intercept`, the class wins
    whose probability is the greatest multiple of its mean on `table`.
    """
    n_classes, positive = len(table.schema.classes), table.schema.positive

    def by_class(value: Any) -> np.ndarray:
        return np.ravel(value) * (np.arange(n_classes) == positive if np.size(value) == 1 else 1)

    block_lines = [[([test], points) for test, points in column.lines()] for column in bins]
    lines = [*(line for block in block_lines for line in block), *rules]
    points = np.array([by_class(points) for _, points in lines], np.int64).reshape(-1, n_classes)
    if n_classes == 2:
        points = points - points[:, [1 - positive]]
    conditions = Conditions.from_tuples(test for tests, _ in lines for test in tests)
    items = [range(*pair) for pair in pairwise(accumulate((len(tests) for tests, _ in lines), initial=0))]
    rule_table = RuleTable.from_item_lists(table, conditions, items, *line_labels(points, positive))

    weight = np.ones(len(table)) if table.population_weight is None else table.population_weight
    class_weights = _class_weights(rule_table, table)
    line_weights = class_weights.sum(1)
    edges = list(accumulate(map(len, block_lines), initial=0))
    blocks = tuple(
        Block(int(column.column), start, stop, average_points(points[start:stop], line_weights[start:stop]))
        for column, (start, stop) in zip(bins, pairwise(edges), strict=True)
    )
    card = Scorecard(
        rule_table,
        points,
        np.zeros(n_classes, np.int64),
        by_class(base_logits).astype(np.float64),
        float(scale),
        basis,
        np.empty((0, 3), np.int64),
        blocks,
        class_weights=None if table.population_weight is None else class_weights,
    )
    card = replace(card, fallbacks=tuple(_fallbacks(card, table.X, weight)))
    totals = card.totals(table.X)
    if intercept is None:
        intercept = _balanced_intercept(
            card, np.average(card.probabilities(totals), 0, table.weight), table.class_counts > 0
        )
    return replace(card, intercept=intercept, training_totals=_count_totals(totals, table))


def line_labels(points: np.ndarray, positive: int) -> tuple[np.ndarray, np.ndarray]:
    """The rule table's `label` and `weight`: the class that each line favours, and by how many points."""
    if points.shape[1] != 2:
        return points.argmax(1), points.max(1).astype(np.float64)
    return np.where(points[:, positive] > 0, positive, 1 - positive), np.ptp(points, axis=1).astype(
        np.float64
    )


def _class_weights(rules: RuleTable, table: Table) -> np.ndarray:
    """Rules × classes: the population weight of the rows that match."""
    if (weight := table.population_weight) is None:
        return rules.class_counts(table).astype(np.float64)
    n_classes = len(table.schema.classes)
    matches = (unpack_bits(bits, len(table)) for bits in rules.bits(table.X))
    return np.array([np.bincount(table.y[m], weight[m], n_classes) for m in matches], float).reshape(
        -1, n_classes
    )


def average_points(points: np.ndarray, weights: np.ndarray) -> tuple[int, ...]:
    """The weighted mean of lines × classes, in whole points; 0 if no line has any weight."""
    return tuple(np.rint(weights @ points / (weights.sum() or 1)).astype(np.int64).tolist())


def _fallbacks(card: Scorecard, X: np.ndarray, weight: np.ndarray) -> Iterator[Fallback]:
    """One for each column of each rule, but for numbers with gaps, whose meaning the rule has learned."""
    for rule in card.free_rules:
        holds = card.terms.columns_holding(rule, X)
        for column, own in holds.items():
            others = np.logical_and.reduce([np.ones_like(own), *(h for c, h in holds.items() if c != column)])
            share = weight[others & own].sum() / (weight[others].sum() or 1)
            is_complete = not np.isnan(X[:, column]).any()
            if is_complete or card.rules.schema.categorical[column]:
                yield Fallback(rule, column, round(100 * float(share)), is_complete)


def _balanced_intercept(card: Scorecard, mean_proba: np.ndarray, present: np.ndarray) -> np.ndarray:
    """A card without points gives every row the commonest class."""
    positive = card.rules.schema.positive
    if card.scale == 0 or not card.points.any():
        never_wins = -2 * abs(card.points).sum() - 1
        return round_intercepts(
            np.where(np.arange(len(present)) == mean_proba.argmax(), 0, never_wins), positive
        )
    intercepts = (card.base_logits - np.log(mean_proba + 1e-300)) / card.scale
    never_wins = intercepts[present].min() - 2 * abs(card.points).sum() - 2
    return round_intercepts(np.where(present, intercepts, never_wins), positive)


def _count_totals(totals: np.ndarray, table: Table) -> np.ndarray:
    """For each distinct total: its value, then each class's rows with it. Empty with over two classes."""
    if len(totals) != 2:
        return np.empty((0, 3), np.int64)
    values, inverse = np.unique(totals[table.schema.positive].astype(np.int64), return_inverse=True)
    counts = np.bincount(2 * inverse + table.y, minlength=2 * len(values)).reshape(-1, 2)
    return np.column_stack([values, counts])
