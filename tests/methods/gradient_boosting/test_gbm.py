import builtins
import sqlite3
from dataclasses import replace

import duckdb
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score

import kimbal_dsl as kim
from kimbal_dsl.core import serialization
from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.methods.declare import Context
from kimbal_dsl.methods.gradient_boosting import sampling, training
from kimbal_dsl.methods.gradient_boosting.gbm import gbm
from kimbal_dsl.methods.pipeline import FittedPipeline
from kimbal_dsl.table import COPIED, Column, Schema, Table
from tests.tables import table_of

COLUMNS = (
    Column("dose"),
    Column("age"),
    Column("ward", ("east", "north", "west")),
    Column("town", tuple(f"t{i:02}" for i in range(80))),
)


def clinic(n_rows=1500, n_classes=2, positive=1, seed=0):
    """Gaps in two columns, a category of few values, and one of so many that it is split by sets."""
    rng = np.random.default_rng(seed)
    numbers = rng.normal(size=(2, n_rows)).round(2)
    X = np.column_stack([*numbers, rng.integers(3, size=n_rows), rng.integers(80, size=n_rows) // 8 * 8])
    X[:80, 3] = range(80)
    score = X[:, 0] + np.sin(3 * X[:, 1]) + (X[:, 2] == 1) + (X[:, 3] % 16 == 0) + rng.logistic(size=n_rows)
    y = np.digitize(score, np.quantile(score, [0.8, 0.5][: n_classes - 1])[::-1])
    X[rng.random(n_rows) < 0.1, 0] = X[rng.random(n_rows) < 0.1, 2] = np.nan
    return Table.of(X, y, Schema(COLUMNS, "ill", tuple("abc"[:n_classes]), positive))


def wide_category(n_rows=6000):
    rng = np.random.default_rng(0)
    town = rng.integers(80, size=n_rows)
    y = rng.random(n_rows) < np.where(town % 2, 0.6, 0.1)
    X = np.column_stack([*rng.normal(size=(2, n_rows)).round(2), rng.integers(3, size=n_rows), town])
    return Table.of(X, y, Schema(COLUMNS, "ill", ("a", "b"), 1))


TABLES = {
    "two": clinic,
    "first": lambda: clinic(positive=0),
    "three": lambda: clinic(n_classes=3),
    "sets": wide_category,
}


@pytest.fixture(params=TABLES.values(), ids=TABLES)
def table(request, monkeypatch):
    """With few rounds, which show every kind of split and keep the SQL short."""
    monkeypatch.setattr(training, "_MAX_ROUNDS", 9)
    return request.param()


def test_the_arrays_score_as_lightgbm_does(table):
    model = gbm(table, Context())
    members = training.fit_members(table, np.zeros(4), None, Context().rng)
    X = table.X.copy()
    X[::7, 3], X[::11, 3] = -1, np.nan
    theirs = np.mean([m.booster.predict(X, num_iteration=m.rounds, raw_score=True) for m in members], 0)
    ours = np.column_stack([trees.scores(X) for trees in model.ensembles])
    np.testing.assert_allclose(ours.squeeze(), theirs, atol=1e-9)


@pytest.mark.parametrize("interacts", [True, False])
def test_a_long_table_gets_one_member_of_large_trees_only_if_they_are_better(interacts, monkeypatch):
    monkeypatch.setattr(training, "_ROW_BUDGET", 8000)
    monkeypatch.setattr(training, "_TRIAL_ROUNDS", 12)
    monkeypatch.setattr(training, "_MAX_ROUNDS", 90)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 4))
    y = (np.sin(2 * X[:, :3].sum(1)) + X[:, 0] if interacts else X.sum(1) + rng.logistic(size=4000)) > 0
    members = training.fit_members(table_of(X, y), np.zeros(4), None, rng)
    assert [member.booster.params["num_leaves"] for member in members] == ([64] if interacts else [4, 16])


def test_a_sample_of_the_common_class_keeps_risks_ranking_and_the_average_row(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80_000, 4))
    y = rng.logistic(size=len(X)) < -5.5 + 2 * X[:, 0] + X[:, 1] * X[:, 2]
    table, new = table_of(X[:50_000], y[:50_000]), X[50_000:]
    chances = sampling.inclusion_probabilities(table, training._import_lightgbm(), {"verbosity": -1})
    assert chances.mean() < 0.4 and (chances[table.y == 1] == 1).all()
    sampled = gbm(table, Context(), leaves=8)
    monkeypatch.setattr(sampling, "_MIN_ROWS", np.inf)
    ours, whole = (model.predict(new).proba[:, 1] for model in (sampled, gbm(table, Context(), leaves=8)))
    assert ours.mean() == pytest.approx(whole.mean(), rel=0.05)
    assert log_loss(y[50_000:], ours) < 1.02 * log_loss(y[50_000:], whole)
    assert abs(sampled.ensembles[0].contributions(new).sum(1).mean()) < 0.15


def test_trees_of_one_leaf_and_splits_on_gaps_alone_convert():
    y = np.arange(200) % 10 == 0
    assert gbm(table_of(np.zeros((200, 1)), y), Context()).predict(np.zeros((1, 1))).proba[
        0, 1
    ] == pytest.approx(0.1)
    model = gbm(table_of(np.where(y, np.nan, 0)[:, None], y), Context())
    model.ensembles[0].check()
    assert model.predict(np.array([[np.nan], [0], [5]])).labels.tolist() == [1, 0, 0]


def test_many_categories_are_split_by_sets():
    [trees] = gbm(wide_category(), Context()).ensembles
    start = trees.members_start[trees.column == 3][0]
    assert trees.members[start : start + 80].sum() > 1


