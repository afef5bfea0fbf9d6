"""A gap in a column that had none in training is neutral, and the same everywhere."""

import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest

import kimbal_dsl as kim
from kimbal_dsl.core.serialization import save
from kimbal_dsl.store.saved_models import open_model
from tests.loans import answers, make_loans, on_rows, train

COLUMNS = ["rate", "income", "home", "bad"]


def with_gaps(rows=120):
    frame = make_loans(rows, seed=1)[COLUMNS]
    return frame.assign(
        rate=frame.rate.mask(frame.index % 4 == 0), home=frame.home.mask(frame.index % 5 == 0)
    )


@pytest.mark.parametrize(
    "pipeline",
    [
        "fit tree",
        "fit logistic",
        "mine car",
        "discretize quantile | fit tree",
        "reduce select(k=2) | fit tree",
    ],
)
def test_predict_python_sql_and_a_test_file_agree(kimbal, pipeline):
    new = with_gaps()
    new.to_csv("test.csv", index=False)
    train(kimbal, f'{pipeline} | eval auc test="test.csv"', make_loans()[["id", *COLUMNS]])
    done = on_rows(kimbal, "predict", new)
    found = answers(done)
    assert "`rate` had no gaps in training, and has one in 30 of 120 rows" in done.err
    assert found.why.str.contains("rate is empty").tolist() == new.rate.isna().tolist()
    with pytest.warns(UserWarning, match="no gaps in training"):
        assert kim.load("run").predict_proba(new)[:, 1] == pytest.approx(found.p_yes)
    assert kim.open_run("run").predictions.p_yes.tolist() == pytest.approx(found.p_yes)
    with closing(sqlite3.connect(":memory:")) as lite:
        new.to_sql("data", lite)
        in_sql = pd.read_sql(kimbal("export", "run", "--to", "sql").out, lite)
    assert in_sql.prediction.tolist() == found.prediction.tolist()
    statement = kimbal("export", "run", "--to", "sql", "--dialect", "duckdb").out
    in_duckdb = duckdb.connect().register("data", new.reset_index()).sql(statement).df().sort_values("index")
    assert in_duckdb.prediction.tolist() == found.prediction.tolist()


@pytest.mark.filterwarnings("ignore:.*no gaps in training")
@pytest.mark.parametrize("pipeline", ["fit forest(trees=20)", "fit nb", "mine car"])
def test_a_gap_is_near_average_where_the_median_is_the_safest_value(pipeline):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.uniform(-1, 1, 4000), "other": rng.normal(size=4000)})
    y = rng.random(4000) < 0.9 * abs(X.x)
    model = kim.estimator(pipeline, random_state=0).fit(X, y)
    blank = X[:190].assign(x=np.nan)
    risk = np.mean([model.predict_proba(blank[i : i + 19])[:, 1] for i in range(0, 190, 19)])
    assert risk == pytest.approx(y.mean(), abs=0.15)


def test_a_gap_that_training_had_keeps_its_meaning():
    rng = np.random.default_rng(0)
    y = rng.random(600) < 0.3
    X = pd.DataFrame({"x": np.where(y, np.nan, rng.normal(size=600))})
    assert kim.estimator("fit tree").fit(X, y).predict(X).tolist() == y.tolist()


def test_a_model_without_a_summary_warns_of_an_empty_column_wherever_it_is_used(kimbal):
    train(kimbal)
    save(replace(open_model(Path("run"))[0], summary=None, imputer=None), Path("old.kimbal"))
    new, warning = make_loans(120, seed=1).assign(rate=np.nan), "Most cells of `rate`"
    assert warning in on_rows(kimbal, "predict", new, model="old.kimbal").err
    with pytest.warns(UserWarning, match=warning):
        kim.load("old.kimbal").predict(new)
    spec = 'data "new.csv"(target=bad, drop=id) | fit saved("old.kimbal") | eval auc cv=2'
    assert warning in kimbal("run", "-e", spec, "--out", "scored", "--jobs", 1).err
