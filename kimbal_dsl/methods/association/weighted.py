"""`vote weighted` and `vote chi2`: every rule that matches adds its weight to its class."""

from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist
from typing import Annotated

import numpy as np

from kimbal_dsl.core.params import Share
from kimbal_dsl.core.serialization import require, stored
from kimbal_dsl.methods.association.default import choose_default, unmatched_row_labels
from kimbal_dsl.methods.association.mined_rules import MinedRules
from kimbal_dsl.methods.decision_list import PRIOR_ROWS, RulesWithDefault
from kimbal_dsl.methods.declare import Context, method
from kimbal_dsl.methods.model import Decider, Prediction
from kimbal_dsl.rules.votes import LAST_RULE, sum_weighted_votes
from kimbal_dsl.sql.builder import SqlBuilder, SqlExpression

# Weights are whole points, so that their sum is the same in any order, here and in SQL.
_POINTS_PER_UNIT = 10_000
# A float64 holds every whole number up to twice this, so sums of points are exact.
_MAX_POINTS = 2**52
# The columns of a vote: its points, and the parts of them for the rule's right and wrong training rows.
_POINTS = 0
_RIGHT = 1
_WRONG = 2


@stored("weighted-vote")
@dataclass(frozen=True, eq=False)
class WeightedVote(RulesWithDefault):
    """Weighted voting: the class with the most `points` from matching rules wins, the earlier on a tie."""

    @cached_property
    def points(self) -> np.ndarray:
        """Each rule's weight as a whole number, at least 1."""
        return np.rint(np.multiply(self.rules.weight, _POINTS_PER_UNIT)).astype(np.int64)  # type: ignore[arg-type]

    @cached_property
    def _votes(self) -> tuple[np.ndarray, np.ndarray]:
        """Rule positions from weakest to strongest; and (points, right, wrong) in table order."""
        rules, points = self.rules, self.points
        per_row = points / (rules.covered + PRIOR_ROWS)
        votes = np.column_stack([points, per_row * rules.count, per_row * (rules.covered - rules.count)])
        return np.argsort(-points, kind="stable")[::-1].copy(), votes

    @property
    def _unmatched_proba(self) -> np.ndarray:
        prior = self.rules.totals / self.rules.totals.sum()
        return (self.default_counts + PRIOR_ROWS * prior) / (self.default_counts.sum() + PRIOR_ROWS)

    def predict(self, X: np.ndarray) -> Prediction:
        totals = self.rules.totals
        prior, other_rows = totals / totals.sum(), np.maximum(totals.sum() - totals, 1)
        fallback = self._unmatched_proba
        labels, rule = np.empty(len(X), np.int32), np.empty(len(X), np.int32)
        proba = np.empty((len(X), len(totals)))
        for rows, sums in sum_weighted_votes(self.rules, *self._votes, X):
            winner, rule[rows] = _winners(sums)
            points, right, wrong = sums[..., _POINTS], sums[..., _RIGHT], sums[..., _WRONG]
            total_points, error_rates = points.sum(0), wrong / other_rows[:, None]
            mass = right + totals[:, None] * (error_rates.sum(0) - error_rates)
            mass += prior[:, None] * (total_points - right.sum(0) - wrong.sum(0))
            labels[rows] = np.where(total_points > 0, winner, self.default)
            proba[rows] = np.where(total_points > 0, mass / np.maximum(total_points, 1), fallback[:, None]).T
        return Prediction(labels, proba, rule)

    def input_columns(self) -> list[int]:
        return self.rules.tested_columns()

    def explain(self, X: np.ndarray) -> list[str]:
        reasons, default = [], self.default_reason
        for _, sums in sum_weighted_votes(self.rules, *self._votes, X):
            strongest, points = _winners(sums)[1].tolist(), sums[..., _POINTS]
            texts = {rule: self.rules.text(rule) for rule in set(strongest) if rule >= 0}
            shares = points.max(0) / np.maximum(points.sum(0), 1)
            reasons += [
                f"{texts[rule]} (strongest rule; its class has {share:.0%} of the vote)"
                if rule >= 0
                else default
                for rule, share in zip(strongest, shares.tolist(), strict=True)
            ]
        return reasons

    def to_sql(self, sql: SqlBuilder) -> SqlExpression:
        tests, labels = sql.rule_tests(self.rules), range(len(self.rules.totals))
        totals = [
            sql.sum_where(tests, np.where(self.rules.label == label, self.points, 0)) for label in labels
        ]
        # The default stands first with no points, so that it wins only where no rule matched.
        return sql.argmax([sql.number(0), *totals], [sql.label(label) for label in (self.default, *labels)])

    def decision_sql(self, sql: SqlBuilder, decider: Decider) -> SqlExpression:
        """A class's probability is the mean of the matching rules' own, weighted by their points."""
        rules, totals, tests = self.rules, self.rules.totals, sql.rule_tests(self.rules)
        points, right, wrong = self._votes[1].T
        error_rates = wrong / np.maximum(totals.sum() - totals[rules.label], 1)
        mass = np.outer(error_rates, totals)
        mass[np.arange(len(rules)), rules.label] = right
        mass += np.outer(points - right - wrong, totals / totals.sum())
        [total] = sql.define_numbers("votes", [sql.sum_where(tests, points)])
        is_matched = sql.at_least(total, sql.number(1))
        return decider.from_proba(
            [
                sql.case([(is_matched, sql.divide(sql.sum_where(tests, own), total))], sql.number(unmatched))
                for own, unmatched in zip(mass.T, self._unmatched_proba.tolist(), strict=True)
            ]
        )

    def check(self) -> None:
        super().check()
        weight = self.rules.weight
        is_positive = weight is not None and (weight >= 1 / _POINTS_PER_UNIT).all()
        require(is_positive and np.sum(weight) <= 2 * _MAX_POINTS / _POINTS_PER_UNIT, "rule weights")  # type: ignore[arg-type]


