"""Forward selection of rules for a ridge logistic regression, by Rao's score test.

Shapes are those of `scorecards.objective`. With several outputs, a rule's statistic is the sum of theirs.
"""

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
# Keeps the features' information invertible, in effective rows.
_JITTER = 0.05
# Candidates that get the exact score test at each step.
_SHORTLIST = 48
# Newton steps after a rule enters, and at the end.
_STEPS_PER_RULE = 2
_FINAL_STEPS = 4


def select_rules(
    bits: np.ndarray, columns: np.ndarray, outcomes: Outcomes, max_rules: int
) -> tuple[list[int], np.ndarray]:
    """The positions of the chosen candidates, and their coefficients as rules × outputs.

    For each candidate, `bits` has its rows and `columns` those that it tests, padded with -1.
    """
    objective = LogisticObjective(outcomes.target, outcomes.weight, _PRIOR_PRECISION)
    words, n_rows = by_word(bits), len(outcomes.weight)
    features, coef = np.ones((1, n_rows)), AdditiveFit.empty(outcomes).intercept[:, None]
    # Each class past the second gives the statistic another degree of freedom.
    costs = _BASE_COST * max(len(coef) - 1, 1) + _CONDITION_COST * ((columns >= 0).sum(1) - 1)
    is_new, chosen = columns >= 0, list[int]()
    while len(chosen) < max_rules:
        raise_if_cancelled()
        gradient, hessian = objective.derivatives(coef @ features)
        thresholds = costs + _COLUMN_COST * is_new.sum(1)
        promise = _marginal_statistics(words, gradient, hessian) / thresholds
        shortlist = np.sort(np.argsort(-promise, kind="stable")[:_SHORTLIST])
        indicators = unpack_bits(bits[shortlist], n_rows)
        margins = score_statistics(indicators, features, gradient, hessian) - thresholds[shortlist]
        if margins[best := margins.argmax()] <= 0:
            break
        chosen.append(int(shortlist[best]))
        costs[chosen[-1]] = np.inf
        is_new &= ~np.isin(columns, columns[chosen[-1]])
        features = np.vstack([features, indicators[best]])
        coef = objective.newton_steps(features, np.column_stack([coef, np.zeros(len(coef))]), _STEPS_PER_RULE)
    return chosen, objective.newton_steps(features, coef, _FINAL_STEPS)[:, 1:].T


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


def _marginal_statistics(words: np.ndarray, gradient: np.ndarray, hessian: np.ndarray) -> np.ndarray:
    """About the same for every candidate, but allowing for the intercept alone."""
    statistics = np.zeros(words.shape[1])
    for slope, weight in zip(gradient, hessian, strict=True):
        inside = approximate_sums(words, weight)
        information = (inside * (1 - inside / weight.sum())).clip(0)
        statistics += approximate_sums(words, slope) ** 2 / (information + _PRIOR_PRECISION)
    return statistics
