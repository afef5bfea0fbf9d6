"""`vote logistic`: its selection against scikit-learn's refits, and its cards on planted effects."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, recall_score

import kimbal_dsl as kim
from kimbal_dsl.datasets.frames import encode_xy
from kimbal_dsl.methods.association import stepwise
from kimbal_dsl.methods.declare import Context, Step
from kimbal_dsl.methods.registry import registry
from kimbal_dsl.methods.scorecards.additive import Outcomes
from kimbal_dsl.rules.bitsets import pack_bits
from kimbal_dsl.store.folder import RunFolder
from kimbal_dsl.views.model import ModelView


def planted(rows=4000, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({name: rng.choice(["no", "yes"], rows) for name in ("a", "b", "c", "d", "e", "f")})
    X["age"] = rng.integers(20, 80, rows) + rng.random(rows)
    logit = -4 + 1.5 * (X.age > 60) + 2.5 * ((X.a == "yes") & (X.b == "yes"))
    return X, (rng.random(rows) < 1 / (1 + np.exp(-logit))).to_numpy()


def fitted(table, followers=(), **mining):
    registry()
    items = Step.of("discretize", "auto")(table, Context())
    mined = Step.of("mine", "car", **mining)(items, Context(followers=followers))
    return mined, Step.of("vote", "logistic")(mined, Context())


def test_selection_follows_the_likelihood_of_full_refits():
    rng = np.random.default_rng(0)
    flags = rng.random((60, 1500)) < 0.4
    y = rng.random(1500) < 1 / (1 + np.exp(2 - [2, -1.5, 1] @ flags[[7, 30, 51]]))
    outcomes, bits = Outcomes.of(y.astype(int), np.array([1]), None), np.array(list(map(pack_bits, flags)))
    chosen, coef = stepwise.select_rules(bits, np.arange(60)[:, None], np.zeros(60), outcomes, 3)

    def refit(rules):
        return LogisticRegression(C=1 / stepwise._PRIOR_PRECISION, tol=1e-8).fit(flags[rules].T, y)

    assert chosen == [7, 30, 51]
    assert coef[:, 0] == pytest.approx(refit(chosen).coef_[0], abs=1e-3)
    losses = [log_loss(y, refit([7, i]).predict_proba(flags[[7, i]].T)) for i in range(60)]
    assert np.argmin(losses) == chosen[1]


def test_the_card_has_the_planted_rules_real_risks_and_a_balanced_decision():
    X, y = planted()
    model = kim.estimator("resample smote | mine car | vote logistic(rules=4)", random_state=0).fit(X, y)
    rules = model.pipeline_.model.rules
    assert {"a = yes and b = yes", "age > 60"} <= set(rules.conditions_texts())
    assert len(rules) <= 4
    assert rules.totals.sum() == len(X)
    new, truth = planted(seed=1)
    assert model.predict_proba(new)[:, 1].mean() == pytest.approx(truth.mean(), abs=0.015)
    assert recall_score(truth, model.predict(new), average=None).min() > 0.65


@pytest.mark.parametrize("seed", range(5))
def test_a_steady_risk_gets_no_zigzag_and_a_real_turn_is_kept(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"debt": rng.normal(size=3000), "age": rng.normal(size=3000)})
    y = rng.logistic(size=3000) + 0.7 * X.debt + 0.6 * X.age**2 > 2
    model = kim.estimator("mine car(balance=true) | vote logistic").fit(X, y)
    for column, turns in (("debt", 0), ("age", 1)):
        rows = pd.DataFrame({"debt": 0.0, "age": 0.0, column: np.linspace(-3, 3, 300)})
        steps = np.sign(np.diff(model.predict_proba(rows)[:, 1]))
        assert np.count_nonzero(np.diff(steps[steps != 0])) == turns


def test_a_rule_does_not_stand_in_for_two_separate_effects():
    X, _ = planted()
    y = np.random.default_rng(1).logistic(size=len(X)) + 1.5 * (X.a == "yes") + 1.5 * (X.b == "yes") > 4
    rules = kim.estimator("mine car(balance=true) | vote logistic").fit(X, y).pipeline_.model.rules
    assert {text for text in rules.conditions_texts() if "a =" in text or "b =" in text} == {
        "a = yes",
        "b = yes",
    }


def test_it_keeps_the_users_constraints_and_cuts():
    X, y = planted()
    text = "discretize quantile(bins=3) | mine car(balance=true, with=[a], without=[b]) | vote logistic"
    rules = kim.estimator(text).fit(X, y).pipeline_.model.rules
    assert all("a = " in text and "b = " not in text for text in rules.conditions_texts())
    cuts = rules.conditions.value[rules.conditions.column == 6]
    assert len(cuts)
    assert abs(cuts[:, None] - X.age.quantile([1 / 3, 2 / 3]).to_numpy()).min(1).max() < 0.1


def test_mining_only_short_rules_changes_no_prediction():
    table, _ = encode_xy(*planted())
    every, card = fitted(table, minsup=0.01)
    short, same_card = fitted(table, (Step.of("vote", "logistic"),), minsup=0.01)
    assert short.rules.length.max() == 3 < every.rules.length.max()
    assert np.array_equal(card.predict(table.X).proba, same_card.predict(table.X).proba)


def test_weights_decide_the_points():
    X, y = planted()
    table, _ = encode_xy(pd.concat([X, X.assign(a=X.c, c=X.a)]), np.tile(y, 2))
    for weights, column in (((1, 1e-3), 0), ((1e-3, 1), 2)):
        _, card = fitted(
            replace(table, weight=np.repeat(weights, len(X))), balance=True, minconf=0.5, maxlen=2
        )
        assert set(card.input_columns()) & {0, 2} == {column}


def test_without_rules_the_card_is_empty_and_a_note_says_what_to_try():
    X, y = planted(500)
    run = kim.run("mine car(minsup=99%) | vote logistic | eval auc cv=2", X.assign(y=y), jobs=1)
    assert run.results["auc"][0] == 0.5
    assert any("No rule was found, so the card is empty" in note for note in run.notes)


@pytest.mark.parametrize(("vote", "is_resampled"), [("logistic", False), ("first", True)])
def test_the_listing_says_which_rows_it_counted(vote, is_resampled, tmp_path):
    X, y = planted(600)
    kim.run(f"resample smote | mine car | vote {vote}", X.assign(y=y), jobs=1, out=tmp_path / "run")
    view = ModelView.load(folder := RunFolder(tmp_path / "run"), folder.record.results[0])
    assert ("resampled rows" in view.rules_title) == is_resampled