def test_contributions_add_up_to_the_distance_from_the_mean_score(table):
    for trees in gbm(table, Context()).ensembles:
        mean = trees.value[trees.roots].sum()
        np.testing.assert_allclose(
            mean + trees.contributions(table.X).sum(1), trees.scores(table.X), atol=1e-9
        )
        assert mean == pytest.approx(trees.scores(table.X).mean(), abs=0.1)


@pytest.mark.parametrize("engine", ["sqlite", "duckdb"])
def test_sql_equals_predict(table, engine):
    pipeline = FittedPipeline(table.schema, (), gbm(table, Context()))
    X = table.X[:300].copy()
    X[::9, 1], X[::7, 3] = np.nan, -1
    rows = pd.DataFrame(X, columns=[column.name for column in COLUMNS])
    for column in COLUMNS[2:]:
        rows[column.name] = rows[column.name].map(dict(enumerate(column.categories)) | {-1: "new"})
    if engine == "sqlite":
        rows.to_sql("data", database := sqlite3.connect(":memory:"), index=False)
        found = pd.read_sql(pipeline.to_sql(dialect=engine), database)
    else:
        found = duckdb.connect().register("data", rows).sql(pipeline.to_sql(dialect=engine)).df()
    expected = pipeline.predict(X)
    assert found.prediction.tolist() == [table.schema.classes[label] for label in expected.labels]
    if len(table.schema.classes) == 2:
        np.testing.assert_allclose(found.risk, expected.proba[:, table.schema.positive], atol=1e-9)


@pytest.mark.parametrize("positive", [0, 1])
def test_directions_hold_for_any_row_even_against_the_data(positive):
    table = clinic(positive=positive)
    model = gbm(table, Context(), rising=("age",), falling=("dose",))
    rows = clinic(500, seed=1).X
    for column, sign in ((1, 1), (0, -1)):
        risks = []
        for value in np.linspace(-4, 4, 30):
            moved = rows.copy()
            moved[:, column] = value
            risks.append(model.predict(moved).proba[:, positive])
        assert (sign * np.diff(risks, axis=0)).min() >= -1e-12


def test_directions_need_two_classes_and_an_ordered_column(kimbal):
    assert "there are 3 classes" in kimbal("check", "-e", "data iris | fit gbm(rising=sepal_length)").err
    with pytest.raises(KimbalError, match="no order"):
        gbm(clinic(), Context(), rising=("ward",))


def test_weights_move_the_risk_and_their_scale_does_not():
    table = clinic()
    weight = np.where(table.y == 1, 1.0, 8.0)
    risk, scaled = (
        gbm(replace(table, weight=w), Context()).predict(table.X).proba[:, 1] for w in (weight, weight * 1024)
    )
    assert np.average(risk, weights=weight) == pytest.approx(np.average(table.y, weights=weight), rel=0.2)
    np.testing.assert_allclose(risk, scaled)


def test_copies_of_noise_do_not_prolong_the_boosting():
    noise = replace(clinic(600), y=clinic(600, seed=5).y)
    copies = noise.take(np.tile(np.arange(600), 4))
    copies.origin[600:, 0] = COPIED
    assert gbm(copies, Context()).predict(clinic(seed=1).X).proba[:, 1].std() < 0.08


def test_trees_grow_where_the_boundary_is_intricate():
    X = np.random.default_rng(0).random((6000, 3))
    y = ((X[:, :2] * 3).astype(int).sum(1) % 2) * (X[:, 2] > 0.4)
    model = kim.estimator("fit gbm", random_state=0).fit(X[:4000], y[:4000])
    assert roc_auc_score(y[4000:], model.predict_proba(X[4000:])[:, 1]) > 0.99


def test_the_first_reason_is_the_cell_that_matters():
    table = wide_category()
    model = gbm(table, Context())
    assert model.explain_with_schema(table.X[:50], table.schema)[0].startswith("town = t")
    assert model.display(table.schema, lambda proba: proba).records[0]["column"] == "town"


@pytest.mark.parametrize("field", ["column", "child", "members_start"])
def test_a_file_whose_trees_point_outside_is_refused(field, tmp_path):
    table = clinic()
    model = gbm(table, Context())
    [trees] = model.ensembles
    cells = getattr(trees, field).copy()
    cells[trees.column == 2] = 10**6
    broken = replace(model, ensembles=(replace(trees, **{field: cells}),))
    serialization.save(FittedPipeline(table.schema, (), broken), tmp_path / "m.kimbal")
    with pytest.raises(KimbalError, match="damaged"):
        serialization.load(tmp_path / "m.kimbal", FittedPipeline)


def test_a_missing_openmp_library_is_named(monkeypatch):
    real_import = builtins.__import__

    def without_openmp(name, *rest):
        if name == "lightgbm":
            raise OSError("libomp.dylib not found")
        return real_import(name, *rest)

    monkeypatch.setattr(builtins, "__import__", without_openmp)
    with pytest.raises(KimbalError, match="brew install libomp"):
        gbm(clinic(), Context())


def test_a_sampled_table_of_noise_gives_the_base_rate():
    """A member then stops at one tree, whose leaves LightGBM 4.5 gives in another shape."""
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60_000, 2)), rng.random(60_000) < 0.02
    table = Table.of(X, y, Schema(COLUMNS[:2], "ill", ("a", "b"), 1))
    assert gbm(table, Context()).predict(X).proba[:, 1].mean() == pytest.approx(y.mean(), rel=0.1)
