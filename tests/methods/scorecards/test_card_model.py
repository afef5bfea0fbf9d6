"""The scorecard model: neutral gaps, cut-offs, reasons and what it shows."""

import numpy as np
import pytest

from kimbal_dsl.methods.display import FoldEvidence
from kimbal_dsl.methods.model import softmax
from kimbal_dsl.methods.scorecards.assembly import ColumnBins, build_scorecard
from kimbal_dsl.rules.conditions import ABOVE, IN
from kimbal_dsl.table import Column, Schema, Table

SCHEMA = Schema((Column("a"), Column("b"), Column("k", tuple("pqrs"))), "y", ("no", "yes"), 1)
BINS = [ColumnBins(0, [0, 20, 50], cuts=[0, 1]), ColumnBins(2, [0, 30], groups=[[0, 2], [1, 3]])]
RULE = ([(1, ABOVE, 0.5), (2, IN, [0, 1])], 40)


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(70_000, 2)), rng.integers(4, size=70_000)])
    return Table.of(X, X[:, 0] + rng.normal(size=len(X)) > 1, SCHEMA)


@pytest.fixture(scope="module")
def card(table):
    return build_scorecard(table, BINS, [RULE], 0.03, -3.0)


def test_totals_and_counts_are_those_of_brute_force(card, table):
    a, b, k = table.X.T
    totals = 20 * (a > 0) + 30 * (a > 1) + 30 * (k % 2) + 40 * ((b > 0.5) & (k < 2))
    assert (card.totals(table.X)[1] == totals).all()
    np.testing.assert_allclose(card.predict(table.X).proba[:, 1], 1 / (1 + np.exp(3 - 0.03 * totals)))
    assert [int(why.split()[1]) for why in card.explain(table.X)] == totals.tolist()
    assert card.rules.to_frame().conditions.tolist()[3:] == [
        "k in [p, r]",
        "k in [q, s]",
        "b > 0.5 and k in [p, q]",
    ]
    assert card.event_rates[[0, 2]] == pytest.approx([table.y[a <= 0].mean(), table.y[a > 1].mean()])


@pytest.mark.parametrize(("column", "cell"), [(0, np.nan), (1, np.nan), (2, np.nan), (2, -1)])
def test_an_unknown_column_leaves_the_mean_total_alone(card, table, column, cell):
    X = table.X.copy()
    X[:, column] = cell
    assert card.totals(X)[1].mean() == pytest.approx(card.totals(table.X)[1].mean(), abs=0.6)


def test_a_rule_that_another_condition_fails_gives_nothing_for_a_gap(table):
    card = build_scorecard(table, [], [RULE], 0.03, -3.0)
    X = np.array([[0, np.nan, 3], [0, np.nan, 0], [0, 2, -1], [0, np.nan, np.nan]])
    assert card.totals(X)[1].tolist() == [0, 12, 20, 12]


def test_calibration_and_cut_offs_fold_into_the_card(card, table):
    X, offsets = table.X[:2000], np.array([0.3, -0.4])
    before = card.predict(X)
    after = card.recalibrated(0.7, offsets).predict(X)
    np.testing.assert_allclose(after.proba, softmax(0.7 * np.log(before.proba) + offsets))
    assert (after.labels == before.labels).all()
    for risk in (0.0, 0.2, before.proba[0, 1], 1.0):
        assert (card.with_cutoff(risk, "").predict(X).labels == (before.proba[:, 1] >= risk)).all()


def test_reasons_point_toward_the_prediction(card):
    X = np.array([[2, 1, 1], [-1, 0, 0], [np.nan, 1, 1], [2, 0, 2]], float)
    reasons = card.reasons(X, SCHEMA, card.predict(X).labels, 3)
    assert reasons.totals.tolist() == card.totals(X)[1].tolist()
    assert list(zip(*reasons.texts, strict=True)) == [
        ("a > 1", "k = q", "b = 1"),
        ("k = p", "a <= 0", "b = 0"),
        ("k = q", "b = 1", ""),
        ("a > 1", "", ""),
    ]


def test_held_out_rows_are_counted_in_the_band_of_their_risk(card, table):
    risk, totals = card.predict(table.X).proba[:, 1], card.totals(table.X)[1]
    folds = FoldEvidence(5, 1, {"a": 4}, np.full(6, 0.4), risk, table.y == 1, np.ones(len(risk)))
    display = card.display(SCHEMA, lambda proba: proba).with_folds(folds)
    assert [row[-1] for row in display.table.rows] == ["4/5", "", "", "0/5", "", "2/5"]
    for band, row in zip(card.card(lambda proba: proba).bands, display.details[0].rows, strict=True):
        inside = table.y[(totals >= band.low) & (totals <= band.high)]
        assert row[3:] == (f"{len(inside):,}", f"{inside.mean():.1%}" if len(inside) else "")
