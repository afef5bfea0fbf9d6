"""Calibration and decision thresholds: what a scorecard's totals of points mean.

Totals are classes × rows, and come from the training rows as they were before any resampling. The class with
the greatest intercept plus total wins, and the first class wins a tie.
"""

import math
from dataclasses import replace

import numpy as np

from kimbal_dsl.methods.calibration import fit_platt_scaling
from kimbal_dsl.methods.model import softmax
from kimbal_dsl.methods.model_selection import stratified_fold_ids
from kimbal_dsl.methods.preprocessing.items import Items
from kimbal_dsl.methods.scorecards.training import fit_rule_ensemble
from kimbal_dsl.rules.bitsets import unpack_bits
from kimbal_dsl.rules.table import RuleTable
from kimbal_dsl.table import Table

# The slope on the balanced fit's logits. The upper bound keeps it finite where the rules separate the rows.
_SLOPE_BOUNDS = (0.25, 6.0)
# What a freely chosen rule takes off the deviance by chance.
_CHANCE_DEVIANCE_PER_RULE = 5
# `recall=` fits one more card for each of these folds.
_RECALL_FOLDS = 4


def total_points(rules: RuleTable, points: np.ndarray, X: np.ndarray) -> np.ndarray:
    """Classes × rows: the sum of `points` (rules × classes) over the rules that each row matches."""
    return points.T.astype(np.float64) @ unpack_bits(rules.bits(X), len(X))


def calibrate_totals(
    totals: np.ndarray, y: np.ndarray, intercept: np.ndarray, logit_per_point: float, n_rules: int
) -> tuple[np.ndarray, float]:
    """Platt scaling with shrinkage: `base` and `scale` for probabilities `softmax(base + scale * totals)`.

    `intercept` and `logit_per_point` are those of the balanced fit. The rules were chosen on these rows and
    overfit them. So the slope goes only half way to the one that fits them best, and then shrinks by the
    part of that fit which chance could have given.
    """
    n_classes = len(intercept)
    # Rows with equal totals and class become one weighted row; a random mix of the totals tells them apart.
    keys = np.random.default_rng(0).random(n_classes) @ totals + y * math.pi
    _, first, weight = np.unique(keys, return_index=True, return_counts=True)
    logits, y = logit_per_point * totals[:, first].T, y[first]
    prior = (np.bincount(y, weight, n_classes) + 1e-9) / weight.sum()

    def fit(slope_bounds: tuple[float, float], slope: float) -> tuple[float, np.ndarray]:
        start = slope, slope * intercept + np.log(prior)
        return fit_platt_scaling(logits, y, slope_bounds, sample_weight=weight, start=start)

    best_slope, base = fit(_SLOPE_BOUNDS, 1.0)
    proba = softmax(best_slope * logits + base)[np.arange(len(y)), y]
    deviance_drop = max(2 * float(np.log(proba / prior[y] + 1e-300) @ weight), 1.0)
    slope = math.sqrt(best_slope) * deviance_drop / (deviance_drop + _CHANCE_DEVIANCE_PER_RULE * n_rules)
    _, base = fit((slope, slope), slope)
    return base, slope * logit_per_point


def round_intercepts(intercepts: np.ndarray, positive: int) -> np.ndarray:
    """Intercepts in whole points that decide as these fractional ones do; with two classes, exactly."""
    if len(intercepts) > 2:
        return np.rint(intercepts - np.median(intercepts)).astype(np.int64)
    rounded = np.zeros(2, np.int64)
    # Class 1 loses a tie, so as the positive class it needs a point more.
    rounded[positive] = positive - math.ceil(intercepts[1 - positive] - intercepts[positive])
    return rounded


def intercept_to_win(totals: np.ndarray, intercepts: np.ndarray, positive: int) -> np.ndarray:
    """For each row, the least intercept with which the positive class would be predicted."""
    others = np.flatnonzero(np.arange(len(intercepts)) != positive)
    rivals = totals[others] + (intercepts[others] + (others < positive))[:, None]
    return rivals.max(0) - totals[positive]


def cross_val_flagged_share(
    data: Table | Items, real: Table, recall: float, max_rules: int, max_length: int, rng: np.random.Generator
) -> float:
    """The share of its training rows that a card must flag to reach this recall on new rows.

    Rules rank their own training positives too well, so a threshold read from those alone finds too few.
    This cross-validates ranks and not totals, as ranks carry over to a card fitted on resampled rows.
    """
    positive = real.schema.positive
    is_positive, ranks = real.y == positive, []
    if min(is_positive.sum(), (~is_positive).sum()) < _RECALL_FOLDS:
        return 0.0
    fold_ids = stratified_fold_ids(is_positive, _RECALL_FOLDS, rng)
    for fold in range(_RECALL_FOLDS):
        is_test = fold_ids == fold
        train = real.take(np.flatnonzero(~is_test))
        train_data = replace(data, table=train) if isinstance(data, Items) else train
        ensemble = fit_rule_ensemble(train_data, max_rules, max_length, rng, train.class_counts)
        totals = total_points(*ensemble.round_to_points(train), real.X)
        needed = intercept_to_win(totals, ensemble.intercept / ensemble.logit_per_point, positive)
        in_train, in_test = np.sort(needed[~is_test]), needed[is_test & is_positive]
        midranks = (in_train.searchsorted(in_test) + in_train.searchsorted(in_test, "right")) / 2
        ranks.append(midranks / len(in_train))
    return float(np.quantile(np.concatenate(ranks), recall))


def intercept_for_recall(
    needed: np.ndarray, is_positive: np.ndarray, recall: float, flagged_share: float
) -> int:
    """The least intercept that reaches both `recall` and `flagged_share`, from each row's `needed` one."""
    for_recall = np.quantile(needed[is_positive], recall, method="inverted_cdf")
    for_flagged_share = np.quantile(needed, flagged_share, method="inverted_cdf")
    return int(max(for_recall, for_flagged_share))
