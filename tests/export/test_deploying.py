import csv
import io
import json
import shutil
import sqlite3
import subprocess
import zipfile
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import pytest

import kimbal_dsl as kim


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


@pytest.fixture
def frame(tmp_path):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"=dose": rng.integers(0, 50, 300), 'a|"b"': rng.choice(["x,1", "y", "z"], 300)})
    risky = (frame["=dose"] > 35) | (frame['a|"b"'] == "x,1") & (rng.random(300) < 0.5)
    frame["outcome"] = np.where(risky, "@bad", "fine")
    frame.to_csv(tmp_path / "train.csv", index=False)
    return frame


@pytest.fixture
def fit(kimbal, frame):
    def run(text="mine boost"):
        assert kimbal("run", "-e", text, "--data", "train.csv", "--out", "run", "--jobs", 1).status == 0

    return run


def test_a_moved_model_and_its_sql_predict_the_same(command, fit, frame, tmp_path):
    def call(*words, cwd=tmp_path):
        return subprocess.run([command, *words], cwd=cwd, capture_output=True, text=True, check=True).stdout

    fit()
    before = call("predict", "run", "train.csv")
    call("export", "run", "--to", "model")
    (tmp_path / "far").mkdir()
    shutil.move(tmp_path / "model.kimbal", tmp_path / "far" / "m")
    shutil.rmtree(tmp_path / "run")
    assert call("predict", "m", "../train.csv", cwd=tmp_path / "far") == before
    lite = sqlite3.connect(":memory:")
    frame.to_sql("my rows", lite)
    answer = pd.read_sql(call("export", "far/m", "--to", "sql", "--table", "my rows"), lite)
    lite.close()
    assert answer.prediction.tolist() == [row["prediction"].lstrip("'") for row in rows_of(before)]


@pytest.mark.parametrize("text", ["mine boost", "mine car", "fit tree", "fit forest", "reduce pca | fit nb"])
def test_columns_are_found_by_name(kimbal, fit, frame, text):
    fit(text)
    clean = rows_of(kimbal("predict", "run", "train.csv").out)
    assert list(clean[0]) == ["prediction", "p_@bad", "p_fine", "why"]
    assert {row["prediction"] for row in clean} == {"'@bad", "fine"}
    assert not any(row["why"].startswith("=") for row in clean)
    other = frame.iloc[::-1, [1, 0]].assign(extra=1)
    other.loc[-1], other.loc[-2] = ["new", 1e9, 1], [None, None, 1]
    other.to_csv("other.csv", index=False)
    found = rows_of(kimbal("predict", "run", "other.csv").out)
    assert [(r["prediction"], r["why"]) for r in found[:-2]] == [
        (r["prediction"], r["why"]) for r in clean[::-1]
    ]
    assert all(float(r["p_@bad"]) + float(r["p_fine"]) == pytest.approx(1) for r in found[-2:])


def test_a_missing_column_is_named(kimbal, fit, frame):
    fit()
    frame.drop(columns="=dose").to_csv("short.csv", index=False)
    done = kimbal("predict", "run", "short.csv")
    assert (done.status, done.out) == (2, "") and "`=dose`" in done.err


def test_bad_model_files_are_refused(kimbal, fit, tmp_path):
    fit()
    assert kimbal("export", "run", "--to", "model").status == 0
    assert "already there" in kimbal("export", "run", "--to", "model").err
    assert kimbal("export", "run", "--to", "sql", "--out", "run/run.json").status == 2
    (tmp_path / "cut").write_bytes((tmp_path / "model.kimbal").read_bytes()[:-200])
    with zipfile.ZipFile("newer", "w") as archive:
        archive.writestr("kimbal.json", '{"format": 999}')
    for name, cause in {
        "cut": "damaged",
        "newer": "upgrade",
        "train.csv": "is a data file",
        "no": "no `no`",
    }.items():
        done = kimbal("predict", name, "train.csv")
        assert done.status == 2 and cause in done.err


