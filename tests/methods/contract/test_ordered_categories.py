"""Every method takes an ordered category as its position, and shows it by name."""

import re
from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from kimbal_dsl.core import serialization
from kimbal_dsl.engine.fitting import FitState, fit_chains
from kimbal_dsl.language.diagnostics import SpecText
from kimbal_dsl.methods.declare import DECLARED, method
from kimbal_dsl.methods.registry import registry
from kimbal_dsl.plan.study import prepare_study
from kimbal_dsl.store.folder import load_model
from kimbal_dsl.table import Column, Schema, Table

GRADES, SIZES = tuple("ABCDEFGHJK"), ("<small", "medium", "large")
SCHEMA = Schema((Column("grade", order=GRADES), Column("size", order=SIZES)), "y", ("good", "bad"), 1)


def fit_graded(pipeline):
    """Fit on rows that are bad above grade E. No row has grade C, D or K, and some have none."""
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.choice([0, 1, 1, 4, 4, 4, 5, 6, 7, 8], 500), rng.integers(3, size=500)])
    X = np.where(rng.random(X.shape) < 0.03, np.nan, X)
    table = Table.of(X, X[:, 0] > 4, SCHEMA)
    [trial] = prepare_study(SpecText(f"data iris | {pipeline}")).trials
    chain = tuple(choice.step for choice in trial.pipeline.choices)
    [(_, fit)] = fit_chains(FitState.start(table), [chain], (0,), inspected=True)
    assert fit.error is None
    return table, fit


def test_every_method_learns_the_order_and_shows_no_position(pipeline, tmp_path):
    table, fit = fit_graded(pipeline)
    serialization.save(fit.pipeline(), tmp_path / "model.kimbal")
    model = load_model(tmp_path / "model.kimbal")
    prediction = model.predict(table.X)
    labels = (
        prediction.proba.argmax(1) if "decide" in pipeline else prediction.labels
    )  # An aim costs accuracy.
    assert (labels == table.y).mean() > 0.8
    if "pca" not in pipeline:
        assert fit.table.schema.columns[0] == SCHEMA.columns[0]
        assert np.array_equal(fit.table.X, np.rint(fit.table.X), equal_nan=True)
    rules, grid = model.model.rule_table(), model.display().table
    texts = model.explain(np.array(list(product([*range(10), np.nan], range(3))), np.float64))
    texts += rules.item_texts() if rules else []
    texts += [cell for row in grid.rows for cell in row] if grid else []
    assert not re.search(r"(grade|size) [<>=!]+ -?\d|\d < (grade|size)", "\n".join(texts))


@pytest.mark.parametrize(
    ("call", "bins"),
    [
        ("width(bins=20)", ("A", "B", "C to E", "F", "G", "H", "J to K")),
        ("width(bins=2)", ("A to E", "F to K")),
        ("none", ("A", "B", "E", "F", "G", "H", "J")),
    ],
)
def test_bins_are_named_by_their_categories_and_none_is_empty(call, bins):
    table, fit = fit_graded(f"discretize {call} | fit logistic")
    model = fit.pipeline()
    assert model.model_schema.columns[0].categories == bins
    assert set(range(len(bins))) <= set(model.transform(table.X)[:, 0])
    assert {f"grade = {name}" for name in bins} <= {row[0] for row in model.display().table.rows}


def test_a_plugins_sampler_cannot_leave_cells_between_or_beyond_the_categories(monkeypatch):
    monkeypatch.setitem(DECLARED, "resample", dict(registry()["resample"]))
    method("resample", name="stretch")(lambda table, context: replace(table, X=table.X * 1.4 - 0.8))
    table, fit = fit_graded("resample stretch | fit tree")
    moved = dict(zip(table.X[:, 0], fit.table.X[:, 0], strict=True))
    assert [moved[position] for position in (0, 1, 4, 8)] == [0, 1, 5, 9]


def test_a_logistic_coefficient_is_for_one_step():
    _, fit = fit_graded("fit logistic")
    model = fit.uncalibrated_pipeline()
    terms = {record["term"]: record["coefficient"] for record in model.display().records}
    logit = terms["intercept"] + 3 * terms["grade (steps above A)"] + terms["size (steps above <small)"]
    risk = model.predict(np.array([[GRADES.index("D"), SIZES.index("medium")]], np.float64)).proba[0, 1]
    assert 1 / (1 + np.exp(-logit)) == pytest.approx(risk)
    assert model.display().table.rows[1][-1] == "near E"
