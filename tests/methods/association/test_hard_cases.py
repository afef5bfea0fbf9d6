"""The default rule, repeated rows and a class without rules, through every miner, prune and vote."""

import numpy as np
import pandas as pd
import pytest

import kimbal_dsl as kim
from kimbal_dsl.engine.fitting import FitState, fit_chains
from kimbal_dsl.methods.declare import Step
from kimbal_dsl.methods.registry import registry
from kimbal_dsl.store import tables

PRUNES = {"none": None, "redundant": {}, "coverage": {}, "coverage 4": {"times": 4}}
every_prune = pytest.mark.parametrize("prune", PRUNES)
every_vote = pytest.mark.parametrize("vote", ["first", "weighted", "chi2"])
every_miner = pytest.mark.parametrize("miner", ["car", "ila"])


def fit_pipeline(table, miner, prune, vote, level=1.0, **parameters):
    registry()
    steps = [Step.of("discretize", "auto"), Step.of("mine", miner, **parameters)]
    if PRUNES[prune] is not None:
        steps.append(Step.of("prune", prune.split()[0], **PRUNES[prune]))
    _, fit = next(
        fit_chains(FitState.start(table), [(*steps, Step.of("vote", vote, level=level))], (0,), True)
    )
    assert fit.error is None
    return fit


def rule_summaries(rules):
    return [(rules.text(i), rules.count[i], rules.confidence[i]) for i in range(len(rules))]


@every_miner
@every_prune
@every_vote
def test_the_default_comes_from_the_unmatched_rows(table_of, miner, prune, vote):
    fit = fit_pipeline(
        table_of({"x": list("aabbb"), "y": ["no"] * 4 + ["yes"]}), miner, prune, vote, minconf=0.9
    )
    assert rule_summaries(fit.output.rules) == [("x = a → no", 2, 1)]
    assert fit.facts[-1]["default"] == {"class": "no", "count": 2, "rows": 3}
    # Two rows in the training mix are added to the three.
    assert np.allclose(fit.output.predict(np.array([[1.0]])).proba, [[3.6 / 5, 1.4 / 5]])


@every_miner
@every_prune
@every_vote
def test_the_default_may_be_the_rare_class(table_of, miner, prune, vote):
    fit = fit_pipeline(
        table_of({"x": list("aaaabbb"), "y": ["no"] * 5 + ["yes"] * 2}), miner, prune, vote, minconf=0.9
    )
    assert fit.facts[-1]["default"] == {"class": "yes", "count": 2, "rows": 3}
    assert fit.output.explain(np.array([[1.0]])) == ["no rule matched → yes"]


@every_prune
@pytest.mark.parametrize("vote", ["first", "weighted"])
def test_repeated_rows_count_in_a_rule(table_of, prune, vote):
    fit = fit_pipeline(table_of({"x": ["c"] * 4, "y": ["no", "yes", "yes", "yes"]}), "car", prune, vote)
    assert rule_summaries(fit.output.rules) == [("x = c → yes", 3, 0.75)]


@every_miner
@every_prune
@every_vote
def test_repeated_rows_count_in_every_decision(table_of, miner, prune, vote):
    """ILA has no rule for rows that disagree, and χ² none for a rule that matches all: the default counts."""
    fit = fit_pipeline(table_of({"x": ["c"] * 4, "y": ["no", "yes", "yes", "yes"]}), miner, prune, vote)
    prediction = fit.output.predict(np.zeros((1, 1)))
    assert prediction.labels.tolist() == [1] and np.allclose(prediction.proba, [[0.25, 0.75]])
    fit = fit_pipeline(
        table_of({"x": list("ccccdd"), "y": ["no"] + ["yes"] * 3 + ["no"] * 2}), miner, prune, vote
    )
    assert ("x = d → no", 2, 1) in rule_summaries(fit.output.rules)
    assert fit.output.predict(np.array([[0.0], [1.0]])).labels.tolist() == [1, 0]


def test_repeated_rows_count_in_a_scorecard():
    X, y = pd.DataFrame({"x": list("ccccdddd") * 10}), (["no"] + ["yes"] * 3 + ["no"] * 4) * 10
    model = kim.estimator("mine boost").fit(X, y)
    assert model.predict(X[3:5]).tolist() == ["yes", "no"]
    assert model.predict_proba(X[:1])[0, 1] == pytest.approx(0.75, abs=0.1)
    assert set(model.rules_.covered.tolist()) == {40} and set(model.rules_.count.tolist()) <= {30, 40}


@every_miner
@every_prune
@every_vote
def test_the_rare_class_is_predicted_or_named(shared, table_of, miner, prune, vote):
    table = table_of(pd.read_csv(shared / "papers/german.csv"))
    fit = fit_pipeline(
        table, miner, prune, vote, level=0.05, mincount=100 if miner == "car" else 20, maxlen=3
    )
    assert len(fit.output.rules) and 0 not in fit.output.rules.label
    if (fit.output.predict(table.X).labels == 0).any():
        assert fit.facts[-1]["default"]["class"] == "bad"
    else:
        (note,) = fit.notes
        assert note.startswith("No rule predicts `bad`. Try") and "balance=true" in note
        assert ("`minsup`" in note, "`mincount`" in note) == (miner == "car", miner == "ila")


def test_advice_names_the_step_that_lost_the_rules(table_of):
    (note,) = fit_pipeline(table_of({"x": ["c"] * 4, "y": [0, 1, 1, 1]}), "ila", "none", "first").notes
    assert "No rule was found" in note and "minsup" not in note and "`mine car" in note
    (note,) = fit_pipeline(
        table_of({"x": list("aabbb"), "y": [0, 0, 0, 1, 1]}), "car", "none", "chi2", 0.05
    ).notes
    assert "higher `level`" in note and "minsup" not in note


@pytest.mark.parametrize("name", ["x", "=1+1", 'o\'clock, "x"', "two\nlines"])
@pytest.mark.parametrize(("vote", "minsup"), [("first", 0.01), ("weighted", 0.01), ("first", 1.0)])
def test_the_rules_file_is_what_the_csv_module_writes(table_of, tmp_path, name, vote, minsup):
    rng = np.random.default_rng(0)
    columns = {column: rng.choice(["a", "b", "c"], 60) for column in ("u", name, "v")}
    table = table_of(columns | {"y": rng.choice(["-no", 'yes, "so"'], 60)})
    rules = fit_pipeline(table, "car", "none", vote, minsup=minsup).output.rules
    frame = rules.to_frame()
    tables.write_rules(tmp_path / "rules.csv", rules)
    tables.write_csv(tmp_path / "plain.csv", frame.columns, frame.astype(object).values.tolist())
    assert (tmp_path / "rules.csv").read_bytes() == (tmp_path / "plain.csv").read_bytes()
