"""Small tables on which other tools fail, through every method."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

import kimbal_dsl as kim

X13, X100 = np.arange(13.0), np.arange(100.0)
TABLES = {
    "a tiny class": ({"x": X13}, X13 >= 10),
    "a class of one row": ({"x": X13}, X13 >= 12),
    "one row of each class": ({"x": [0.0, 1.0]}, ["a", "b"]),
    "no usable cluster": ({"x": X100}, X100 % 10 == 0),
    "identical rows": (dict.fromkeys("ab", np.repeat([1, 2, 3], 4)), np.arange(12) < 4),
    "separated classes": ({"x": [*range(10), *range(100, 106)]}, np.arange(16) >= 10),
    "near balance": ({"x": range(21)}, np.arange(21) % 2),
    "nothing varies": ({"x": [1.0] * 12, "c": ["a"] * 12}, np.arange(12) < 4),
    "an empty column": ({"x": X13, "gap": [np.nan] * 13}, X13 >= 9),
    "empty rows": ({"x": [np.nan] * 5 + [1, 2, 3, 4] * 2, "c": [None] * 5 + list("ab") * 4}, X13 % 3 == 0),
    "only categories": ({"c": list("aabbccabcabca"), "d": list("xyxyxyxyxyxyx")}, list("pppqqqqqqqqrr")),
    "huge and tiny numbers": ({"x": X13 * 1e150, "z": X13[::-1] * 1e-150, "t": 1.7e18 + X13 * 1e9}, X13 >= 9),
    "more columns than rows": ({f"x{j}": np.sin(X13 * j) for j in range(1, 15)}, X13 >= 9),
}


@pytest.mark.filterwarnings("error::RuntimeWarning", "error::FutureWarning")
def test_every_method_runs_and_gives_the_users_labels(pipeline):
    for name, (columns, y) in TABLES.items():
        X = pd.DataFrame(columns)
        model = kim.estimator(pipeline, random_state=0).fit(X, y)
        assert set(model.predict(X)) <= set(y), name
        assert model.predict_proba(X).sum(1) == pytest.approx(1), name


@pytest.mark.filterwarnings("error::RuntimeWarning", "error::FutureWarning")
def test_unseen_values_get_a_prediction(pipeline):
    X = pd.DataFrame({"x": X100, "c": list("ab") * 50})
    model = kim.estimator(pipeline, random_state=0).fit(X, X100 > 70)
    new = pd.DataFrame({"x": [-1e300, 1e300, np.nan, 5], "c": ["new", None, "new", "a"]})
    assert model.predict_proba(new).sum(1) == pytest.approx(1)
    assert len(model.explain(new)) == 4


def test_fewer_rare_rows_than_folds_give_finite_figures(pipeline):
    frame = pd.DataFrame({"x": np.arange(33) * 0.7, "y": np.arange(33) >= 30})
    run = kim.run(f"{pipeline} | eval gmean, auc, prauc, f1, mcc, brier cv=10", frame, jobs=1)
    assert run.failures == []
    assert np.isfinite(run.results.select_dtypes("number").to_numpy()).all()
    assert any("3 of 10 folds" in note for note in run.notes)


def test_a_wide_category_is_not_spread_over_a_column_for_each_value(pipeline):
    rng = np.random.default_rng(0)
    rows, values = 3000, 1000
    X = pd.DataFrame({"x": rng.normal(size=rows).round(1), "c": rng.integers(0, values, rows).astype(str)})
    y = X["x"] > 1.5
    kim.estimator(pipeline).fit(X, y)  # Compiling and importing are not what is measured.
    tracemalloc.start()
    kim.estimator(pipeline, random_state=0).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows * values * 8 / 2
