import sqlite3

import duckdb
import numpy as np
import pandas as pd
import pytest

import kimbal_dsl as kim
from kimbal_dsl.methods.trees.grower import TreeGrower

RULES = ["balanced", "cost(4)", "recall(80%)", "precision(50%)", "top(10%)"]


def made(rows=900, classes=2, seed=0):
    """Two numbers and a category that overlap between the classes. The rarest class is `c1`."""
    rng = np.random.default_rng(seed)
    y = rng.choice(classes, rows, p=(0.85, 0.15) if classes == 2 else (0.6, 0.15, 0.25))
    X = pd.DataFrame(
        {
            "a": (rng.normal(size=rows) + 1.3 * (y == 1)).round(2),
            "b": (rng.normal(size=rows) + 0.8 * y).round(2),
            "kind": np.array(list("pqr"))[(y + rng.integers(3, size=rows) // 2) % 3],
        }
    )
    return X, np.char.add("c", y.astype(str))


def fit(spec, X, y):
    return kim.estimator(spec, random_state=0).fit(X, y)


@pytest.mark.parametrize(
    "model", ["fit logistic", "fit bagging", "resample smote | fit bagging", "mine boost"]
)
def test_new_rows_meet_the_aim_and_the_risks_do_not_change(model):
    training, (X, y) = made(3000), made(6000, seed=1)
    risks = fit(model, *training).predict_proba(X)
    for rule, figure, aim, margin in [
        # From 76% to 88%: a card's tied totals round a recall up.
        ("recall(80%)", lambda flagged: flagged[y == "c1"].mean(), 0.82, 0.06),
        ("precision(50%)", lambda flagged: (y[flagged] == "c1").mean(), 0.5, 0.06),
        ("top(10%)", np.mean, 0.1, 0.025),
    ]:
        decided = fit(f"{model} | decide {rule}", *training)
        assert figure(decided.predict(X) == "c1") == pytest.approx(aim, abs=margin), rule
        assert decided.predict_proba(X) == pytest.approx(risks)


@pytest.mark.parametrize(("rule", "cutoff"), [("cost(4)", 0.2), ("balanced", None)])
def test_the_cutoff_is_on_the_risk_and_explains_each_row(rule, cutoff):
    X, y = made()
    model = fit(f"mine car(minsup=2%) | decide {rule}", X, y)
    is_flagged = model.predict_proba(X)[:, 1] >= (cutoff or np.mean(y == "c1"))
    assert np.array_equal(model.predict(X) == "c1", is_flagged) and is_flagged.any()
    for text, flagged in zip(model.explain(X), is_flagged, strict=True):
        assert text.count("→") == 1 and ("at least" in text) == ("→ c1" in text) == flagged


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "model",
    [
        "fit tree",
        "mine car(minsup=3%, maxlen=2)",
        "mine car(minsup=3%, maxlen=2) | vote weighted",
        "resample ksi | fit logistic",
        "fit logistic(balance=true)",
        "mine boost",
        "mine car(balance=true) | vote logistic",
        "mine cpar",
        "mine ripper",
    ],
)
def test_sql_decides_as_predict_does(model, classes):
    training, (X, _) = made(400, classes), made(300, classes, seed=1)
    lite = sqlite3.connect(":memory:")
    X.to_sql("data", lite, index=False)
    for rule in ("balanced", "recall(80%)", "top(10%)"):
        decided = fit(f"{model} | decide {rule}", *training)
        query = decided.pipeline_.to_sql()
        for found in (pd.read_sql(query, lite), duckdb.query_df(X, "data", query).df()):
            assert found["prediction"].tolist() == decided.predict(X).tolist(), rule
            if classes == 2 and ("logistic" in model or "boost" in model):
                assert found["risk"].to_numpy() == pytest.approx(decided.predict_proba(X)[:, 1])


def test_a_precision_out_of_reach_is_named():
    model = fit("fit logistic | decide precision(99%)", made()[0], made(seed=1)[1])
    assert any("No cut-off reaches a precision of 99%" in note for note in model.notes_)
    assert "cannot be reached" in model.pipeline_.display().decision


@pytest.mark.parametrize("model", ["fit tree", "mine boost"])
def test_a_model_that_learnt_nothing_flags_no_row(model):
    X, y = np.ones((200, 1)), made(200)[1]
    assert set(fit(f"{model} | decide balanced", X, y).predict(X)) == {"c0"}


def test_decisions_share_the_refits_of_calibration(monkeypatch):
    fits, grow = [], TreeGrower.grow
    monkeypatch.setattr(TreeGrower, "grow", lambda *given, **named: fits.append(1) or grow(*given, **named))
    X, y = made(300)
    counts = []
    for stage in ("", f"| decide {', '.join(RULES)}"):
        fits.clear()
        kim.run(f"fit tree {stage} | eval gmean cv=2", X.assign(y=y), jobs=1)
        counts.append(len(fits))
    assert counts[0] == counts[1]


def test_a_sweep_is_pinned_and_verified(tmp_path):
    spec = kim.data("haberman") | kim.mine.car() | kim.decide.recall([0.5, 0.9]) | kim.eval("recall", cv=3)
    assert "decide recall([50%, 90%])" in str(spec)
    run = kim.run(spec, out=tmp_path / "run", jobs=1)
    assert run.results["recall"][0] < run.results["recall"][1]
    pinned = tmp_path / "run" / "pinned.kim"
    assert "vote first" in pinned.read_text()
    assert kim.run(pinned, jobs=1).results["recall"].tolist() == run.results["recall"].tolist()


def test_a_graph_model_is_calibrated_and_decided():
    spec = "data cora | fit wvrn | decide top(20%) | eval accuracy labelled=30%"
    predictions = kim.run(spec, jobs=1).predictions
    rarest = predictions["actual"].value_counts(normalize=True).tail(1)
    assert (predictions["prediction"] == rarest.index[0]).mean() == pytest.approx(0.2, abs=0.06)
    assert predictions[f"p_{rarest.index[0]}"].mean() == pytest.approx(rarest.iloc[0], rel=0.2)


@pytest.mark.parametrize(
    ("spec", "said"),
    [
        ("decide top(5%)", "needs a model"),
        ("resample smote | decide balanced", "needs a model"),
        ("decide balanced | fit tree", "cannot come after"),
        ("fit tree | decide top(5)", "not a share"),
        ("fit tree | decide cost(0)", "a number above 0"),
        ("fit tree | decide cost(2, 3)", "given twice"),
        ("fit tree | decide balanced(2)", "takes no parameters"),
    ],
)
def test_a_faulty_stage_is_named(spec, said):
    with pytest.raises(kim.KimbalError, match=said):
        kim.run(f"data haberman | {spec}")


@pytest.mark.parametrize(
    ("aim", "outcome", "flagged"),
    [
        ("recall(80%)", "to reach a recall of 80% `decide` flags every row", 400),
        ("recall(40%)", "finds more than that", 40),
        ("top(7%)", "flags more than the top 7%", 40),
        ("top(15%)", "flags less than the top 15%", 40),
        ("top(2%)", "flags no row for the top 2%", 0),
    ],
)
def test_a_note_says_which_way_tied_risks_miss_the_aim(aim, outcome, flagged):
    X = (np.arange(400) < 40).astype(float)[:, None]
    y = (np.arange(400) < 36) | (np.arange(400) >= 376)
    model = kim.estimator(f"fit tree | decide {aim}", random_state=0).fit(X, y)
    assert model.predict(X).sum() == flagged
    assert any(outcome in note for note in model.notes_)