def test_rules_in_every_format(kimbal, fit):
    fit("mine car(minsup=2%) | eval gmean cv=3")
    every = json.loads(kimbal("rules", "run", "--format", "json").out)
    assert {"lift", "found", "held_out_confidence"} <= every[0].keys()
    table = rows_of(kimbal("rules", "run", "--format", "csv").out)
    assert [row["conditions"].removeprefix("'") for row in table] == [rule["conditions"] for rule in every]
    assert not any(cell.startswith(("=", "@")) for row in table for cell in row.values())
    markdown = kimbal("rules", "run", "--format", "md").out.splitlines()
    assert [line.replace("\\|", "").count("|") for line in markdown] == [len(every[0]) + 1] * (len(every) + 2)
    assert every[0]["conditions"] in kimbal("rules", "run").out
    for flags, passes in [
        (["--class", "@bad"], lambda rule: rule["class"] == "@bad"),
        (["--column", 'a|"b"'], lambda rule: 'a|"b"' in rule["conditions"]),
        (["--min-confidence", "95%"], lambda rule: rule["confidence"] >= 0.95),
        (["--min-lift", "2"], lambda rule: rule["lift"] >= 2),
    ]:
        found = json.loads(kimbal("rules", "run", "--format", "json", *flags).out)
        assert found == list(filter(passes, every)) and 0 < len(found) < len(every)
    assert json.loads(kimbal("rules", "run", "--format", "json", "--min-lift", 99).out) == []
    assert "did you mean `fine`" in kimbal("rules", "run", "--class", "fin").err


def test_the_training_datas_missing_words_travel_with_the_model(kimbal, frame):
    frame.loc[frame.outcome == "@bad", "=dose"] = -999
    frame.to_csv("gaps.csv", index=False)
    spec = 'data "gaps.csv"(missing=["-999"], keep="=dose") | mine boost'
    kimbal("run", "-e", spec, "--out", "run", "--jobs", 1)
    found = rows_of(kimbal("predict", "run", "gaps.csv").out)
    assert [row["prediction"].lstrip("'") for row in found] == frame.outcome.tolist()
    lite = sqlite3.connect(":memory:")
    frame.to_sql("data", lite)
    answer = pd.read_sql(kimbal("export", "run", "--to", "sql").out, lite)
    lite.close()
    assert answer.prediction.tolist() == frame.outcome.tolist()


def test_a_graphs_nodes_are_exported(kimbal, tmp_path):
    (tmp_path / "nodes.csv").write_text("id,class\na,x\nb,x\nc,\nd,y\ne,y\nf,\n")
    (tmp_path / "links.csv").write_text("source,target\na,b\nb,c\nd,e\ne,f\n")
    kimbal("run", "-e", 'data "nodes.csv"(edges="links.csv") | fit wvrn', "--out", "run", "--jobs", 1)
    nodes = rows_of(kimbal("export", "run", "--to", "nodes").out)
    assert {row["id"]: row["prediction"] for row in nodes} == {"c": "x", "f": "y"}
    assert kimbal("export", "run", "--to", "graphml").status == 0
    assert (tmp_path / "graph.graphml").read_text().count("<node ") == 6
    assert "--to nodes" in kimbal("predict", "run", "nodes.csv").err


@pytest.mark.parametrize("kept_as", [bool, int, float, str])
def test_sql_reads_booleans_however_a_table_keeps_them(kept_as):
    frame = pd.DataFrame({"smokes": [True, False] * 20})
    model = kim.estimator("mine car").fit(frame, frame["smokes"].map({True: "ill", False: "well"}))
    data, query = frame.astype(kept_as), model.pipeline_.to_sql()
    with closing(sqlite3.connect(":memory:")) as database:
        data.to_sql("data", database, index=False)
        assert pd.read_sql(query, database)["prediction"].tolist() == ["ill", "well"] * 20
    with duckdb.connect() as database:
        database.register("data", data.astype(object) if kept_as is str else data)
        assert database.sql(query).df()["prediction"].tolist() == ["ill", "well"] * 20


