import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from kimbal_dsl.methods.calibration import Calibration


def outcomes(sharpness):
    rng = np.random.default_rng(0)
    logit = rng.normal(size=5000)
    y = (rng.random(5000) < 1 / (1 + np.exp(2 - logit))).astype(int)
    p = 1 / (1 + np.exp(-sharpness * logit))
    return np.column_stack([1 - p, p]), y


def test_an_overconfident_model_gets_logistic_regressions_fit():
    proba, y = outcomes(4)
    odds = np.log(proba[:, 1:] + 0.02) - np.log(proba[:, :1] + 0.02)
    peer = LogisticRegression(C=1e6).fit(odds, y).predict_proba(odds)
    assert Calibration.fit(proba, y).apply(proba) == pytest.approx(peer, abs=1e-3)


@pytest.mark.parametrize("sharpness", [0.2, 0, -1])
def test_the_slope_never_sharpens_or_reverses_and_the_mean_is_right(sharpness):
    proba, y = outcomes(sharpness)
    calibration = Calibration.fit(proba, y)
    assert 0 < calibration.slope <= 1
    assert calibration.apply(proba)[:, 1].mean() == pytest.approx(y.mean(), abs=1e-3)
