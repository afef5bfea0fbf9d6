import numpy as np
import pandas as pd
import pytest

from kimbal_dsl.core import serialization
from kimbal_dsl.methods.association import default
from kimbal_dsl.methods.association import first as voting
from kimbal_dsl.methods.association.car import car
from kimbal_dsl.methods.declare import Context
from kimbal_dsl.methods.model import Model
from kimbal_dsl.methods.preprocessing.discretize import none


def fit(table, **parameters):
    context = Context()
    return voting.first(car(none(table, context), context, **parameters), context), context


def test_the_default_rule_comes_from_the_unmatched_rows(table_of):
    model, context = fit(table_of({"x": list("aabbb"), "y": ["no"] * 4 + ["yes"]}), minconf=0.9)
    assert context.facts["default"] == {"class": "no", "count": 2, "rows": 3}
    X = np.array([[0], [1], [-1], [np.nan]])
    assert model.predict(X).rule.tolist() == [0, -1, -1, -1]
    assert model.explain(X[:2]) == ["x = a → no", "no rule matched → no"]


def test_the_default_may_be_the_rare_class(table_of):
    model, _ = fit(table_of({"x": list("aaaabbb"), "y": ["no"] * 5 + ["yes"] * 2}), minconf=0.9)
    assert model.predict(np.array([[1.0]])).labels.tolist() == [1]


def test_scores_are_the_smoothed_counts_of_every_class(table_of):
    table = table_of({"x": ["a"] * 8 + ["b"] * 12, "y": [0] * 6 + [1] * 2 + [2] * 12})
    proba = fit(table)[0].predict(np.array([[0.0], [1.0]])).proba
    prior = np.array([6, 2, 12]) / 10
    assert np.allclose(proba, [(prior + np.array([6, 2, 0])) / 10, (prior + np.array([0, 0, 12])) / 14])


def test_a_class_without_a_rule_is_named(shared, table_of):
    table = table_of(pd.read_csv(shared / "papers/german.csv"))
    model, context = fit(table)
    assert "No rule predicts `bad`" in context.notes[0] and "balance=true" in context.notes[0]
    assert fit(table, balance=True)[1].notes == fit(table, class_=("good",))[1].notes == []
    assert (model.predict(table.X).labels == 1).all()


def test_no_rules_at_all_still_predicts(table_of):
    model, context = fit(table_of({"x": [1, 2, 3], "y": ["a", "b", "b"]}), minsup=0.9)
    assert "No rule was found" in context.notes[0]
    assert model.predict(np.array([[1.0]])).labels.tolist() == [1]


@pytest.mark.parametrize("seed", range(20))
def test_a_saved_model_predicts_the_same(seed, random_table, tmp_path, monkeypatch):
    monkeypatch.setattr(default, "_MANY_RULES", 0)
    table = random_table(np.random.default_rng(seed))
    model, _ = fit(table, minsup=0.02, minconf=0.7)
    serialization.save(model, tmp_path / "model")
    loaded = serialization.load(tmp_path / "model", Model)
    loaded.check_input(table.schema)
    before, after = model.predict(table.X), loaded.predict(table.X)
    assert np.array_equal(before.proba, after.proba) and np.allclose(after.proba.sum(1), 1)
    unmatched = np.bincount(table.y[after.rule < 0], minlength=len(table.class_counts))
    assert np.array_equal(model.default_counts, unmatched if unmatched.any() else table.class_counts)
