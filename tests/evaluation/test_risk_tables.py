import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn.calibration import calibration_curve

from kimbal_dsl.evaluation.metrics import METRICS
from kimbal_dsl.evaluation.predictions import HeldOutPredictions
from kimbal_dsl.evaluation.risk_tables import ThresholdCurve, calibration_table, gains_table


def predictions(size=1000, decimals=12, seed=0):
    rng = np.random.default_rng(seed)
    risk = rng.beta(1, 4, size).round(decimals)
    y = (rng.random(size) < risk).astype(np.int32)
    return HeldOutPredictions(y, y, np.column_stack([1 - risk, risk]), 1)


def weighted(rows, weight):
    return HeldOutPredictions(rows.y, rows.labels, rows.proba, 1, weight=weight.astype(float))


def calibration(rows):
    return calibration_table(rows, ThresholdCurve.of(rows))


def test_calibration_equals_scikit_learns_with_exact_intervals():
    rows = predictions()
    table = calibration(rows)
    observed, predicted = calibration_curve(rows.y, rows.risk, n_bins=10, strategy="quantile")
    assert table["observed"] == pytest.approx(observed)
    assert table["predicted"] == pytest.approx(predicted)
    exact = [binomtest(k, n).proportion_ci() for k, n in zip(table["positives"], table["rows"], strict=True)]
    assert np.column_stack([table["observed_low"], table["observed_high"]]) == pytest.approx(np.array(exact))


@pytest.mark.parametrize("decimals", [0, 1])
def test_tied_risks_share_a_bin(decimals):
    rows = predictions(decimals=decimals)
    table = calibration(rows)
    ends_of_ties = np.unique(rows.risk, return_counts=True)[1].cumsum()
    assert len(table["rows"]) > 1
    assert set(table["rows"].cumsum()) <= set(ends_of_ties)


def test_one_risk_for_all_gives_one_bin_and_no_lift():
    rows = HeldOutPredictions(np.array([0, 0, 1]), np.zeros(3, int), np.tile([0.7, 0.3], (3, 1)), 1)
    assert calibration(rows)["observed"] == pytest.approx([1 / 3])
    assert gains_table(ThresholdCurve.of(rows))["lift"] == pytest.approx(np.ones(10))


def test_intervals_cover_the_truth_when_negatives_are_sampled():
    covered = []
    for seed in range(40):
        rows = predictions(5000, seed=seed)
        kept = rows.take(np.flatnonzero(rows.y | (np.arange(5000) % 10 == 0)))
        table = calibration(weighted(kept, np.where(kept.y, 1, 10)))
        covered += list(
            (table["observed_low"] < table["predicted"]) & (table["predicted"] < table["observed_high"])
        )
    assert 0.93 < np.mean(covered) < 0.995


def test_gains_count_the_cases_in_each_tenth():
    rows = predictions()
    table, order = gains_table(ThresholdCurve.of(rows)), np.argsort(-rows.risk).reshape(10, -1)
    assert table["positives"] == pytest.approx(rows.y[order].sum(1))
    assert table["risk_high"] == pytest.approx(rows.risk[order[:, 0]])
    assert table["risk_low"] == pytest.approx(rows.risk[order[:, -1]])
    coarse = predictions(decimals=1)
    assert gains_table(ThresholdCurve.of(coarse))["lift"][0] == pytest.approx(METRICS["lift"].score(coarse))


def test_whole_weights_equal_repeated_rows():
    rows, weight = predictions(decimals=2), np.arange(1000) % 4 + 1
    once, repeated = weighted(rows, weight), rows.take(np.repeat(np.arange(1000), weight))
    for name in ("predicted", "observed"):
        assert calibration(once)[name] == pytest.approx(calibration(repeated)[name])
    ours, theirs = ThresholdCurve.of(once), ThresholdCurve.of(repeated)
    pd.testing.assert_frame_equal(pd.DataFrame(gains_table(ours)), pd.DataFrame(gains_table(theirs)))
    assert ours.net_benefit(np.array([0.1, 0.3])) == pytest.approx(theirs.net_benefit(np.array([0.1, 0.3])))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("prevalence", [None, 0.05])
def test_net_benefit_equals_dcurves(prevalence):
    dcurves = pytest.importorskip("dcurves")
    rows, thresholds = predictions(decimals=2), np.arange(1, 60, 3) / 100
    frame = pd.DataFrame({"y": rows.y, "risk": rows.risk})
    peer = dcurves.dca(frame, "y", ["risk"], thresholds=thresholds.tolist(), prevalence=prevalence)
    if prevalence:
        share = rows.y.mean()
        rows = weighted(rows, np.where(rows.y, prevalence / share, (1 - prevalence) / (1 - share)))
    curve, expected = ThresholdCurve.of(rows), peer.groupby("model")["net_benefit"]
    assert curve.net_benefit(thresholds) == pytest.approx(expected.get_group("risk").to_numpy())
    assert curve.net_benefit_of_all(thresholds) == pytest.approx(expected.get_group("all").to_numpy())
