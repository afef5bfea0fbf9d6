"""Intervals where rows close in time are alike, or where the fits differ."""

import numpy as np
import pytest
from scipy import stats
from scipy.signal import lfilter

from kimbal_dsl.evaluation.accumulator import ScoreAccumulator
from kimbal_dsl.evaluation.block_jackknife import jackknife_half_width
from kimbal_dsl.evaluation.fit_variance import FitVariance
from kimbal_dsl.evaluation.metrics import METRICS
from kimbal_dsl.evaluation.options import EvaluationOptions
from kimbal_dsl.evaluation.predictions import HeldOutPredictions
from kimbal_dsl.evaluation.splits import Splitter

# What scores that are independent of the classes get, when half the rows are flagged.
CHANCE = {"auc": 0.5, "gmean": 0.5, "accuracy": 0.5}


def predictions_of(y, scores):
    risk = stats.norm.cdf(scores)
    return HeldOutPredictions(y, (scores > 0).astype(int), np.column_stack([1 - risk, risk]), 1)


def covered(seed, options, with_periods):
    """Whether each interval holds chance, on two independent AR(1) series."""
    noise = np.random.default_rng(seed).normal(size=(2, 1500))
    risk, scores = lfilter([np.sqrt(1 - 0.95**2)], [1, -0.95], noise)
    y, rows = (risk > np.quantile(risk, 0.75)).astype(int), np.arange(len(risk))
    splitter = Splitter(options, y, rows, times=rows)
    periods = splitter.periods() if with_periods else None
    accumulator = ScoreAccumulator(tuple(CHANCE), y, 2, splitter.n_folds, periods=periods)
    for fold in range(splitter.n_folds):
        test = splitter.split(0, fold)[1]
        accumulator.add(0, fold, test, predictions_of(y[test], scores[test]))
    return [e.low <= CHANCE[name] <= e.high for name, e in accumulator.estimates().items()]


@pytest.mark.parametrize("options", [EvaluationOptions(cv=5), EvaluationOptions(holdout=0.4)])
def test_intervals_cover_on_autocorrelated_noise(options):
    by_periods, by_rows = (
        np.mean([covered(seed, options, with_periods) for seed in range(n)], 0)
        for with_periods, n in ((True, 150), (False, 40))
    )
    assert by_periods.min() >= 0.9
    assert by_rows.min() < 0.75


def test_the_jackknife_of_a_mean_over_equal_blocks_is_students_interval():
    rng = np.random.default_rng(0)
    predictions = predictions_of(rng.integers(2, size=200), rng.normal(size=200))
    means = (predictions.y == predictions.labels).reshape(5, -1).mean(1)
    half_width = jackknife_half_width(METRICS["accuracy"], [predictions], [np.arange(200) // 40])
    assert half_width == pytest.approx(stats.t.ppf(0.975, 4) * stats.sem(means))


@pytest.mark.parametrize("name", ["auc", "ks", "lift"])
def test_unstable_fits_raise_only_the_upper_end_of_a_ranking_metric(name):
    y = (np.arange(400) < 9).astype(int)
    predictions = predictions_of(y, np.random.default_rng(0).normal(size=400) + y)
    estimates = []
    for correlation in (0.0, 0.2):
        accumulator = ScoreAccumulator((name,), y, 2, 1, fit_variance=FitVariance(2.0, correlation))
        accumulator.add(0, 0, np.arange(400), predictions)
        estimates.append(accumulator.estimates()[name])
    stable, unstable = estimates
    assert unstable.low == stable.low
    assert unstable.high > stable.high
