"""From a table to weighted rules, with every class counting the same."""

from dataclasses import dataclass

import numpy as np

from kimbal_dsl.methods.preprocessing.feature_selection import information
from kimbal_dsl.methods.preprocessing.items import Items
from kimbal_dsl.methods.scorecards.binning import Coding
from kimbal_dsl.methods.scorecards.boosting import Searcher, grow
from kimbal_dsl.methods.scorecards.distillation import balanced_rows, balanced_weights, made_rows, taught
from kimbal_dsl.methods.scorecards.logistic import Goal
from kimbal_dsl.rules.conditions import Conditions
from kimbal_dsl.rules.table import RuleTable, starts_of
from kimbal_dsl.table import Table

_MOST_ROWS, _MOST_COLUMNS, _QUANTILE_ROWS = 24_000, 100, 6000
# A class that is past both limits is sampled: beside so few rare rows, more of it tells nothing new.
_PLENTY, _MOST_RATIO = 4000, 8
# Real rows get about half the weight at the first effective size, and all of it from the second.
_EVEN_SIZE, _AMPLE_SIZE = 1500, 4000
_PENALTY, _TOP_POINTS = 0.0004, 30


@dataclass(frozen=True, eq=False)
class Learnt:
    """Each rule's conditions, and `weights` as classes × (the intercept, then each rule)."""

    rules: list[list[tuple[float, ...]]]
    weights: np.ndarray

    @property
    def unit(self) -> float:
        """The weight of one point."""
        return float(abs(self.weights[:, 1:]).max(initial=0)) / _TOP_POINTS or 1.0

    def in_points(self, table: Table) -> tuple[RuleTable, np.ndarray]:
        """The rules that get any points, strongest first, and those points as rules × classes."""
        points = np.rint(self.weights[:, 1:].T / self.unit).astype(np.int64)
        strength = np.ptp(points, axis=1)
        order = np.argsort(-strength, kind="stable")[: np.count_nonzero(strength)]
        points, tests = points[order], [self.rules[at] for at in order]
        starts = starts_of(np.array([len(rule) for rule in tests], np.int64))
        conditions = Conditions.of(test for rule in tests for test in rule)
        items = [range(starts[at], starts[at + 1]) for at in range(len(tests))]
        weight = strength[order] if points.shape[1] == 2 else points.max(1)
        return RuleTable.measured(table, conditions, items, points.argmax(1), weight * 1.0), points


def learn(
    given: Table | Items, count: int, length: int, rng: np.random.Generator, genuine: np.ndarray
) -> Learnt:
    """`genuine` counts the rows of each class before any resampling."""
    table = given.table if isinstance(given, Items) else given
    present, positive = np.flatnonzero(table.class_counts), table.schema.positive
    binary = len(table.schema.classes) == 2
    y = (table.y == positive).astype(np.int64) if binary else present.searchsorted(table.y)
    most = min(len(present) * max(_PLENTY, _MOST_RATIO * np.bincount(y).min()), _MOST_ROWS)
    rows = np.arange(len(y)) if len(y) <= most // 2 else np.unique(balanced_rows(y, most, rng))
    y = y[rows]
    even = balanced_rows(y, min(np.bincount(y).max() * len(present), _QUANTILE_ROWS), rng)
    coding = Coding.of(given, rows[even])
    codes = coding.codes(table.X[rows])
    columns = _telling(codes, y)
    kept, codes = coding.take(columns), codes[columns]
    target, weight = (y == np.arange(int(binary), len(present))[:, None]) * 1.0, balanced_weights(y)
    counts = np.minimum(table.class_counts, genuine.clip(1))[present]
    if (size := len(counts) ** 2 / (1 / counts).sum()) < _AMPLE_SIZE:
        made = made_rows(kept, codes, y, rng)
        labels, say = taught(kept, codes, y, Goal(target, weight, 0.0), made, rng, counts.sum() < len(table))
        # Where the forest beats the smooth teacher, the classes have fine detail, which made rows blur.
        trust = size / (size + _EVEN_SIZE * np.exp(2 - 4 * say))
        target = np.hstack([target, labels])
        weight = np.append(weight * trust, np.full(made.shape[1], (1 - trust) / made.shape[1]))
        codes = np.hstack([codes, made])
    goal = Goal(target, weight, _PENALTY / len(target))
    rules, fitted = grow(Searcher(kept, codes, length), goal, count, len(y))
    weights = np.zeros((len(table.schema.classes), len(rules) + 1))
    # With many classes only differences matter, and centring leaves most points small.
    weights[[positive] if binary else present] = fitted if binary else fitted - np.median(fitted, 0)
    named = [[(columns[int(test[0])], *test[1:]) for test in kept.conditions(rule)] for rule in rules]
    return Learnt(named, weights)


def _telling(codes: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The columns to make rules from: of a very wide table, those that say most about the class."""
    if len(codes) <= _MOST_COLUMNS:
        return np.arange(len(codes))
    scores = [information(cells.astype(np.int64), y, int(y.max()) + 1) for cells in codes]
    return np.sort(np.argsort(-np.array(scores), kind="stable")[:_MOST_COLUMNS])