def test_predict_counts_values_that_training_lacked(kimbal, tmp_path):
    (tmp_path / "old.csv").write_text("sex,y\n" + "male,a\nfemale,b\n" * 10)
    (tmp_path / "new.csv").write_text("sex,other\nM,1\nF,1\nmale,1\n")
    kimbal("run", "-e", 'data "old.csv" | mine car', "--out", "r")
    done = kimbal("predict", "r", "new.csv")
    assert (done.status, len(done.out.splitlines())) == (0, 4)
    assert "`sex` has a value that training lacked in 2 of 3 rows" in done.err


@pytest.fixture
def wide(tmp_path):
    """`dose` alone decides the outcome."""
    rng = np.random.default_rng(2)
    wide = pd.DataFrame({"site": rng.choice(["n", "s"], 300), "age": rng.integers(20, 80, 300)})
    wide["dose"] = rng.integers(0, 10, 300)
    wide["outcome"] = np.where(wide["dose"] > 6, "bad", "fine")
    wide.to_csv(tmp_path / "train.csv", index=False)
    return wide


@pytest.mark.parametrize(
    "text",
    [
        "fit tree",
        "fit bagging",
        "mine car | prune coverage | vote weighted",
        "reduce select(k=2) | fit tree",
        "reduce select(k=1) | discretize quantile | fit nb",
    ],
)
def test_predict_needs_only_the_tested_columns(kimbal, fit, wide, text):
    fit(text)
    whole = kimbal("predict", "run", "train.csv")
    wide[["dose"]].to_csv("least.csv", index=False)
    wide.assign(site="unseen", age="old").to_csv("spoilt.csv", index=False)
    for name in ("least.csv", "spoilt.csv"):
        found = kimbal("predict", "run", name)
        assert (found.status, found.out, found.err) == (0, whole.out, whole.err)
    wide[["site"]].to_csv("short.csv", index=False)
    refused = kimbal("predict", "run", "short.csv")
    assert refused.status and "`dose`" in refused.err and "`age`" not in refused.err


def test_a_model_that_tests_no_column_predicts_every_row_of_any_file(kimbal, fit, wide):
    wide.assign(outcome=["bad"] * 5 + ["fine"] * 295)[["site", "outcome"]].to_csv("train.csv", index=False)
    fit("fit tree")
    whole = kimbal("predict", "run", "train.csv")
    assert [row["why"] for row in rows_of(whole.out)] == ["every row → fine"] * 300
    assert whole.err == ""
    wide[["age", "dose"]].to_csv("other.csv", index=False)
    wide[["age", "dose"]].to_parquet("other.parquet")
    for name in ("other.csv", "other.parquet"):
        found = kimbal("predict", "run", name)
        assert (found.status, found.out, found.err) == (0, whole.out, "")


def test_the_tested_columns_choose_among_data_sets(kimbal, fit, wide):
    other = wide[["age"]].assign(height=wide["dose"], ward=wide["site"], outcome=wide["age"] > 60)
    other.to_csv("other.csv", index=False)
    text = 'data "train.csv", "other.csv" | fit tree'
    assert kimbal("run", "-e", text, "--out", "run", "--jobs", 1).status == 0
    for columns, tested in ((["dose"], "dose"), (["age"], "age"), (["age", "dose"], "dose")):
        wide[columns].to_csv("new.csv", index=False)
        assert all(row["why"].startswith(tested) for row in rows_of(kimbal("predict", "run", "new.csv").out))
    # The other data set's model could run on these, but they are not its rows.
    wide[["age", "site"]].to_csv("new.csv", index=False)
    refused = kimbal("predict", "run", "new.csv")
    assert refused.status and "`dose`" in refused.err
