"""`eval … by=`."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk

import kimbal_dsl as kim
from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.engine.events import Started


def patients(rows=400, seed=0, sites=("north", "south", "=east")):
    rng = np.random.default_rng(seed)
    marker, site = rng.normal(size=rows), rng.choice(sites, rows)
    is_ill = (marker + rng.normal(size=rows) > 1.2) & (site != "=east")
    return pd.DataFrame(
        {
            "marker": marker,
            "age": np.where(rng.random(rows) < 0.1, np.nan, rng.integers(20, 90, rows)),
            "site": site,
            "town": np.where(
                rng.random(rows) < 0.3, "capital", [f"town {n}" for n in rng.integers(0, 150, rows)]
            ),
            "code": [f"c{n}" for n in range(rows)],
            "outcome": np.where(is_ill, "ill", "well"),
        }
    )


def spec(options, metrics="auc, recall, specificity"):
    return f'data "patients.csv"(use=[marker]) | fit nb | eval {metrics} {options}'


@pytest.fixture(autouse=True)
def source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    patients().to_csv("patients.csv", index=False)


def test_each_value_is_scored_on_its_own_held_out_rows():
    run = kim.run(spec("by=site cv=4 runs=2"), jobs=1)
    rows = run.predictions.assign(site=patients()["site"].to_numpy()[run.predictions["row"] - 1])
    for site in ("north", "south"):
        runs = [part for _, part in rows[rows["site"] == site].groupby("run")]
        scores = run.subgroups.set_index("value").loc[site]
        assert scores["auc"] == pytest.approx(
            np.mean([sk.roc_auc_score(r["actual"] == "ill", r["score_ill"]) for r in runs])
        )
        assert (scores["rows"], scores["positives"]) == (len(runs[0]), (runs[0]["actual"] == "ill").sum())
        assert scores["auc_high"] - scores["auc_low"] > (run.results["auc_high"] - run.results["auc_low"])[0]


def test_a_subgroup_of_one_class_keeps_the_metrics_that_exist():
    run = kim.run(spec("by=site cv=4"), jobs=1)
    east = run.subgroups.set_index("value").loc["=east"]
    assert pd.isna(east[["auc", "recall"]]).all()
    assert east["specificity_low"] < east["specificity"]
    assert "Where `site` is `=east`, every tested row is `well`, so there is no `auc`, `recall`." in run.notes


def test_numbers_are_banded_and_rare_values_pooled():
    run, frame = kim.run(spec("by=[age, town] cv=4"), jobs=1), patients()
    age, town = (run.subgroups[run.subgroups["column"] == name] for name in ("age", "town"))
    assert age["value"].iloc[-1] == "(missing)"
    ends = [float(label.rstrip("]").split()[-1]) for label in age["value"][:3]]
    bands = pd.cut(frame["age"], [0, *ends, 100]).value_counts(sort=False)
    assert age["rows"].tolist() == [*bands, frame["age"].isna().sum()]
    assert town["value"].tolist() == ["capital", "(other)"]
    assert town["rows"].sum() == len(frame)


@pytest.mark.parametrize(
    ("column", "cause"), [("sit", "site"), ("outcome", "the target"), ("code", "400 values")]
)
def test_a_column_that_cannot_serve_is_refused(column, cause):
    with pytest.raises(KimbalError, match=cause):
        kim.run(spec(f"by={column}"), jobs=1)


def test_a_test_file_brings_its_own_values():
    later = patients(200, 1, ("north", "west"))
    later.loc[:9, "outcome"] = None
    later.to_csv("later.csv", index=False)
    run = kim.run(spec('by=site test="later.csv"'), jobs=1)
    assert run.subgroups.set_index("value")["rows"].to_dict() == later[10:]["site"].value_counts().to_dict()


def test_adding_it_refits_nothing_and_removing_it_leaves_no_file(tmp_path):
    kim.run(spec("cv=4"), out="run", jobs=1)
    events = []
    kim.run(spec("cv=4 by=site"), out="run", jobs=1, on_event=events.append)
    assert [event.reused for event in events if isinstance(event, Started)] == [5]
    assert pd.read_csv("run/subgroups.csv")["value"].tolist() == ["'=east", "north", "south"]
    kim.run(spec("cv=4"), out="run", jobs=1)
    assert not (tmp_path / "run/subgroups.csv").exists()


def test_the_command_the_report_and_the_pinned_spec_have_it(kimbal):
    arguments = ("run", "-e", spec("by=[site, age] cv=4"), "--out", "run", "--jobs", "1")
    assert "Scores by `site`" in kimbal(*arguments).out
    [result] = json.loads(kimbal(*arguments, "--json").out)["results"]
    assert list(result["by"]["site"]["north"]["auc"]) == ["mean", "low", "high"]
    assert kimbal("report", "run").status == 0
    with open("run/report.html", encoding="utf-8") as page:
        assert "(missing)" in page.read()
    assert kimbal("verify", "run/pinned.kim").status == 0


def test_a_frame_is_pinned_with_the_column():
    run = kim.run("data frame(use=[marker]) | fit nb | eval auc by=site cv=4", patients(), jobs=1)
    assert kim.run(run.pinned, jobs=1).subgroups.equals(run.subgroups)
