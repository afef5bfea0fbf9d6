import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from kimbal_dsl.methods.calibration import Calibration, LabeledProba, fit_platt_scaling, fit_sigmoid


def proba_and_labels(sharpness):
    rng = np.random.default_rng(0)
    logit = rng.normal(size=5000)
    y = (rng.random(5000) < 1 / (1 + np.exp(2 - logit))).astype(int)
    p = 1 / (1 + np.exp(-sharpness * logit))
    return np.column_stack([1 - p, p]), y


def calibrate(proba, y, **options):
    return Calibration.fit(LabeledProba(proba, y, np.ones(len(y)), proba.argmax(1)), **options)


@pytest.mark.parametrize("sharpness", [4, 0.2])
def test_a_linear_calibration_is_logistic_regressions_fit(sharpness):
    proba, y = proba_and_labels(sharpness)
    odds = np.log(proba[:, 1:] / proba[:, :1])
    peer = LogisticRegression(C=1e6).fit(odds, y).predict_proba(odds)
    assert calibrate(proba, y, linear=True).apply(proba) == pytest.approx(peer, abs=1e-3)


@pytest.mark.parametrize("sharpness", [60, 0.2, 0, -1])
def test_the_order_is_kept_and_the_mean_is_right(sharpness):
    proba, y = proba_and_labels(sharpness)
    risks = calibrate(proba, y).apply(proba)[:, 1]
    assert roc_auc_score(y, risks) == pytest.approx(roc_auc_score(y, proba[:, 1]), abs=1e-3)
    assert risks.mean() == pytest.approx(y.mean(), abs=1e-3)


@pytest.mark.parametrize("seed", range(10))
def test_a_unanimous_vote_that_no_held_out_row_had_is_no_certainty(seed):
    rng = np.random.default_rng(seed)
    votes = rng.integers(1, 25, 250) / 25
    y = (rng.random(250) < expit(np.log(votes / (1 - votes)) / 2 - 3)).astype(int)
    risks = calibrate(np.column_stack([1 - votes, votes]), y).apply(np.eye(2))[:, 1]
    assert 1e-4 < risks[0] < risks[1] < 0.8


def test_probabilities_that_are_right_are_left_alone():
    proba, y = proba_and_labels(1)
    assert calibrate(calibrate(proba, y, linear=True).apply(proba), y) is None


@pytest.mark.parametrize("rows", [30, 5000])
@pytest.mark.parametrize(("center", "spread"), [(0, 1), (-1, 0.01), (20, 50)])
@pytest.mark.parametrize(("noise", "cut"), [(0, 0.5), (1, 0.5), (0.1, 1.2)])
def test_a_sigmoid_on_margins_is_logistic_regressions(rows, center, spread, noise, cut):
    rng = np.random.default_rng(0)
    signal = rng.normal(size=rows)
    margins, y = center + spread * signal, signal + noise * rng.normal(size=rows) > cut
    peer = LogisticRegression(solver="newton-cholesky", tol=1e-10).fit(margins[:, None], y)
    slope, intercept = fit_sigmoid(margins, y)
    assert expit(slope * margins + intercept) == pytest.approx(
        peer.predict_proba(margins[:, None])[:, 1], abs=1e-3
    )


@pytest.mark.parametrize("margins", [np.linspace(1, -1, 100), np.full(100, -1.0)])
def test_margins_that_say_nothing_keep_their_order_at_the_prior(margins):
    slope, intercept = fit_sigmoid(margins, np.arange(100) >= 80)
    assert slope > 0
    assert expit(slope * margins + intercept) == pytest.approx(0.2, abs=1e-3)


def test_a_sample_weight_counts_as_copies_of_the_row():
    rng = np.random.default_rng(0)
    scores, copies = rng.normal(size=(200, 3)), rng.integers(1, 5, 200)
    y = (scores + rng.gumbel(size=scores.shape)).argmax(1)
    slope, offsets = fit_platt_scaling(scores, y, (0, 9), sample_weight=copies)
    expected_slope, expected_offsets = fit_platt_scaling(scores.repeat(copies, 0), y.repeat(copies), (0, 9))
    assert [slope, *offsets] == pytest.approx([expected_slope, *expected_offsets])
