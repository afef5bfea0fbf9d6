from dataclasses import replace

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.ensemble import BaggingClassifier

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.core.serialization import load, save
from kimbal_dsl.methods.declare import Context
from kimbal_dsl.methods.model import Model
from kimbal_dsl.methods.preprocessing.discretize import none
from kimbal_dsl.methods.preprocessing.items import Items
from kimbal_dsl.methods.trees.classifiers import bagging, forest, tree
from kimbal_dsl.methods.trees.model import TreeModel
from kimbal_dsl.table import Column
from tests.tables import random_table, table_of


def test_bagging_is_as_accurate_as_scikit_learn():
    X, y = load_digits(return_X_y=True)
    ours = bagging(table_of(X[::2], y[::2]), Context()).predict(X[1::2]).labels
    theirs = BaggingClassifier(n_estimators=25, random_state=0).fit(X[::2], y[::2]).score(X[1::2], y[1::2])
    assert (ours == y[1::2]).mean() > theirs - 0.02


@pytest.mark.parametrize("fit", [tree, bagging])
@pytest.mark.parametrize("seed", range(12))
def test_any_table_fits_and_survives_a_file(fit, seed, tmp_path):
    table = random_table(seed)
    model = fit(table, Context())
    save(model, tmp_path / "model")
    loaded = load(tmp_path / "model", Model)
    loaded.check_input(table.schema)
    X = np.vstack([table.X[:40], np.outer([-1, np.nan], np.ones(table.X.shape[1]))])
    prediction = loaded.predict(X)
    np.testing.assert_array_equal(prediction.proba, fit(table, Context()).predict(X).proba)
    np.testing.assert_allclose(prediction.proba.sum(1), 1)
    assert not prediction.proba[:, 1].any()
    assert all(f"c{c}" in reason for c, reason in zip(prediction.labels, loaded.explain(X), strict=True))
    assert model.predict(X[:0]).proba.shape == (0, 5)


def test_explanations():
    table = table_of(np.repeat([1, 2, 3], [20, 10, 12]), np.repeat([0, 1, 2], [20, 10, 12]))
    assert tree(table, Context()).explain(np.array([[0], [2], [9], [np.nan]])) == [
        "x0 <= 1.5 → c0",
        "1.5 < x0 <= 2.5 → c1",
        "x0 > 2.5 → c2",
        "x0 is missing → c2",
    ]
    table = table_of(np.repeat([0, 1, 2], 10), np.repeat([0, 1, 0], 10), {0: 3})
    assert tree(table, Context()).explain(np.array([[1], [-1]])) == ["x0 = v1 → c1", "x0 != v1 → c0"]
    assert bagging(table, Context(), trees=3).explain(np.array([[1]])) == [
        "3 of 3 trees say c1; the strongest: x0 = v1"
    ]


@pytest.mark.parametrize("fit", [tree, bagging, forest])
def test_a_missing_cell_can_be_the_signal(fit):
    x = np.tile([1, 2, 3, 4, np.nan], 20)
    model = fit(table_of(x, np.isnan(x).astype(int)), Context())
    model.trees.check()
    rows = np.array([[np.nan], [2], [99]])
    assert list(model.predict(rows).labels) == [1, 0, 0]
    for reason, expected in zip(model.explain(rows), ["is missing", "is present", "is present"], strict=True):
        assert f"x0 {expected}" in reason


@pytest.mark.parametrize("levels", [{}, {0: 4}])
@pytest.mark.parametrize("rare", [0, 3])
def test_missing_cells_join_the_smaller_branch_where_they_belong(levels, rare):
    x = np.tile([0, 1, 2, 3, np.nan], 20)
    table = table_of(x, (np.isnan(x) | (x == rare)).astype(int), levels)
    model = tree(table, Context())
    assert len(model.trees.column) == 3
    np.testing.assert_array_equal(model.predict(table.X).labels, table.y)


@pytest.mark.parametrize("fit", [tree, bagging, forest])
def test_bins_keep_their_order_and_give_the_cuts(fit):
    x = np.column_stack([np.arange(400) % 3, np.append(np.arange(390.0), [np.nan] * 10)])
    table = table_of(x, (x[:, 1] > 199).astype(int), {0: 3})
    model = fit(Items(table, [None, np.array([49.5, 99.5, 199.5, 299.5])]), Context())
    model.check_input(table.schema)
    assert set(model.trees.value[model.trees.column == 1]) == {199.5}
    np.testing.assert_array_equal(model.predict(table.X).labels, table.y)


def test_discretize_none_leaves_a_tree_its_numbers():
    table = random_table(3, 200)
    plain, after = (tree(data, Context()).trees for data in (table, none(table, Context())))
    np.testing.assert_array_equal(plain.value, after.value)


def test_an_unseen_category_is_present():
    x = np.tile([0, 1, np.nan], 20)
    model = tree(table_of(x, np.isnan(x).astype(int), {0: 2}), Context())
    assert model.explain(np.array([[-1]])) == ["x0 is present → c0"]


def test_a_reason_gives_a_date_as_a_date():
    table = table_of(np.repeat([0, 20], 10), np.repeat([0, 1], 10))
    table = replace(table, schema=replace(table.schema, columns=(Column("seen", is_date=True),)))
    assert tree(table, Context()).explain(table.X[:1]) == ["seen <= 1970-01-11 → c0"]


@pytest.mark.parametrize(
    ("field", "wrong"),
    [("child", 0), ("child", 2), ("child", -5), ("column", 1), ("column", -2), ("missing", 2), ("roots", 3),
     ("value", 3), ("value", np.nan), ("counts", 0), ("counts", -1)],
)  # fmt: skip
def test_a_crafted_tree_is_refused(field, wrong, tmp_path):
    trees = tree(table_of(np.repeat([0, 1], 10), np.repeat([0, 1], 10), {0: 3}), Context()).trees
    array = getattr(trees, field).copy()
    array[0] = wrong
    save(TreeModel(replace(trees, **{field: array})), tmp_path / "model")
    with pytest.raises(KimbalError, match="damaged"):
        load(tmp_path / "model", Model)


def test_other_columns_are_refused():
    with pytest.raises(ValueError, match="columns"):
        tree(table_of([[1, 2]], [0]), Context()).check_input(table_of([1], [0]).schema)
