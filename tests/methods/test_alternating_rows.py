"""Long tables whose rows alternate, as two eyes or two visits do. Every second row is no sample of those."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import kimbal_dsl as kim
from kimbal_dsl.methods.declare import Context
from kimbal_dsl.methods.gradient_boosting.gbm import gbm
from kimbal_dsl.methods.scorecards.mine_scorecard import scorecard
from kimbal_dsl.profiling.class_summary import summarize_by_class
from kimbal_dsl.table import Column, Schema, Table


def two_eyes(n_rows):
    """The eye matters far more than the pressure."""
    rng = np.random.default_rng(0)
    eye, pressure = np.arange(n_rows) % 2, rng.normal(size=n_rows)
    y = rng.random(n_rows) < expit(-5 + 2.5 * eye + 0.3 * pressure)
    schema = Schema((Column("eye", ("left", "right")), Column("pressure")), "ill", ("no", "yes"), 1)
    return Table.of(np.column_stack([eye, pressure]), y, schema)


def test_a_scorecard_sees_both_categories():
    table = two_eyes(110_000)
    risk = scorecard(table, Context()).predict(table.X).proba[:, 1]
    for eye in (slice(0, None, 2), slice(1, None, 2)):
        assert risk[eye].mean() == pytest.approx(table.y[eye].mean(), rel=0.1)


def test_gbm_gives_the_alternating_column_its_importance():
    eye, pressure = gbm(two_eyes(60_000), Context()).importance
    assert eye > 3 * pressure


def test_quartiles_are_those_of_all_rows():
    dose, y = np.arange(80_000) % 2 * 100.0, np.arange(80_000) // 2 % 30 == 0
    table = Table.of(dose[:, None], y, Schema((Column("dose"),), "ill", ("no", "yes"), 1))
    [column] = summarize_by_class(table).columns
    assert [(low, high) for low, _, high in column.quartiles] == [(0, 100)] * 3


def test_calibration_and_the_cutoff_hold_for_both_visits():
    rng = np.random.default_rng(0)
    y, visit = np.repeat(rng.random(11_000) < 0.05, 2), np.arange(22_000) % 2
    X = pd.DataFrame({"visit": visit, "marker": rng.normal(size=len(y)) + 2.5 * y * visit})
    model = kim.estimator("fit logistic | decide precision(50%)").fit(X, y)
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), rel=0.03)
    assert y[model.predict(X)].mean() == pytest.approx(0.5, abs=0.06)
