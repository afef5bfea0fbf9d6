"""Stepwise selection of rules for a ridge logistic regression, by Rao's score test.

Shapes are those of `scorecards.objective`. With several outputs, a rule's statistic is the sum of theirs.
"""

from functools import partial

import numpy as np

from kimbal_dsl.core.cancellation import raise_if_cancelled
from kimbal_dsl.methods.scorecards.additive import AdditiveFit, Outcomes
from kimbal_dsl.methods.scorecards.objective import LogisticObjective
from kimbal_dsl.rules.bitsets import unpack_bits
from kimbal_dsl.rules.counting import approximate_sums, by_word

# The precision of the Gaussian prior on a rule's coefficient, in logits.
_PRIOR_PRECISION = 2.0
# The χ² that a rule of one condition must pass, on a column that the model already tests.
_BASE_COST = 2.0
# What each further condition adds to that, as longer rules are picked from many more.
_CONDITION_COST = 6.0
# What each new column adds, which keeps columns of noise off the card.
_COLUMN_COST = 3.0
# What a cut adds if it goes against its column's trend, which keeps zigzags off the card.
_TURN_COST = 6.0
# Rules that may enter beyond the limit, to compete for the places.
_SPARE_RULES = 6
# A candidate with this share of the best margin is tied with it.
_TIE = 0.98
# Keeps the features' information invertible, in effective rows.
_JITTER = 0.05
# Candidates that get the exact score test at each step.
_SHORTLIST = 48
# The information only ranks candidates for the shortlist, so it may be this many rules old.
_RULES_PER_REFRESH = 4
# A fit ends once a Newton step moves no coefficient by so many logits: between rules, and at the end.
_TOLERANCE = 0.5
_FINAL_TOLERANCE = 0.01
_MAX_STEPS = 20
# A longer step may overshoot, so it must lower the loss.
_SAFE_STEP = 1.0


def select_rules(
    bits: np.ndarray, columns: np.ndarray, sides: np.ndarray, outcomes: Outcomes, max_rules: int
) -> tuple[list[int], np.ndarray]:
    """The positions of the chosen candidates, and their coefficients as rules × outputs.

    Candidates come shortest first. `bits` has each one's rows, and `columns` those that it tests,
    padded with -1 in front. `sides` is 1 for a lone `>`, -1 for a lone `<=`, and otherwise 0.
    """
    selection = _Selection(bits, columns, sides, outcomes)
    # Single conditions go first, or a long rule would stand in for its conditions' separate effects.
    selection.extend(max_rules, max_length=1)
    selection.extend(max_rules + _SPARE_RULES, max_length=columns.shape[1])
    selection.reduce(max_rules)
    selection.refit(_FINAL_TOLERANCE)
    return selection.chosen, selection.coef[:, 1:].T


