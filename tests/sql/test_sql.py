import io
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import kimbal_dsl as kim
from kimbal_dsl.core.errors import KimbalError

duckdb = pytest.importorskip("duckdb")

NUMBERS = ['o\'clock "x"', "points", "dose [mg]; --"]
WORD, WORDS = "=1+1", ["it's", 'say "hi"', "a\\b", "');drop table data;--", "Ünï"]
PIPELINES = [
    "mine boost",
    "resample oversample | mine boost(rules=40, recall=90%)",
    "discretize none | mine boost",
    "mine car(minsup=2%, minconf=40%)",
    "discretize none | mine car(minsup=1%) | prune coverage",
    "discretize quantile | mine car(minsup=3%, minconf=40%) | vote weighted",
    "discretize thresholds(bins=3) | mine car(minsup=5%, minconf=40%) | vote chi2",
    "mine ila",
    "fit tree(prune=false)",
    "reduce select(k=3) | mine boost",
    "discretize quantile | fit tree(prune=false)",
    "discretize none | fit tree(prune=false)",
    "fit logistic",
    "reduce select(k=3) | fit logistic(balance=true)",
    "resample oversample | fit logistic",
    "resample enn | fit logistic",
    "resample smote | mine car(minsup=3%) | vote logistic",
    "mine ripper",
    "discretize quantile | mine cpar",
    "mine cpar(k=1)",
]


def table(rng, rows, classes):
    frame = pd.DataFrame(
        {
            NUMBERS[0]: rng.integers(0, 12, rows) / 10,
            NUMBERS[1]: rng.normal(size=rows) * 1e-7,
            NUMBERS[2]: rng.integers(-3, 4, rows) / 3,
            WORD: rng.choice(WORDS, rows),
        }
    ).mask(rng.random((rows, 4)) < 0.1)
    score = frame[NUMBERS[0]].fillna(2) + frame[NUMBERS[2]].fillna(0) + (frame[WORD] == WORDS[0])
    score += frame[NUMBERS[1]].fillna(0) * 5e6 + rng.normal(size=rows) / 2
    return frame, pd.qcut(score, classes, labels=["no", "y'es", '"maybe"'][:classes]).astype(str)


def thresholds(pipeline):
    rules = pipeline.model.rule_table()
    found = [np.array([0.5, 1e6])] if rules is None else [rules.conditions.value, rules.conditions.upper]
    found += [p for t in pipeline.transforms for p in getattr(t, "points", ()) if p is not None]
    values = np.concatenate(found)
    values = values[values != 0]
    return np.concatenate([values, np.nextafter(values, np.inf), np.nextafter(values, -np.inf), [0.0]])


def in_both(sql, frame):
    frame = frame.assign(row=range(len(frame)))
    lite, duck = sqlite3.connect(":memory:"), duckdb.connect(config={"threads": 1})
    frame.to_sql("data", lite, index=False)
    duck.from_df(frame).create("data")
    answers = [pd.read_sql(sql, lite), duck.sql(sql).df()]
    lite.close()
    return [answer.sort_values("row") for answer in answers]


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("text", PIPELINES)
def test_sql_predicts_as_the_model_does(text, classes):
    rng = np.random.default_rng([classes, PIPELINES.index(text)])
    model = kim.estimator(text, random_state=0).fit(*table(rng, 300, classes))
    frame = table(rng, 600, classes)[0]
    frame.loc[:20, WORD] = "unseen"
    for name in NUMBERS:
        frame.loc[rng.choice(600, 200, replace=False), name] = rng.choice(thresholds(model.pipeline_), 200)
    expected = model.predict(frame).tolist()
    assert len(set(expected)) > 1
    for answer in in_both(model.pipeline_.to_sql(), frame):
        assert answer["prediction"].tolist() == expected
        if "risk" in answer:
            schema = model.pipeline_.schema
            at = list(model.classes_).index(schema.classes[schema.positive])
            np.testing.assert_allclose(answer["risk"], model.predict_proba(frame)[:, at], atol=1e-300)


@pytest.mark.parametrize("text", ["fit tree", "discretize quantile | fit tree"])
@pytest.mark.parametrize("name", [NUMBERS[0], WORD])
def test_sql_follows_a_tree_that_asks_whether_a_cell_is_missing(text, name):
    frame, y = table(np.random.default_rng(0), 300, 2)
    model = kim.estimator(text).fit(frame, y.mask(frame[name].isna(), "unsure"))
    assert np.isnan(model.pipeline_.model.trees.value).any()
    frame.loc[:20, WORD] = "unseen"
    for answer in in_both(model.pipeline_.to_sql(), frame):
        assert answer["prediction"].tolist() == model.predict(frame).tolist()


