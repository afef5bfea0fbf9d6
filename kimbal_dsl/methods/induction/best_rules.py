"""CPAR's classifier: each class scores the mean accuracy of its best k matching rules."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kimbal_dsl.core.cancellation import raise_if_cancelled
from kimbal_dsl.core.kernel import kernel
from kimbal_dsl.core.serialization import require, require_array, stored
from kimbal_dsl.methods.decision_list import RulesWithDefault
from kimbal_dsl.methods.model import Decider, Prediction
from kimbal_dsl.rules.intrinsics import lowest_bit
from kimbal_dsl.rules.table import RuleTable
from kimbal_dsl.sql.builder import SqlBuilder, SqlExpression

# SQL lists every rule once for each of the best k.
MAX_BEST_RULES = 20
# Accuracies are whole points, so that their sums are exact, here and in SQL.
_POINTS_PER_UNIT = 1e9
# The training mix of classes counts for this much accuracy in the probabilities, so that none is 0.
_PRIOR_ACCURACY = 0.1
# Rules times rows matched at once: 8 MiB of bitsets.
_MAX_CHUNK_BITS = 1 << 26


def laplace_accuracy(rules: RuleTable) -> np.ndarray:
    """Each rule's expected accuracy, with a row of each class added to those that it matches."""
    return (rules.count + 1.0) / (rules.covered + float(np.count_nonzero(rules.totals)))


@stored("best-rules")
@dataclass(frozen=True, eq=False)
class BestRules(RulesWithDefault):
    """The class whose best `k` matching rules have the highest mean wins.

    `by_accuracy` has the rules' positions, the best first. It is None if they stand in that order.
    """

    k: int
    by_accuracy: np.ndarray | None = None

    @cached_property
    def _by_class(self) -> list[np.ndarray]:
        """The positions of each class's rules, the best first."""
        order = np.arange(len(self.rules)) if self.by_accuracy is None else self.by_accuracy
        return [order[self.rules.label[order] == label] for label in range(len(self.rules.totals))]

    @cached_property
    def points(self) -> np.ndarray:
        """Each rule's accuracy in points. Within a class they strictly fall, which SQL relies on."""
        points = np.rint(laplace_accuracy(self.rules) * _POINTS_PER_UNIT)
        for own in self._by_class:
            rank = np.arange(len(own))
            points[own] = np.minimum.accumulate(points[own] + rank) - rank
        return points

    @cached_property
    def _prior_points(self) -> np.ndarray:
        return _PRIOR_ACCURACY * _POINTS_PER_UNIT * self.rules.totals / self.rules.totals.sum()

    def _means(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As rows × classes: the mean points or 0, and the best matching rule or -1."""
        shape = len(X), len(self.rules.totals)
        sums, counts, best = np.zeros(shape), np.zeros(shape, np.int32), np.full(shape, -1, np.int32)
        step, order = max(_MAX_CHUNK_BITS // (len(self.rules) + 1), 512), np.concatenate(self._by_class)
        for first in range(0, len(X), step):
            raise_if_cancelled()
            rows = slice(first, first + step)
            bits = self.rules.bits(X[rows])
            _add_best(
                bits, order, self.rules.label, self.points, self.k, sums[rows], counts[rows], best[rows]
            )
        return sums / np.maximum(counts, 1), best

    def predict(self, X: np.ndarray) -> Prediction:
        means, best = self._means(X)
        labels = np.where(means.any(1), means.argmax(1), self.default).astype(np.int32)
        mass = means + self._prior_points
        return Prediction(labels, mass / mass.sum(1, keepdims=True), best[np.arange(len(X)), labels])

    def input_columns(self) -> list[int]:
        return self.rules.tested_columns()

    def explain(self, X: np.ndarray) -> list[str]:
        means, best = self._means(X)
        rules = best[np.arange(len(X)), means.argmax(1)]
        leading = (np.sort(means, axis=1)[:, :-3:-1] / _POINTS_PER_UNIT).tolist()
        return [
            f"{text} (best rule; its class averages {' against '.join(f'{mean:.1%}' for mean in pair)})"
            if rule >= 0
            else self.default_reason
            for rule, text, pair in zip(rules.tolist(), self.rules.texts_at(rules, ""), leading, strict=True)
        ]

    def to_sql(self, sql: SqlBuilder) -> SqlExpression:
        # The default stands first with no points, so that it wins only where no rule matched.
        labels = [sql.label(label) for label in (self.default, *range(len(self.rules.totals)))]
        return sql.argmax([sql.number(0.0), *self._means_sql(sql)], labels)

    def decision_sql(self, sql: SqlBuilder, decider: Decider) -> SqlExpression:
        pairs = zip(self._means_sql(sql), self._prior_points.tolist(), strict=True)
        mass = sql.define_numbers("mass", [sql.add([mean, sql.number(prior)]) for mean, prior in pairs])
        return decider.from_proba([sql.divide(own, sql.add(mass)) for own in mass])

    def _means_sql(self, sql: SqlBuilder) -> list[SqlExpression]:
        """Each class's mean. Its next best rule is the first match with fewer points than the last."""
        tests, points, zero = sql.rule_tests(self.rules), self.points.tolist(), sql.number(0.0)
        by_class = [own.tolist() for own in self._by_class]
        ranks: list[list[SqlExpression]] = []
        for rank in range(self.k):
            cases = []
            for label, own in enumerate(by_class):
                branches = []
                for rule in own[rank:]:
                    below = [sql.at_least(ranks[-1][label], sql.number(points[rule] + 1))] if rank else []
                    branches.append((sql.all_of([*below, tests[rule]]), sql.number(points[rule])))
                cases.append(sql.case(branches, zero))
            ranks.append(sql.define_numbers("best", cases))
        means = []
        for best in zip(*ranks, strict=True):
            # The last rank that found a rule says how many did.
            counts = [(sql.at_least(found, sql.number(1)), sql.number(n)) for n, found in enumerate(best, 1)]
            means.append(sql.divide(sql.add(best), sql.case(counts[:0:-1], sql.number(1))))
        return means

    def check(self) -> None:
        super().check()
        require(isinstance(self.k, int) and 1 <= self.k <= MAX_BEST_RULES, "number of best rules")
        if self.by_accuracy is not None:
            require_array(self.by_accuracy, np.int64, (len(self.rules),), "rule order")
            require((np.sort(self.by_accuracy) == np.arange(len(self.rules))).all(), "rule order")
        require((self.points >= 1).all(), "rule counts")


@kernel(allocates=False)
def _add_best(
    bits: np.ndarray,
    order: np.ndarray,
    label: np.ndarray,
    points: np.ndarray,
    k: int,
    sums: np.ndarray,
    counts: np.ndarray,
    best: np.ndarray,
) -> None:
    """In this `order`, add each rule's points at its class and its rows, where fewer than `k` came before."""
    for rule in order:
        own = label[rule]
        for i in range(bits.shape[1]):
            word = bits[rule, i]
            while word:
                row = 64 * i + lowest_bit(word)
                if counts[row, own] == 0:
                    best[row, own] = rule
                if counts[row, own] < k:
                    sums[row, own] += points[rule]
                    counts[row, own] += 1
                word &= word - np.uint64(1)