class _Selection:
    """The `chosen` candidates and their fit, in which the first feature is the constant."""

    def __init__(self, bits: np.ndarray, columns: np.ndarray, sides: np.ndarray, outcomes: Outcomes) -> None:
        self._objective = LogisticObjective(outcomes.target, outcomes.weight, _PRIOR_PRECISION)
        self._bits, self._words, self._columns, self._sides = bits, by_word(bits), columns, sides
        self._features = np.ones((1, len(outcomes.weight)))
        self.chosen: list[int] = []
        self.coef = AdditiveFit.empty(outcomes).intercept[:, None]
        gradient, hessian = self._objective.derivatives(self.coef @ self._features)
        self._alone = (_sums(self._words, gradient) ** 2 / _marginal_information(self._words, hessian)).sum(0)
        self._lengths = (columns >= 0).sum(1)
        # Each class past the second gives the statistic another degree of freedom.
        self._costs = _BASE_COST * max(len(self.coef) - 1, 1) + _CONDITION_COST * (self._lengths - 1)

    def extend(self, size: int, max_length: int) -> None:
        """Add the best candidate, until there are `size` or none has the evidence."""
        count = np.count_nonzero(self._lengths <= max_length)
        words, information = np.ascontiguousarray(self._words[:, :count]), None
        while count and len(self.chosen) < size:
            raise_if_cancelled()
            gradient, hessian = self._objective.derivatives(self.coef @ self._features)
            if information is None or len(self.chosen) % _RULES_PER_REFRESH == 0:
                information = _marginal_information(words, hessian)
            scores = _sums(words, gradient)
            thresholds = self._thresholds(scores)
            promise = (scores**2 / information).sum(0) / thresholds
            shortlist = np.sort(np.argsort(-promise, kind="stable")[:_SHORTLIST])
            indicators = unpack_bits(self._bits[shortlist], self._features.shape[1])
            margins = score_statistics(indicators, self._features, gradient, hessian) - thresholds[shortlist]
            if margins.max() <= 0:
                return
            # Beside `a` and `b`, `a and b` ties with `a and not b`. The stronger alone needs fewer others.
            best = np.where(margins >= _TIE * margins.max(), self._alone[shortlist], -1).argmax()
            self.chosen.append(int(shortlist[best]))
            self._features = np.vstack([self._features, indicators[best]])
            self.coef = np.column_stack([self.coef, np.zeros(len(self.coef))])
            self.refit(_TOLERANCE)

    def reduce(self, size: int) -> None:
        """Remove the weakest rule by Wald's test, until at most `size` are left and each has the evidence."""
        while self.chosen:
            statistics = (self.coef**2 / self._objective.variances(self._features, self.coef)).sum(0)
            margins = statistics[1:] - self._costs[self.chosen]
            if margins[worst := int(margins.argmin())] > 0 and len(self.chosen) <= size:
                return
            del self.chosen[worst]
            self._features = np.delete(self._features, 1 + worst, 0)
            self.coef = np.delete(self.coef, 1 + worst, 1)
            self.refit(_TOLERANCE)

    def refit(self, tolerance: float) -> None:
        loss = partial(self._objective.loss, self._features)
        for _ in range(_MAX_STEPS):
            step = self._objective.newton_steps(self._features, self.coef, 1) - self.coef
            while abs(step).max() > _SAFE_STEP and loss(self.coef + step) > loss(self.coef):
                step /= 2
            self.coef = self.coef + step
            if abs(step).max() < tolerance:
                return

    def _thresholds(self, scores: np.ndarray) -> np.ndarray:
        """The χ² that the first candidates must pass, given their `scores` (outputs × candidates)."""
        count = scores.shape[1]
        # The last entry stands for the padding.
        is_new, columns = np.ones(self._columns.max() + 2, bool), self._columns[:count]
        is_new[self._columns[self.chosen]] = is_new[-1] = False
        thresholds = self._costs[:count] + _COLUMN_COST * is_new[columns].sum(1)
        trends = np.zeros((len(is_new), len(scores)))
        np.add.at(trends, columns[self.chosen, -1], (self._sides[self.chosen] * self.coef[:, 1:]).T)
        thresholds[self._sides[:count] * (trends[columns[:, -1]].T * scores).sum(0) < 0] += _TURN_COST
        thresholds[self.chosen] = np.inf
        return thresholds


def score_statistics(
    indicators: np.ndarray, features: np.ndarray, gradient: np.ndarray, hessian: np.ndarray
) -> np.ndarray:
    """The χ² for adding each of `indicators` (candidates × rows) to the fitted `features`.

    The features are projected out as if they had no prior. Otherwise a near copy of a strong rule would
    score well, merely by undoing its shrinkage.
    """
    size, statistics = len(features), np.zeros(len(indicators))
    stacked = np.vstack([features, indicators], dtype=np.float32)
    for slope, weight in zip(gradient.astype(np.float32), hessian.astype(np.float32), strict=True):
        products, scores = stacked @ (stacked[:size] * weight).T, stacked @ slope
        cross = products[size:]
        regression = np.linalg.solve(products[:size] + _JITTER * np.eye(size), cross.T).T
        # The first feature is the constant, so the first column is each candidate's own information.
        information = (cross[:, 0] - (cross * regression).sum(1)).clip(0)
        statistics += (scores[size:] - regression @ scores[:size]) ** 2 / (information + _PRIOR_PRECISION)
    return statistics


def _marginal_information(words: np.ndarray, hessian: np.ndarray) -> np.ndarray:
    """About each candidate's information, allowing for the intercept alone."""
    inside = _sums(words, hessian)
    return (inside * (1 - inside / hessian.sum(1, keepdims=True))).clip(0) + _PRIOR_PRECISION


def _sums(words: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Of `values` (outputs × rows) over each candidate's rows, as outputs × candidates."""
    return np.array([approximate_sums(words, row) for row in values])
