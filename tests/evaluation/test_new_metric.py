"""A metric is one declaration: these are made here, and no other code knows them."""

from math import inf

import numpy as np
import pytest
from scipy import special, stats
from sklearn import metrics as sk

import kimbal_dsl as kim
from kimbal_dsl.evaluation.accumulator import ScoreAccumulator
from kimbal_dsl.evaluation.metrics import (
    METRICS,
    Aggregation,
    HeldOutPredictions,
    curve_counts,
    metric,
    part_scores,
)
from kimbal_dsl.language.completion import CompletionScope, complete

NAMES = ("separation", "surprise", "clearance", "enrichment", "steepness")


@pytest.fixture(autouse=True)
def declarations():
    @metric(bounds=(0, 1), needs_two_classes=True, synonyms=("widest_gap",))
    def separation(predictions):
        """The widest gap between the classes' distributions of risk."""
        tp, fp = curve_counts(predictions.y == predictions.positive, risk(predictions))
        return np.abs(tp / tp[-1] - fp / fp[-1]).max()

    @metric(Aggregation.ROW_MEAN, bounds=(0, inf), higher_is_better=False)
    def surprise(predictions):
        """The log loss."""
        return -np.log(predictions.proba[np.arange(len(predictions.y)), predictions.y])

    @metric(Aggregation.CONFUSION, bounds=(0, 1))
    def clearance(confusion, positive):
        """The negative predictive value."""
        return confusion[..., 1 - positive, 1 - positive] / confusion[..., 1 - positive].sum(-1)

    @metric(bounds=(0, inf), needs_two_classes=True, needs_jackknife=True)
    def enrichment(predictions):
        """The lift in the top fifth."""
        is_positive = (predictions.y == predictions.positive)[np.argsort(-risk(predictions))]
        return is_positive[: max(len(is_positive) // 5, 1)].mean() / is_positive.mean()

    @metric(ideal=1.0, needs_two_classes=True)
    def steepness(predictions):
        """The slope of the outcome on the risk."""
        covariance = np.cov(risk(predictions), predictions.y == predictions.positive)
        return covariance[0, 1] / covariance[0, 0]

    yield
    for name in NAMES:
        del METRICS[name]


def risk(predictions):
    return predictions.proba[:, predictions.positive]


def calibrated_model(rng, rows):
    proba = special.expit(rng.normal(-1.5, 1.5, rows))
    y = (rng.random(rows) < proba).astype(int)
    return HeldOutPredictions(y, (proba > 0.5).astype(int), np.column_stack([1 - proba, proba]), 1)


def estimates(predictions, names=NAMES):
    accumulator = ScoreAccumulator(names, predictions.y, 2, 1)
    accumulator.add(0, 0, np.arange(len(predictions.y)), predictions)
    return accumulator.estimates()


def test_it_runs_with_an_interval():
    run = kim.run(f"data pima | fit logistic | eval {', '.join(NAMES)} cv=5", jobs=1)
    [result] = run.results.to_dict("records")
    for name in NAMES:
        assert result[f"{name}_low"] < result[name] < result[f"{name}_high"]
    rows = run.predictions
    rare = rows["actual"].value_counts().idxmin()
    actual, proba = rows["actual"] == rare, rows[f"p_{rare}"]
    assert result["separation"] == pytest.approx(stats.ks_2samp(proba[actual], proba[~actual]).statistic)
    assert result["surprise"] == pytest.approx(sk.log_loss(actual, proba))
    assert result["clearance"] == pytest.approx(sk.precision_score(~actual, rows["prediction"] != rare))


def test_it_is_in_help_completion_and_suggestions(kimbal):
    text = "The widest gap between the classes' distributions of risk."
    assert text in kimbal("help", "separation").out
    assert text in kimbal("help", "WidestGap").out
    typed = "fit tree | eval sepa"
    assert [(c.text, c.description) for c in complete(typed, len(typed), CompletionScope())] == [
        ("separation", text)
    ]
    assert "did you mean `separation`?" in kimbal("check", "-e", "fit tree | eval widest_gap").err


def test_expect_knows_its_range(kimbal):
    assert kimbal("check", "-e", "fit tree | eval | expect enrichment > 3").status == 0
    assert "never as high" in kimbal("check", "-e", "fit tree | eval | expect separation > 30").err


def test_the_general_intervals_cover_the_true_value():
    rng = np.random.default_rng(0)
    population = calibrated_model(rng, 300_000)
    samples = [estimates(calibrated_model(rng, 300)) for _ in range(100)]
    for name in NAMES:
        truth = METRICS[name].score(population)
        assert np.mean([s[name].low <= truth <= s[name].high for s in samples]) >= 0.88, name
        half_width = np.mean([s[name].high - s[name].low for s in samples]) / 2
        assert half_width == pytest.approx(1.96 * np.std([s[name].mean for s in samples]), rel=0.25), name


def test_the_bootstrap_narrows_beyond_its_largest_resample():
    rng = np.random.default_rng(0)
    small, large = (estimates(calibrated_model(rng, n), ("steepness",))["steepness"] for n in (5000, 80_000))
    assert (small.high - small.low) / (large.high - large.low) == pytest.approx(4, rel=0.2)


def test_the_order_of_folds_does_not_matter_even_in_an_unfinished_run():
    predictions = calibrated_model(np.random.default_rng(0), 200)
    folds = [(run, fold, np.arange(fold, 200, 3)) for run in range(2) for fold in range(3)][:-1]
    outcomes = []
    for order in (folds, folds[::-1]):
        accumulator = ScoreAccumulator(NAMES, predictions.y, 2, 3)
        for run, fold, rows in order:
            accumulator.add(run, fold, rows, predictions.take(rows))
        outcomes.append(accumulator.estimates())
    assert outcomes[0] == outcomes[1]


def test_rows_of_one_class_give_no_value():
    predictions = calibrated_model(np.random.default_rng(0), 50)
    negatives = predictions.take(np.flatnonzero(predictions.y == 0))
    assert estimates(negatives, ("separation",))["separation"].mean is None


def test_jackknife_values_average_to_the_pooled_score():
    predictions = calibrated_model(np.random.default_rng(0), 200)
    parts = [predictions.take(np.arange(start, 200, 4)) for start in range(4)]
    lift = METRICS["enrichment"]
    assert part_scores(lift, parts).mean() == pytest.approx(lift.score(predictions))


def test_the_nearest_to_an_ideal_is_best():
    assert max([0.5, 0.9, 1.4], key=METRICS["steepness"].utility) == 0.9