def _winners(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's class with the most points, and that class's strongest rule or -1."""
    winner = sums[..., _POINTS].argmax(0)
    return winner, sums[winner, np.arange(len(winner)), LAST_RULE].astype(np.int32) - 1


def _build_vote(mined: MinedRules, weight: np.ndarray, context: Context) -> WeightedVote:
    """The model with these rule weights, rounded to whole points."""
    scale = min(_POINTS_PER_UNIT, _MAX_POINTS / max(weight.sum(), 1))
    rules = replace(mined.rules, weight=np.maximum(np.rint(weight * scale), 1) / _POINTS_PER_UNIT)
    return WeightedVote(rules, *choose_default(mined, unmatched_row_labels(mined), context))


@method("vote")
def weighted(mined: MinedRules, context: Context) -> WeightedVote:
    """Let every rule that matches a row vote for its class, with more weight for a surer rule.

    A rule's weight is its confidence, to four decimals. The greatest sum wins, and the earlier class on a
    tie. A class with many similar rules gains by them, so prune first, as with `prune coverage(times=4)`.
    The default class is as for `vote first`. The scores are ours: the weighted mean of the matching rules'
    smoothed class shares, with a rule's mistakes shared among the other classes by their size.
    """
    return _build_vote(mined, mined.rules.confidence, context)


@method("vote", example="vote chi2(level=1%)")
def chi2(
    mined: MinedRules,
    context: Context,
    *,
    level: Annotated[float, Share("The significance level at which a rule must favour its class.")] = 0.05,
) -> WeightedVote:
    """Let every rule that matches a row vote for its class with CMAR's weighted χ².

    A rule's weight is its χ² squared, over the greatest χ² that its numbers of rows would allow, to four
    decimals. As in CMAR, a rule is dropped unless it makes its class more likely and its χ² passes the test
    at `level`; `level=100%` asks only the former. Ties, the default class and the scores are as for
    `vote weighted`. CMAR in full is `mine car | prune redundant | prune coverage(times=4) | vote chi2`,
    except that it makes the test before the cover.
    """
    rules = mined.rules
    rows, class_rows = float(rules.totals.sum()), rules.totals[rules.label].astype(np.float64)
    covered = rules.covered.astype(np.float64)
    excess = rules.count * rows - covered * class_rows
    scale = rows / np.maximum(covered * class_rows * (rows - covered) * (rows - class_rows), 1)
    statistic = excess**2 * scale
    kept = np.flatnonzero((excess > 0) & (statistic >= NormalDist().inv_cdf(level / 2) ** 2))
    max_statistic = ((np.minimum(covered, class_rows) * rows - covered * class_rows) ** 2 * scale)[kept]
    significant = mined.take(kept)
    if np.count_nonzero(np.bincount(significant.rules.label)) < np.count_nonzero(np.bincount(rules.label)):
        significant = replace(
            significant, remedy="a higher `level` for the χ² test, or `vote weighted`", rare_remedy=""
        )
    return _build_vote(significant, statistic[kept] ** 2 / max_statistic, context)
