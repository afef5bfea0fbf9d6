import numpy as np
import pytest
from sklearn.metrics import precision_recall_curve, precision_score, recall_score, roc_curve

from kimbal_dsl.methods.decisions.cutoffs import (
    cutoff_for_cost,
    cutoff_for_precision,
    cutoff_for_recall,
    cutoff_for_top,
)


@pytest.fixture(params=[(12, False), (12, True), (1, False), (1, True)], ids=str)
def rows(request):
    """Risks rounded to some decimals, so that they may tie; labels; and weights or None."""
    decimals, is_weighted = request.param
    rng = np.random.default_rng(0)
    risk = rng.beta(1, 4, 2000).round(decimals)
    return risk, rng.random(2000) < risk, rng.uniform(0.2, 3, 2000) if is_weighted else None


@pytest.mark.parametrize("aim", [0.1, 0.8, 1.0])
def test_a_recall_flags_the_rows_of_scikit_learns_threshold(rows, aim):
    risk, y, weight = rows
    _, recalls, thresholds = roc_curve(y, risk, sample_weight=weight, drop_intermediate=False)
    point = cutoff_for_recall(risk, y, aim, weight)
    assert np.array_equal(risk >= point.cutoff, risk >= thresholds[np.argmax(recalls >= aim - 1e-9)])
    assert point.achieved == pytest.approx(recall_score(y, risk >= point.cutoff, sample_weight=weight))


@pytest.mark.parametrize("aim", [0.1, 0.3, 0.5])
def test_a_precision_flags_the_rows_of_scikit_learns_threshold(rows, aim):
    risk, y, weight = rows
    precisions, _, thresholds = precision_recall_curve(y, risk, sample_weight=weight)
    point = cutoff_for_precision(risk, y, aim, weight)
    assert np.array_equal(risk >= point.cutoff, risk >= thresholds[np.argmax(precisions >= aim)])
    assert point.achieved == pytest.approx(precision_score(y, risk >= point.cutoff, sample_weight=weight))


def test_one_lucky_row_does_not_reach_a_precision():
    risk, y = np.linspace(0.9, 0.1, 100), np.arange(100) % 4 == 0
    point = cutoff_for_precision(risk, y, 0.9)
    assert point.achieved == pytest.approx(4 / 13)
    assert (risk >= point.cutoff).sum() == 13


@pytest.mark.parametrize("share", [0.0001, 0.05, 0.5, 1.0])
def test_a_top_share_is_the_nearest_that_any_threshold_gives(rows, share):
    risk, _, weight = rows
    shares = np.array([np.average(risk >= threshold, weights=weight) for threshold in [*np.unique(risk), 2]])
    point = cutoff_for_top(risk, share, weight)
    assert np.average(risk >= point.cutoff, weights=weight) == pytest.approx(point.achieved)
    assert point.achieved == pytest.approx(shares[np.abs(shares - share).argmin()])


def test_a_cost_flags_where_the_expected_cost_is_less(rows):
    risk = rows[0] + 1e-6
    assert np.array_equal(risk >= cutoff_for_cost(3), 3 * risk > 1 - risk)
