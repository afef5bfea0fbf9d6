"""Intervals on rows that come in groups, against the spread of many samples."""

import numpy as np
import pytest
from scipy.special import expit

from kimbal_dsl.evaluation.accumulator import ScoreAccumulator
from kimbal_dsl.evaluation.metrics import METRICS
from kimbal_dsl.evaluation.predictions import HeldOutPredictions

NAMES = ("auc", "recall", "accuracy", "brier", "intercept")


def sample(rng, n_groups, shared, is_copied=False):
    """Groups of uneven size, whose rows have the share `shared` of their score and their luck in common."""
    groups = np.repeat(np.arange(n_groups), 1 if is_copied else rng.integers(1, 10, n_groups))
    common, own = rng.normal(size=(2, n_groups))[:, groups], rng.normal(size=(2, len(groups)))
    score, luck = np.sqrt(shared) * common + np.sqrt(1 - shared) * own
    y, risk = (score + 1.5 * luck > 2.7).astype(int), expit(1.3 * score - 3.2)
    rows = np.repeat(np.arange(len(y)), 1 + 4 * y * is_copied)
    predictions = HeldOutPredictions(y, (risk > 0.1).astype(int), np.column_stack([1 - risk, risk]), 1)
    return predictions.take(rows), groups[rows]


def estimates(predictions, groups):
    accumulator = ScoreAccumulator(NAMES, predictions.y, 2, 1, groups)
    accumulator.add(0, 0, np.arange(len(groups)), predictions)
    return accumulator.estimates()


@pytest.mark.parametrize(("shared", "is_copied"), [(0, False), (0.6, False), (1, False), (0, True)])
def test_they_cover_and_rare_rows_of_different_groups_count_in_full(shared, is_copied):
    rng = np.random.default_rng(0)
    population, _ = sample(rng, 100_000, shared, is_copied)
    samples = [estimates(*sample(rng, 600, shared, is_copied)) for _ in range(150)]
    for name in NAMES:
        mean, low, high = np.array([(s[name].mean, s[name].low, s[name].high) for s in samples]).T
        truth = METRICS[name].score(population)
        assert np.mean((truth < low) | (truth > high)) <= 0.08, name
        if name != "accuracy":  # The common class's rows share groups, and are taken to be alike.
            assert np.mean(high - low) / 2 < 1.6 * 1.96 * mean.std(), name
