"""Calibration, lift and net benefit: against peers, through a run, and their intervals."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import special, stats
from sklearn import metrics as sk

import kimbal_dsl as kim
from kimbal_dsl.evaluation.accumulator import ScoreAccumulator
from kimbal_dsl.evaluation.fit_variance import FitVariance
from kimbal_dsl.evaluation.metrics import METRICS
from kimbal_dsl.evaluation.predictions import HeldOutPredictions, OperatingCondition

NAMES = ("logloss", "slope", "intercept", "ks", "lift", "npv", "net_benefit")


def from_risks(y, risk, cutoff=0.1):
    proba, condition = np.column_stack([1 - risk, risk]), OperatingCondition(cost=1 / cutoff - 1)
    return HeldOutPredictions(
        y.astype(int), (risk > cutoff).astype(int), proba, 1, operating_condition=condition
    )


def overconfident_model(rng, rows, center):
    log_odds = rng.normal(center, 1.3, rows)
    return from_risks(rng.random(rows) < special.expit(log_odds), special.expit(1.3 * log_odds + 0.5))


def estimates(predictions, names):
    accumulator = ScoreAccumulator(names, predictions.y, 2, 1)
    accumulator.add(0, 0, np.arange(len(predictions.y)), predictions)
    return accumulator.estimates()


def recalibration(y, risk, **options):
    """The fits of statsmodels whose last coefficients are the slope and the intercept."""
    log_odds, family = special.logit(np.asarray(risk)), sm.families.Binomial()
    y = np.asarray(y, float)
    slope = sm.GLM(y, sm.add_constant(log_odds), family, **options)
    return slope.fit(), sm.GLM(y, np.ones(len(y)), family, offset=log_odds, **options).fit()


def test_they_equal_the_peers_on_a_run():
    run = kim.run(f"data haberman | fit nb | eval {', '.join(NAMES)} cv=5", jobs=1)
    [result], rows = run.results.to_dict("records"), run.predictions
    y, risk, flagged = rows["actual"] == "died", rows["p_died"], rows["prediction"] == "died"
    slope, intercept = recalibration(y, risk)
    false_rate, recall, _ = sk.roc_curve(y, risk, drop_intermediate=False)
    expected = {
        "logloss": sk.log_loss(y, risk),
        "slope": slope.params[1],
        "intercept": intercept.params[0],
        "ks": stats.ks_2samp(risk[y], risk[~y]).statistic,
        "lift": np.interp(0.1, recall * y.mean() + false_rate * (1 - y.mean()), recall) / 0.1,
        "npv": sk.precision_score(~y, ~flagged),
        "net_benefit": y.mean() * sk.balanced_accuracy_score(y, flagged, adjusted=True),
    }
    for name, value in expected.items():
        assert result[name] == pytest.approx(value, abs=1e-6), name
        assert result[f"{name}_low"] < value < result[f"{name}_high"], name


def test_weighted_recalibration_equals_statsmodels():
    rng = np.random.default_rng(0)
    predictions = replace(overconfident_model(rng, 500, -2), weight=rng.lognormal(size=500) / 1000)
    fits = recalibration(predictions.y, predictions.risk, var_weights=predictions.weight)
    for name, fit in zip(("slope", "intercept"), fits, strict=True):
        assert METRICS[name].score(predictions) == pytest.approx(fit.params[-1], abs=1e-6)


def test_net_benefit_equals_dcurves():
    dcurves = pytest.importorskip("dcurves")
    predictions = overconfident_model(np.random.default_rng(0), 500, -2)
    frame = pd.DataFrame({"y": predictions.y, "risk": predictions.risk})
    curve = dcurves.dca(frame, "y", ["risk"], thresholds=[0.1]).set_index("model")
    assert METRICS["net_benefit"].score(predictions) == pytest.approx(curve.loc["risk", "net_benefit"])


def test_lift_shares_out_rows_that_tie():
    y = np.arange(100) < 20
    assert METRICS["lift"].score(from_risks(y, np.full(100, 0.2))) == pytest.approx(1)
    assert METRICS["lift"].score(from_risks(y, np.where(np.arange(100) < 40, 0.5, 0.1))) == pytest.approx(2.5)


def test_a_named_cost_sets_the_threshold_of_the_whole_experiment():
    spec = "let a = fit nb\nlet b = mine boost(cost=9, rules=2)\n"
    spec += "data haberman | try a, b | eval net_benefit cv=2"
    run = kim.run(spec, jobs=1)
    for pipeline, rows in run.predictions.groupby("pipeline"):
        _, false_alarms, _, found = sk.confusion_matrix(
            rows["actual"] == "died", rows["prediction"] == "died"
        ).ravel()
        score = run.results.set_index("pipeline").loc[pipeline, "net_benefit"]
        assert score == pytest.approx((found - false_alarms / 9) / len(rows))
    assert any("threshold probability of 10%" in note for note in run.notes)


def test_the_slope_of_each_folds_base_rate_has_no_value():
    y, fold_ids = np.arange(200) < 15, np.arange(200) % 10
    risk = np.array([y[fold_ids != fold].mean() for fold in fold_ids])
    assert recalibration(y, risk)[0].params[1] < -5
    accumulator = ScoreAccumulator(("slope", "intercept"), y.astype(int), 2, 10)
    for fold in range(10):
        rows = np.flatnonzero(fold_ids == fold)
        accumulator.add(0, fold, rows, from_risks(y, risk).take(rows))
    slope, intercept = accumulator.estimates().values()
    assert slope.mean is None
    assert intercept.mean == pytest.approx(0, abs=0.01)
    assert "vary too little" in accumulator.notes()[0]


@pytest.mark.parametrize(("name", "miss"), [("brier", 0.98**2), ("logloss", -np.log(0.02))])
def test_a_sample_without_a_miss_does_not_make_a_perfect_loss_certain(name, miss):
    y = np.arange(400) < 8
    estimate = estimates(from_risks(y, y * 1.0), (name,))[name]
    unseen_share = stats.binomtest(0, 400).proportion_ci(method="wilson").high
    assert (estimate.low, estimate.high) == pytest.approx((0, unseen_share * miss))


@pytest.mark.parametrize("name", ["brier", "logloss"])
def test_a_loss_worse_than_guessing_is_still_widened_towards_its_better_end(name):
    y = np.arange(60) % 2 == 0
    predictions = from_risks(y, np.where(y, 0.3, 0.7) + np.linspace(-0.1, 0.1, 60))

    def estimate(fit_variance):
        accumulator = ScoreAccumulator((name,), predictions.y, 2, 1, None, fit_variance)
        accumulator.add(0, 0, np.arange(60), predictions)
        return accumulator.estimates()[name]

    steady, unstable = estimate(FitVariance()), estimate(FitVariance(influence=0.1))
    assert unstable.low < steady.low
    assert unstable.high == steady.high


def test_certain_risks_give_finite_scores():
    risk = np.tile([0.0, 1.0, 0.0, 0.0], 10)
    y = (risk > 0) ^ (np.arange(40) < 3)
    for name, estimate in estimates(from_risks(y, risk), NAMES).items():
        assert np.isfinite([estimate.low, estimate.mean, estimate.high]).all(), name
    assert estimates(from_risks(risk, risk), ("slope",))["slope"].mean is None


@pytest.mark.parametrize(
    ("rows", "center", "weighted"), [(250, -4.0, False), (3000, -1.5, False), (3000, -2.5, True)]
)
def test_intervals_cover_and_are_no_wider_than_large_samples_need(rows, center, weighted):
    rng, names = np.random.default_rng(0), (*NAMES, "brier")

    def draw():
        predictions = overconfident_model(rng, rows, center)
        if not weighted:
            return predictions
        weight = np.where(predictions.is_positive, 1.0, 5.0)
        return replace(predictions, weight=weight).take(np.flatnonzero(rng.random(rows) < 1 / weight))

    population = overconfident_model(rng, 400_000, center)
    samples = [estimates(draw(), names) for _ in range(150)]
    for name in names:
        mean, low, high = np.array([(s[name].mean, s[name].low, s[name].high) for s in samples], float).T
        truth = METRICS[name].score(population)
        assert np.mean((truth < low) | (truth > high)) <= 0.09, name
        if rows > 1000:
            assert np.mean(high - low) / 2 < 1.4 * 1.96 * mean.std(), name


def test_fits_that_differ_widen_the_interval_and_stable_ones_on_many_rows_do_not():
    rng, sizes = np.random.default_rng(0), np.full(10, 500.0)
    stable = [FitVariance.of_folds(rng.binomial(500, 0.8, 10) / 500, sizes, 1000) for _ in range(100)]
    assert np.median([variance.correlation for variance in stable]) < 0.01 / sizes.sum()
    assert stable[0].inflation == pytest.approx(1.5, abs=0.01)
    recalls = rng.binomial(50, rng.beta(16, 4, 200)) / 50
    assert FitVariance.of_folds(recalls, np.full(200, 50.0), 20).correlation == pytest.approx(1 / 21, rel=0.3)


def test_with_few_rare_rows_an_excess_among_the_folds_counts_before_it_is_significant():
    sizes, recalls = np.full(10, 25.0), 0.6 + 0.11 * np.tile([-1, 1], 5)
    counts = np.column_stack([recalls, 1 - recalls]) * 25
    assert stats.chi2_contingency(counts).pvalue > 0.1
    even = FitVariance.of_folds(np.full(10, 0.6), sizes, 10)
    assert FitVariance.of_folds(recalls, sizes, 10).correlation > 1.5 * even.correlation
    assert FitVariance.of_folds(recalls, sizes, 1000).correlation < 1e-5


@pytest.mark.parametrize("name", ["auc", "logloss"])
def test_a_rare_rows_influence_moves_only_the_better_end(name):
    predictions, ends = overconfident_model(np.random.default_rng(0), 400, -4.0), []
    for influence in (0.0, 0.1):
        accumulator = ScoreAccumulator(
            (name,), predictions.y, 2, 1, fit_variance=FitVariance(2.0, 0.0, influence)
        )
        accumulator.add(0, 0, np.arange(400), predictions)
        estimate = accumulator.estimates()[name]
        ends.append(sorted(METRICS[name].utility(end) for end in (estimate.low, estimate.high)))
    assert ends[1][0] == ends[0][0]
    assert ends[1][1] > ends[0][1]


def test_a_provisional_score_on_many_rows_stands_but_a_stopped_run_scores_them_all():
    rng, size = np.random.default_rng(0), 100_000
    folds = [overconfident_model(rng, size, center) for center in (-3, 0)]
    y = np.concatenate([fold.y for fold in folds])
    tally, shown = ScoreAccumulator(("ks",), y, 2, folds=3), []
    for number, fold in enumerate(folds):
        tally.add(0, number, np.arange(size) + number * size, fold)
        shown.append(tally.estimates(with_intervals=False)["ks"].mean)
    risk = np.concatenate([fold.risk for fold in folds])
    assert shown[0] == shown[1] == pytest.approx(METRICS["ks"].score(folds[0]))
    assert tally.estimates()["ks"].mean == pytest.approx(stats.ks_2samp(risk[y == 1], risk[y == 0]).statistic)
