"""The test against guessing, and the bias correction of the best score."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import kimbal_dsl as kim
from kimbal_dsl.evaluation.accumulator import Estimate
from kimbal_dsl.evaluation.guessing import guessing_p_values
from kimbal_dsl.evaluation.metrics import METRICS, HeldOutPredictions
from kimbal_dsl.evaluation.selection_bias import bias_corrected, block_deviations
from kimbal_dsl.evaluation.significance import SignificanceTest


def held_out(y, risk, weight=None):
    return HeldOutPredictions(
        y, (risk > 0.5).astype(int), np.column_stack([1 - risk, risk]), 1, weight=weight
    )


def p_value(y, risk, weight=None, folds=None, clusterings=()):
    rows = np.arange(len(y))
    folds = np.zeros_like(rows) if folds is None else folds
    return guessing_p_values(rows, folds, held_out(y, risk, weight), clusterings)[0]


def test_one_split_is_mann_and_whitneys_test():
    rng, y = np.random.default_rng(0), np.arange(600) % 3 == 0
    risk = (rng.random(600) * 0.9 + 0.06 * y).round(2)
    expected = stats.mannwhitneyu(risk[y], risk[~y], alternative="greater", use_continuity=False).pvalue
    assert p_value(y.astype(int), risk) == pytest.approx(expected, rel=0.02)


def test_repeating_the_rows_or_reweighting_a_class_adds_no_evidence():
    rng, y = np.random.default_rng(1), np.arange(200) % 2
    risk = rng.random(200) * 0.9 + 0.05 * y
    thrice = held_out(np.tile(y, 3), np.tile(risk, 3))
    repeated = guessing_p_values(np.tile(np.arange(200), 3), np.repeat(np.arange(3), 200), thrice)[0]
    assert repeated == pytest.approx(p_value(y, risk))
    assert p_value(y, risk, np.where(y, 1.0, 50.0)) == pytest.approx(p_value(y, risk))


def test_a_signal_in_rows_that_weigh_next_to_nothing_does_not_count():
    rng, y = np.random.default_rng(2), np.arange(400) % 2
    light = np.arange(400) < 200
    risk = np.where(light, y, rng.random(400))
    assert p_value(y, risk) < 1e-6 and p_value(y, risk, np.where(light, 1e-4, 1.0)) > 0.05


def test_folds_that_differ_in_their_class_mix_are_no_signal():
    folds = np.arange(400) // 200
    y = (np.arange(400) % np.where(folds, 2, 10) == 0).astype(int)
    assert p_value(y, 0.1 + 0.4 * folds, folds=folds) == 1


@pytest.mark.parametrize("kind", ["groups", "weights", "few rare rows"])
def test_noise_beats_guessing_about_one_time_in_twenty(kind):
    rng, rows, significant = np.random.default_rng(3), np.arange(200), []
    for _ in range(600):
        y, risk, weight, clusterings = (rows < 60).astype(int), rng.random(200), None, ()
        if kind == "groups":
            risk, clusterings = risk[rows // 5], [rows // 5]
        elif kind == "weights":
            weight = rng.lognormal(size=200)
        else:
            y, risk = (rows < 9).astype(int), 1.0 * (risk < 0.1)
        significant.append(p_value(y, risk, weight, clusterings=clusterings) < 0.05)
    assert 0.02 <= np.mean(significant) <= 0.08


@pytest.mark.parametrize("name", ["auc", "gmean", "brier"])
def test_the_best_of_many_equals_is_corrected_to_their_true_score(name):
    rng, metric, y = np.random.default_rng(4), METRICS[name], (np.arange(200) < 60).astype(int)
    truth, own, corrected = 1 / 3 if name == "brier" else 0.5, [], []
    for _ in range(30):
        rivals = [held_out(y, rng.random(200)) for _ in range(15)]
        scores = [metric.score(rival) for rival in rivals]
        best = int(np.argmax([metric.utility(score) for score in scores]))
        deviations = [block_deviations(metric, rival, np.arange(200) % 20) for rival in rivals]
        own.append(scores[best])
        corrected.append(bias_corrected(metric, [Estimate(score) for score in scores], deviations, best))
    assert abs(np.mean([estimate.mean for estimate in corrected]) - truth) < abs(np.mean(own) - truth) / 4
    assert np.mean([estimate.low <= truth <= estimate.high for estimate in corrected]) >= 0.9


def test_a_clear_winner_keeps_its_score():
    deviations = np.random.default_rng(5).normal(0, 0.01, (2, 20))
    estimates = [Estimate(0.6, 0, 0.55, 0.65), Estimate(0.9, 0, 0.85, 0.95)]
    assert bias_corrected(METRICS["auc"], estimates, deviations, 1) == estimates[1]


def test_wilcoxons_direction_is_that_of_its_signed_ranks():
    differences = np.concatenate([np.linspace(0.001, 0.01, 23), -np.linspace(0.1, 0.2, 21)])
    scores = np.column_stack([0.7 + differences, np.full(44, 0.7)])
    verdict = SignificanceTest("auc", True, ("A", "B"), scores.mean(0), None).test_data_sets(scores)
    assert verdict.sentence == "On auc across 44 data sets, `B` is better than `A`."
    a, b = verdict.standings
    assert b.rank < a.rank and a.wins == 23 and a.p == pytest.approx(stats.wilcoxon(differences).pvalue)


def test_wilcoxon_ranks_equal_differences_equally():
    steps = np.array([1, 1, 1, -1, 2, 2, -2, 3, 3, 1, -1, 2, 3, 3, 2, 1])
    base = np.linspace(0.1, 0.55, 16).round(2)
    scores = np.column_stack([base, base + steps / 10])
    verdict = SignificanceTest("auc", True, ("A", "B"), scores.mean(0), 0).test_data_sets(scores)
    assert verdict.standings[1].p == pytest.approx(stats.wilcoxon(steps).pvalue)


def test_a_metric_with_an_ideal_is_judged_by_its_means_distance():
    noise = np.random.default_rng(6).normal(0, 0.01, (10, 3))
    scores = np.array([0.8, 1.2, 1.02]) + noise - noise.mean(0)
    test = SignificanceTest("slope", True, ("low", "high", "near"), scores.mean(0), 0, ideal=1.0)
    assert test.test_folds(scores, 1 / 9).sentence == (
        "On slope, `near` is better than `low`; there is no detectable difference between `low` and `high`."
    )


def test_a_slow_drift_that_has_no_bearing_on_the_class_seldom_beats_guessing():
    def beats(seed):
        rng = np.random.default_rng(seed)
        level = pd.Series(rng.normal(size=2000)).ewm(alpha=0.01).mean()
        frame = pd.DataFrame(rng.normal(size=(2000, 6)).cumsum(0)).add_prefix("x")
        frame = frame.assign(day=pd.date_range("2024-01-01", periods=2000), y=level > level.quantile(0.88))
        return kim.run("fit nb | eval auc time=day cv=4", frame, jobs=1).guessing.beats[0]

    assert sum(map(beats, range(60))) <= 5