@pytest.mark.parametrize("vote", ["first", "weighted"])
def test_ten_thousand_rules(vote):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.choice(list("abc"), (400, 14)), columns=[f"c{at}" for at in range(14)])
    y = np.where((frame.c0 == "a") ^ (rng.random(400) < 0.3), "yes", "no")
    text = f"mine car(mincount=3, minconf=50%, maxlen=3) | vote {vote}"
    model = kim.estimator(text).fit(frame, y)
    assert len(model.rules_) >= 10_000
    for answer in in_both(model.pipeline_.to_sql(), frame[:50]):
        assert answer["prediction"].tolist() == model.predict(frame[:50]).tolist()


def test_an_absent_column_is_an_error_and_not_a_string():
    frame, y = table(np.random.default_rng(0), 200, 2)
    lite = sqlite3.connect(":memory:")
    frame.drop(columns=NUMBERS[0]).to_sql("data", lite)
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        lite.execute(kim.estimator("mine boost").fit(frame, y).pipeline_.to_sql())
    lite.close()


@pytest.mark.parametrize("text", ["fit nb", "reduce pca | mine boost", "reduce pca | fit logistic"])
def test_other_models_are_refused(text):
    model = kim.estimator(text).fit(*table(np.random.default_rng(0), 100, 2))
    with pytest.raises(KimbalError, match="--to model"):
        model.pipeline_.to_sql()


@pytest.mark.parametrize(
    "text", ["fit tree", "mine car", "mine boost", "discretize quantile | fit tree", "fit logistic"]
)
def test_a_model_that_tests_a_date_is_refused(text):
    X = pd.DataFrame({"seen": pd.date_range("2024-01-01", periods=80), "dose": np.arange(80) % 2})
    with pytest.raises(KimbalError, match="dates in `seen`"):
        kim.estimator(text, random_state=0).fit(X, np.arange(80) > 50).pipeline_.to_sql()


@pytest.mark.parametrize(
    "text", ["mine boost", "mine car(minsup=2%)", "fit tree(prune=false)", "fit logistic"]
)
def test_a_file_loaded_raw_gives_what_predict_gives(text, kimbal):
    rng = np.random.default_rng(0)
    dose, smokes, town = rng.normal(size=500).round(1), rng.random(500) < 0.5, rng.integers(3, size=500)
    ill = (dose < 0) + smokes / 2 + (town == 0) + rng.normal(size=500) / 3 > 1
    cells = pd.DataFrame(
        {
            "dose": dose.astype(str),
            "smokes": np.where(smokes, "Yes", "No"),
            "town": np.array(["Huế", "Đà Nẵng", "Vinh"])[town],
            "code": np.where(ill ^ (rng.random(500) < 0.3), "a", "A"),
        }
    )
    for column, slip in (
        ("smokes", str.upper),
        ("town", str.upper),
        ("town", str.lower),
        ("town", " {} ".format),
    ):
        rows = rng.random(500) < 0.1
        cells.loc[rows, column] = cells.loc[rows, column].map(slip)
    for word in ("", "?", "-999"):
        cells = cells.mask(rng.random(cells.shape) < np.where(ill, 0.08, 0.03)[:, None], word)
    cells.assign(ill=np.where(ill, "ill", "well")).to_csv("raw.csv", index=False)
    spec = f'data "raw.csv"(missing=["?", "-999"]) | {text}'
    assert kimbal("run", "-e", spec, "--out", "run").status == 0
    expected = pd.read_csv(io.StringIO(kimbal("predict", "run", "raw.csv").out)).prediction.tolist()
    sql = kimbal("export", "run", "--to", "sql").out
    with closing(sqlite3.connect(":memory:")) as lite:
        cells.to_sql("data", lite, index=False)  # All text, as SQLite's `.import` leaves it.
        assert pd.read_sql(sql, lite).prediction.tolist() == expected
    duck = duckdb.connect(config={"threads": 1})
    duck.read_csv("raw.csv", na_values=["", "?", "-999"], dtype={"smokes": "BOOLEAN"}).create("data")
    assert duck.sql(sql).df().prediction.tolist() == expected


def test_a_model_that_tests_a_percentage_is_refused():
    X = pd.DataFrame({"share": [f"{n}%" for n in range(80)]})
    with pytest.raises(KimbalError, match="written with `%`"):
        kim.estimator("fit tree").fit(X, np.arange(80) > 50).pipeline_.to_sql()


def test_logistic_sql_weighs_huge_cells_as_the_model_does():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(200, 2)), columns=["a", "b"])
    model = kim.estimator("fit logistic").fit(frame, np.where(frame.a > frame.b, "yes", "no"))
    huge = pd.DataFrame({"a": [1e200, 1e150], "b": [1e150, 1e200]})
    for answer in in_both(model.pipeline_.to_sql(), huge):
        assert answer["prediction"].tolist() == model.predict(huge).tolist() == ["yes", "no"]
