import io
import re

import numpy as np
import pandas as pd
import pytest

import kimbal_dsl as kim
from kimbal_dsl.rules.bitsets import unpack_bits
from kimbal_dsl.store.folder import RunFolder
from kimbal_dsl.views.rule_browser import RuleBrowser


def matches(conditions, frame):
    """Reads a rule as a person would."""
    held = np.ones(len(frame), bool)
    for condition in conditions.removeprefix("'").split(" and "):
        test = condition.removesuffix(" (or missing)")
        known = frame[re.search("[abk]", test)[0]].notna()
        if " is " in test:
            held &= known == test.endswith("present")
            continue
        passes = frame.eval(re.sub(r"(!?)= (v\d)", lambda m: f"{m[1] or '='}= '{m[2]}'", test))
        held &= np.where(known, passes, test != condition)
    return held


@pytest.mark.parametrize("stage", ["fit tree", "fit tree(prune=false)"])
def test_the_printed_leaves_are_the_tree(kimbal, tmp_path, stage):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.integers(0, 20, 200), "b": rng.normal(size=200).round(2)})
    frame["k"] = rng.choice(["v1", "v2", "v3", "v4"], 200)
    y = np.where((frame.a % 10 > 5) ^ (frame.k == "v2") ^ (rng.random(200) < 0.05), "yes", "no")
    frame = frame.mask(rng.random(frame.shape) < 0.1)
    y[frame.b.isna()] = "unsure"
    frame.assign(y=y).to_csv("t.csv", index=False)
    assert (
        "one for each leaf" in kimbal("run", "-e", f'data "t.csv" | {stage}', "--out", "r", "--jobs", 1).out
    )

    rules = pd.read_csv(io.StringIO(kimbal("rules", "r", "--format", "csv").out))
    predicted = pd.read_csv(io.StringIO(kimbal("predict", "r", "t.csv").out)).prediction
    held = np.array([matches(text, frame) for text in rules.conditions])
    assert rules.conditions.str.contains("b is missing").any()
    assert len(rules) > 3 and (held.sum(0) == 1).all()
    assert list(rules["class"][held.argmax(0)]) == list(predicted)
    right = (held & (rules["class"].to_numpy()[:, None] == y)).sum(1)
    assert list(right) == list(rules["count"])
    assert np.allclose(right / held.sum(1), rules.confidence)

    folder = RunFolder(tmp_path / "r")
    browser = RuleBrowser(folder, folder.record.results[0])
    assert all(
        list(browser.covered_rows(at).positions) == list(np.flatnonzero(h)) for at, h in enumerate(held)
    )
    texts = list(rules.conditions.str.removeprefix("'"))
    assert list(kim.open_run("r").rules.conditions) == texts
    data, leaves = folder.data(folder.record.results[0]).table, browser.rules
    assert (leaves.first_match(data.X) == held.argmax(0)).all()
    assert (unpack_bits(leaves.bits(data.X), len(data)) == held).all()
    assert (leaves.class_counts(data).max(1) == right).all()
    estimator = kim.estimator(stage).fit(frame, y)
    assert len(estimator.rules_) == estimator.pipeline_.model.rule_count()
    assert set(estimator.rules_.to_frame().conditions) == set(texts)
    for form in ("md", "csv"):
        assert rules.conditions[0] in kimbal("report", "r", "--format", form, "--table", "rules").out
    kimbal("export", "r", "--to", "model")
    assert rules.conditions[0] in kimbal("rules", "model.kimbal").out


def test_a_tree_of_one_leaf(kimbal, tmp_path):
    (tmp_path / "t.csv").write_text("a,y\n" + "1,no\n2,no\n" * 9 + "1,yes\n2,yes\n")
    assert "always" in kimbal("run", "-e", 'data "t.csv" | fit tree', "--out", "r", "--jobs", 1).out
    assert "always,no,18" in kimbal("rules", "r", "--format", "csv").out.replace('"', "")


@pytest.mark.parametrize(
    "stages", ["fit tree", "resample undersample | fit tree", "discretize mdlp | fit tree"]
)
def test_only_a_column_with_gaps_in_training_says_where_they_go(stages):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(400, 2)).round(1), columns=["a", "b"])
    y = (frame.a > 0.3) & (frame.b > -0.5)
    frame.loc[:19, "b"] = np.nan
    texts = kim.estimator(stages, random_state=0).fit(frame, y).rules_.to_frame().conditions
    marked = {test[0] for text in texts for test in re.findall(r"([ab]) [^ ]+ [^ ]+ \(or missing\)", text)}
    assert texts.str.contains(r"\ba [<>]").any() and marked == {"b"}
